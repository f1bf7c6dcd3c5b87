// A room in which the clients are the authority, and the server only relays.

import { fromBinary } from "@bufbuild/protobuf";
import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { GreenroomError, errorOf } from "./errors.js";
import { Deferred, Listeners } from "./events.js";
import type { Unsubscribe } from "./events.js";
import type { Event, HubRequestSchema, Reply } from "./generated/bridge_pb.js";
import type { Call } from "./module.js";
import { encode, floatsOf, poseOf } from "./values.js";
import type { Player, Pose, PoseInit } from "./values.js";

type HubCall = NonNullable<MessageInitShape<typeof HubRequestSchema>["call"]>;

/** The protobuf messages that a page sends and receives in a hub. The server need not know them. */
export interface HubTypes {
  /** The newest of each is kept for newcomers. */
  states?: readonly DescMessage[];
  /** Each arrives once, in order within its type. */
  events?: readonly DescMessage[];
}

export interface Member {
  /** Its id on the server. */
  readonly player: Player;
  /** The UUID that its client gave, which is only its own word. */
  readonly clientId: string;
  readonly isLocal: boolean;
}

/** The events of `Hub.on`, with the arguments of each. */
export interface HubEvents {
  /** Another member is there. Those who were there when `joinHub` resolved are in `members` already. */
  joined: [member: Member];
  left: [member: Member];
  emotion: [member: Member, id: number];
  /** This client is out. That is final unless it `isReconnecting`, when `connected` follows a resume. */
  disconnected: [reason: GreenroomError];
  connected: [];
  /** One of this client's payloads was past a limit, and was not relayed. */
  payloadRefused: [reason: GreenroomError];
}

const EVENTS: (keyof HubEvents)[] = ["joined", "left", "emotion", "disconnected", "connected", "payloadRefused"];

export class Hub {
  readonly name: string;
  readonly #call: (call: Call) => Reply;
  readonly #types: HubTypes;
  /** By the module's number for each. */
  readonly #members = new Map<number, Member>();
  /** That number again, and the member's newest state of each type. */
  readonly #records = new WeakMap<Member, { number: number; states: Map<string, Uint8Array> }>();
  readonly #listeners = new Listeners<HubEvents>(EVENTS);
  readonly #payloads = new Listeners<Record<string, [Uint8Array, Member]>>();
  /** Settles when the client is first in the hub, or is refused. @internal */
  readonly joining = new Deferred<Hub>();
  /** The local member's newest state of each type. */
  readonly #ownStates = new Map<string, Uint8Array>();
  /** Another hub has taken its place, or the client is closed. */
  #retired: GreenroomError | undefined;
  #hasJoined = false;

  /** @internal */
  constructor(name: string, types: HubTypes, call: (call: Call) => Reply) {
    this.name = name;
    this.#types = types;
    this.#call = call;
    const names = (list: readonly DescMessage[] = []): string[] => list.map((type) => type.typeName);
    this.#ask({ case: "join", value: { name, states: names(types.states), events: names(types.events) } });
  }

