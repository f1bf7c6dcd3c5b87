// A player's client.

import { fromBinary } from "@bufbuild/protobuf";
import type { DescMessage, DescMethodUnary, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { Driver } from "./driver.js";
import { GreenroomError, errorOf, textOf } from "./errors.js";
import { Deferred, Listeners } from "./events.js";
import type { ClientEvents, LevelInfo, Unsubscribe } from "./events.js";
import type { Event, Status } from "./generated/bridge_pb.js";
import { Hub } from "./hub.js";
import type { HubTypes } from "./hub.js";
import type { Carrier } from "./link.js";
import type { Call } from "./module.js";
import { tell } from "./news.js";
import type { Subscriptions } from "./news.js";
import type { ClientOptions } from "./options.js";
import { Tasks } from "./tasks.js";
import type { TransferOptions } from "./tasks.js";
import { encode, floatsOf } from "./values.js";
import type { Entity, Player, PoseInit } from "./values.js";
import type { World } from "./world.js";

/** A client's figures, as of its last update. Counts are over the session. */
export interface Stats {
  /** It is undefined while no link is open. */
  carrier: Carrier | undefined;
  /** In seconds, as is its mean deviation, `jitter`. */
  roundTrip: number;
  jitter: number;
  /** The share of packets that is lost. WebSocket loses none, and is late instead. */
  loss: number;
  /** The frames by which proxies are drawn behind the server, and by which the input is ahead of it. */
  replicaDelay: number;
  inputLead: number;
  rollbacks: number;
  replayedFrames: number;
  poseUpdates: number;
  receivedBytes: number;
  sentBytes: number;
}

/**
 * Joins a Greenroom server. Call `update` for each picture.
 *
 * While the page does not, as in a hidden tab, the client updates itself with no input. So its events come, and its
 * promises settle, whether or not anything is drawn.
 */
export class Client {
  readonly #driver: Driver;
  readonly #options: ClientOptions;
  readonly #subscriptions: Subscriptions = { events: new Listeners(), byType: new Listeners() };
  readonly #tasks = new Tasks((id) => this.#driver.call({ case: "cancelTransfer", value: id }));
  /** The attempt to begin a session that the page waits for. */
  #connecting: Deferred<void> | undefined;
  #hub: Hub | undefined;

  private constructor(options: ClientOptions) {
    this.#options = options;
    this.#driver = new Driver(options, { event: (event) => this.#handle(event), ended: (why) => this.#end(why) });
  }

  /** Loads the module, and checks the game. The client has no session yet. */
  static async create(options: ClientOptions): Promise<Client> {
    const client = new Client(options);
    await client.#driver.start(options);
    return client;
  }

  /** It is empty until the event `ready`. */
  get world(): World {
    return this.#driver.world;
  }

  get isReady(): boolean {
    return this.#status.isReady;
  }

  /** Whether play has begun in this level. */
  get isPlaying(): boolean {
    return this.#status.isPlaying;
  }

  /** The secret by which another page can resume as this player. */
  get resumeToken(): Uint8Array | undefined {
    return this.#status.resumeToken;
  }

  get stats(): Stats {
    const { roundTrip, jitter, loss, replicaDelay, inputLead, rollbacks, ...counts } = this.#status;
    const { replayedFrames, poseUpdates, receivedBytes, sentBytes } = counts;
    const link = { carrier: this.#driver.links.carrier, roundTrip, jitter, loss, receivedBytes, sentBytes };
    return { ...link, replicaDelay, inputLead, rollbacks, replayedFrames, poseUpdates };
  }

  /** Resolves when the server has accepted. A session that is there goes on until then. */
  async connect(url: string): Promise<void> {
    this.#driver.links.isInsecure = false;
    return this.#begin({ case: "connect", value: url });
  }

  /** Plays a level Standalone, with no server. */
  async openLevel(level: string): Promise<void> {
    return this.#begin({ case: "openLevel", value: level });
  }

  /** Joins the last server again, as the same player if it still knows that one. */
  async resume(): Promise<void> {
    return this.#begin({ case: "resume", value: {} });
  }

  /** Asks for a world, when the client is connected and in none. */
  joinWorld(name: string): void {
    this.#driver.call({ case: "joinWorld", value: name });
  }

  /** Ends the session in the next update. The client carries on Standalone, unless `client.take_over` is off. */
  disconnect(): void {
    this.#driver.call({ case: "disconnect", value: {} });
  }

  /** Leaves at once, and lets go of everything. On `pagehide` it spares the others a body that stands idle. */
  close(): void {
    this.#driver.close();
    // A page that is going cannot wait for the last messages to arrive.
    if (globalThis.document?.hidden || globalThis.event?.type === "pagehide") this.#driver.links.hurry();
  }

  /** Takes in the input and the server's news, runs the frames that are due, and calls the listeners. */
  update(): void;
  update<T extends DescMessage>(type: T, input: MessageInitShape<T>): void;
  update(type?: DescMessage, input?: MessageInitShape<DescMessage>): void {
    this.#driver.update(type && encode(type, input));
  }

  on<Name extends keyof ClientEvents>(name: Name, listener: (...values: ClientEvents[Name]) => void): Unsubscribe {
    return this.#subscriptions.events.add(name, listener);
  }

  /** Listens for an event from the server. `entity` is the one that it is addressed to. */
  onMessage<T extends DescMessage>(
    type: T,
    listener: (event: MessageShape<T>, sender: Player, entity: Entity | undefined) => void,
  ): Unsubscribe {
    return this.#onType("message", type, (event, bytes) => {
      listener(fromBinary(type, bytes), event.player, event.entity);
    });
  }

  /** Listens for a component that is added, changed or removed. */
  onChange(type: DescMessage, listener: (entity: Entity, frame: number) => void): Unsubscribe {
    this.#driver.call({ case: "watch", value: type.typeName });
    return this.#onType("changed", type, ({ entity = 0n, frame }) => listener(entity, frame));
  }

  /** Listens for what the simulation raises. If it is `replayed`, its sound has most likely played. */
  onEffect<T extends DescMessage>(
    type: T,
    listener: (effect: MessageShape<T>, frame: number, replayed: boolean) => void,
  ): Unsubscribe {
    return this.#onType("effect", type, ({ frame, what }, bytes) => {
      listener(fromBinary(type, bytes), frame, what.case === "replayedEffect");
    });
  }

  /** Listens for a reliable event of this client's that may not have reached the server. */
  onUnconfirmed<T extends DescMessage>(type: T, listener: (event: MessageShape<T>) => void): Unsubscribe {
    return this.#onType("unconfirmed", type, (_, bytes) => listener(fromBinary(type, bytes)));
  }

  /** Sends an event to the server. Unless it is durable, this throws before `ready` and while reconnecting. */
  send<T extends DescMessage>(type: T, event: MessageInitShape<T>): void {
    this.#driver.call({ case: "send", value: encode(type, event) });
  }

  /** Calls a method of the server's. It runs at most once, also across travel and resuming. `timeout` is in ms. */
  async call<In extends DescMessage, Out extends DescMessage>(
    method: DescMethodUnary<In, Out>,
    request: MessageInitShape<In>,
    { timeout = 30_000 }: { timeout?: number } = {},
  ): Promise<MessageShape<Out>> {
    const named = { type: `${method.parent.typeName}.${method.name}`, bytes: encode(method.input, request).bytes };
    const { id } = this.#driver.call({ case: "method", value: { request: named, timeout } });
    return fromBinary(method.output, await this.#tasks.wait(id));
  }

  /** Asks the server for large data by a name. */
  async fetch(name: string, options: TransferOptions = {}): Promise<Uint8Array> {
    options.signal?.throwIfAborted();
    return this.#tasks.wait(this.#driver.call({ case: "fetch", value: name }).id, options);
  }

  /** Sends the server large data. It resolves when the server has all of it. */
  async upload(name: string, data: Uint8Array, options: TransferOptions = {}): Promise<void> {
    options.signal?.throwIfAborted();
    await this.#tasks.wait(this.#driver.call({ case: "upload", value: { type: name, bytes: data } }).id, options);
  }

  /** Asks for a body, or another one. It is there at once, and `playing` or `bodyRefused` follows. */
  requestBody(playerClass: string, wanted: PoseInit): Entity {
    return this.#driver.call({ case: "requestBody", value: { playerClass, pose: floatsOf(wanted) } }).entities[0] ?? 0n;
  }

  /** Joins a hub, after leaving the present one. Without a server yet, it waits for one. */
  async joinHub(name: string, types: HubTypes = {}): Promise<Hub> {
    const hub = new Hub(name, types, (call) => this.#driver.call(call));
    const former = this.#hub;
    this.#hub = hub;
    former?.replace();
    return hub.joining.promise;
  }

  get #status(): Status {
    return this.#driver.call({ case: "status", value: {} }).status as Status;
  }

  #onType(kind: string, type: DescMessage, listener: (event: Event, bytes: Uint8Array) => void): Unsubscribe {
    return this.#subscriptions.byType.add(`${kind} ${type.typeName}`, listener);
  }

  #begin(call: Call): Promise<void> {
    this.#driver.call(call);
    this.#connecting?.reject(new GreenroomError("Left", "the client was asked for another session"));
    this.#connecting = new Deferred();
    return this.#connecting.promise;
  }

  #handle(event: Event): void {
    const { what, id } = event;
    switch (what.case) {
      case "connected":
        this.#connecting?.resolve();
        break;
      case "connectFailed":
        this.#connecting?.reject(errorOf(what.value));
        break;
      case "loadLevel":
        if (this.#options.loadLevel) void this.#load(id, what.value);
        break;
      case "done":
      case "failed":
      case "progress":
        if (this.#tasks.handle(event)) return;
    }
    this.#hub?.handle(event);
    tell(event, this.#subscriptions);
  }

  async #load(load: number, { name, uuid, additive, isMissing }: LevelInfo): Promise<void> {
    let outcome;
    try {
      const text = await this.#options.loadLevel?.({ name, uuid, additive, isMissing });
      outcome = { levelFile: isMissing && typeof text === "string" ? text : undefined };
    } catch (error) {
      outcome = { failure: textOf(error) };
    }
    if (!this.#driver.hasEnded) this.#driver.call({ case: "loaded", value: { load, ...outcome } });
  }

  #end(reason: GreenroomError): void {
    this.#connecting?.reject(reason);
    this.#tasks.failAll(reason);
    this.#hub?.joining.reject(reason);
    if (reason.cause === "Panic") this.#subscriptions.events.emit("disconnected", reason);
  }
}
