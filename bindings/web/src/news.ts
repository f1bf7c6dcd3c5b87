// Passes the module's events on to the page's listeners.

import { errorOf } from "./errors.js";
import type { ClientEvents, Listeners } from "./events.js";
import type { Event } from "./generated/bridge_pb.js";
import type { Role } from "./values.js";

export interface Subscriptions {
  events: Listeners<ClientEvents>;
  /** The key is a kind of news, a space, and a type's full name. */
  byType: Listeners<Record<string, [event: Event, bytes: Uint8Array]>>;
}

const NO_BYTES = new Uint8Array(0);

export function tell(event: Event, { events, byType }: Subscriptions): void {
  const { what, player, entity = 0n } = event;
  switch (what.case) {
    case "connected":
      return events.emit("connected", player, what.value);
    case "connectFailed":
    case "disconnected":
    case "worldClosed":
    case "bodyRefused":
      return events.emit(what.case, errorOf(what.value));
    case "loadLevel":
    case "unloadLevel": {
      const { name, uuid, additive, isMissing } = what.value;
      return events.emit(what.case, { name, uuid, additive, isMissing });
    }
    case "ready":
    case "resynchronised":
      return events.emit(what.case);
    case "playing":
      return events.emit("playing", event.entity);
    case "spawned":
    case "despawned":
    case "spawnRejected":
      return events.emit(what.case, entity);
    case "roleChanged":
      return events.emit("roleChanged", entity, what.value as Role, player);
    case "done":
      return events.emit("download", what.value.type, what.value.bytes);
    case "changed":
      return byType.emit(`changed ${what.value}`, event, NO_BYTES);
    case "message":
    case "unconfirmed":
      return byType.emit(`${what.case} ${what.value.type}`, event, what.value.bytes);
    case "effect":
    case "replayedEffect":
      return byType.emit(`effect ${what.value.type}`, event, what.value.bytes);
  }
}
