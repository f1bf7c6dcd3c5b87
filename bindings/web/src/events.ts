// What a client tells its page, and the listeners for it.

import { check } from "./errors.js";
import type { GreenroomError } from "./errors.js";
import type { Entity, Player, Role } from "./values.js";

export interface LevelInfo {
  name: string;
  uuid: string;
  /** It is loaded beside the others, and not in their place. */
  additive: boolean;
  /** The game lacks the server's copy of it. */
  isMissing: boolean;
}

/** The events of `Client.on`, with the arguments of each. They come during an update. */
export interface ClientEvents {
  /** A session has begun. `resumed` says that the server knew the player from before an outage. */
  connected: [player: Player, resumed: boolean];
  /** A session could not begin, or the attempts to resume are given up. */
  connectFailed: [reason: GreenroomError];
  /** The session has ended. If the client `isReconnecting`, `connected` or `connectFailed` follows. */
  disconnected: [reason: GreenroomError];
  loadLevel: [level: LevelInfo];
  unloadLevel: [level: LevelInfo];
  /** The world is there. Its first entities spawn in this same update. */
  ready: [];
  /** The world has closed, or could not be joined. The connection stays. */
  worldClosed: [reason: GreenroomError];
  /** The player has begun to play, or has another body, or none. */
  playing: [body: Entity | undefined];
  bodyRefused: [reason: GreenroomError];
  spawned: [entity: Entity];
  /** An entity is gone, or out of view. */
  despawned: [entity: Entity];
  roleChanged: [entity: Entity, role: Role, owner: Player];
  /** The server did not make a spawn that was predicted here. */
  spawnRejected: [entity: Entity];
  /** The clocks have jumped to where they should be. */
  resynchronised: [];
  /** Large data that the server has sent unasked. The name is the server's word. */
  download: [name: string, data: Uint8Array];
}

/** @internal */
export const CLIENT_EVENTS: (keyof ClientEvents)[] = [
  "connected", "connectFailed", "disconnected", "loadLevel", "unloadLevel", "ready", "worldClosed", "playing",
  "bodyRefused", "spawned", "despawned", "roleChanged", "spawnRejected", "resynchronised", "download",
];

/** Ends a subscription. */
export type Unsubscribe = () => void;

/** Listeners by a key. One that throws is reported, and harms no other. @internal */
export class Listeners<Events extends { [Key in keyof Events]: unknown[] }> {
  readonly #byKey = new Map<keyof Events, Set<(...values: never) => void>>();
  readonly #keys: (keyof Events)[] | undefined;

  /** With `keys`, there are no others. */
  constructor(keys?: (keyof Events)[]) {
    this.#keys = keys;
  }

  add<Key extends keyof Events>(key: Key, listener: (...values: Events[Key]) => void): Unsubscribe {
    check(this.#keys?.includes(key) ?? true, `the event ${String(key)} is none of ${this.#keys?.join(", ")}`);
    const listeners = this.#byKey.get(key) ?? new Set();
    this.#byKey.set(key, listeners.add(listener));
    return () => void listeners.delete(listener);
  }

  emit<Key extends keyof Events>(key: Key, ...values: Events[Key]): void {
    for (const listener of [...(this.#byKey.get(key) ?? [])]) {
      try {
        (listener as (...values: Events[Key]) => void)(...values);
      } catch (error) {
        reportError(error);
      }
    }
  }
}

/** A promise with the means to settle it. @internal */
export class Deferred<T> {
  resolve!: (value: T) => void;
  reject!: (error: unknown) => void;
  readonly promise = new Promise<T>((resolve, reject) => {
    this.resolve = resolve;
    this.reject = reject;
  });
}