  /** Every member, this client included, in the order of joining. */
  get members(): Member[] {
    return [...this.#members.values()];
  }

  on<Name extends keyof HubEvents>(name: Name, listener: (...values: HubEvents[Name]) => void): Unsubscribe {
    return this.#listeners.add(name, listener);
  }

  /** Says where this member is. The others draw it sliding there. */
  setPose(pose: PoseInit): void {
    this.#ask({ case: "setPose", value: { values: floatsOf(pose) } });
  }

  /** As `setPose`, but the others draw it jumping there. */
  teleport(pose: PoseInit): void {
    this.#ask({ case: "teleport", value: { values: floatsOf(pose) } });
  }

  /** Where to draw a member, as of the last update. */
  pose(member: Member): Pose | undefined {
    return poseOf(this.#ask({ case: "poseOf", value: this.#records.get(member)?.number ?? 0 }).pose);
  }

  /** Shows the others a one-off emotion. The game numbers them. */
  showEmotion(id: number): void {
    this.#ask({ case: "showEmotion", value: id });
  }

  setState<T extends DescMessage>(type: T, value: MessageInitShape<T>): void {
    this.#check(type, "states");
    const state = encode(type, value);
    this.#ask({ case: "setState", value: state });
    this.#ownStates.set(state.type, state.bytes);
  }

  /** A member's newest state of that type. */
  state<T extends DescMessage>(member: Member, type: T): MessageShape<T> | undefined {
    this.#check(type, "states");
    const bytes = this.#records.get(member)?.states.get(type.typeName);
    return bytes && decode(type, bytes);
  }

  onState<T extends DescMessage>(type: T, listener: (state: MessageShape<T>, member: Member) => void): Unsubscribe {
    return this.#onPayload(type, "states", listener);
  }

  send<T extends DescMessage>(type: T, value: MessageInitShape<T>): void {
    this.#check(type, "events");
    this.#ask({ case: "send", value: encode(type, value) });
  }

  onEvent<T extends DescMessage>(type: T, listener: (event: MessageShape<T>, member: Member) => void): Unsubscribe {
    return this.#onPayload(type, "events", listener);
  }

  /** Leaves, after the events that are still to be sent. */
  leave(): void {
    if (!this.#retired) this.#ask({ case: "leave", value: {} });
  }

  /** @internal */
  retire(reason: GreenroomError): void {
    this.#retired = reason;
    if (this.#members.size > 0) this.#end(reason);
    this.joining.reject(reason);
  }

  #end(reason: GreenroomError): void {
    for (const [number, member] of this.#members) this.#remove(number, member);
    this.joining.reject(reason);
    this.#listeners.emit("disconnected", reason);
  }

  /** @internal */
  handle({ id, player, what }: Event): void {
    const member = this.#members.get(id);
    switch (what.case) {
      case "hubJoined":
        this.#hasJoined = true;
        this.joining.resolve(this);
        return this.#listeners.emit("connected");
      case "hubRefused":
        return this.#end(errorOf(what.value));
      case "hubLeft":
        // Before this hub has been joined, that is news of the one before.
        return this.#hasJoined ? this.#end(errorOf(what.value)) : undefined;
      case "payloadRefused":
        return this.#listeners.emit("payloadRefused", errorOf(what.value));
      case "memberJoined":
        return this.#add(id, { player, clientId: what.value.clientId, isLocal: what.value.isLocal });
      case "memberLeft":
        return member && this.#remove(id, member);
      case "memberEmotion":
        return member && this.#listeners.emit("emotion", member, what.value);
      case "memberState":
        if (member) this.#records.get(member)?.states.set(what.value.type, what.value.bytes);
        return member && this.#payloads.emit(`states ${what.value.type}`, what.value.bytes, member);
      case "memberEvent":
        return member && this.#payloads.emit(`events ${what.value.type}`, what.value.bytes, member);
    }
  }

  #add(number: number, member: Member): void {
    this.#members.set(number, member);
    this.#records.set(member, { number, states: member.isLocal ? this.#ownStates : new Map() });
    if (!member.isLocal) this.#listeners.emit("joined", member);
  }

  #remove(number: number, member: Member): void {
    this.#members.delete(number);
    if (!member.isLocal) this.#listeners.emit("left", member);
  }

  #onPayload<T extends DescMessage>(
    type: T,
    kind: keyof HubTypes,
    listener: (payload: MessageShape<T>, member: Member) => void,
  ): Unsubscribe {
    this.#check(type, kind);
    return this.#payloads.add(`${kind} ${type.typeName}`, (bytes, member) => {
      const payload = decode(type, bytes);
      if (payload) listener(payload, member);
    });
  }

  #check({ typeName }: DescMessage, kind: keyof HubTypes): void {
    if (!this.#types[kind]?.some((type) => type.typeName === typeName)) {
      throw new GreenroomError("Invalid", `\`${typeName}\` is not among the \`${kind}\` that were given to joinHub`);
    }
  }

  #ask(call: HubCall): Reply {
    if (this.#retired) throw this.#retired;
    return this.#call({ case: "hub", value: { call } });
  }
}

/** Any member can send any bytes, so a payload that does not decode is skipped. */
function decode<T extends DescMessage>(type: T, bytes: Uint8Array): MessageShape<T> | undefined {
  try {
    return fromBinary(type, bytes);
  } catch {
    return undefined;
  }
}
