// A player's client.

import { create, fromBinary } from "@bufbuild/protobuf";
import type { DescMessage, DescMethodUnary, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { base64Encode } from "@bufbuild/protobuf/wire";
import { Beginning } from "./beginning.js";
import { Driver } from "./driver.js";
import { GreenroomError, check, textOf } from "./errors.js";
import { CLIENT_EVENTS, Listeners } from "./events.js";
import type { ClientEvents, LevelInfo, Unsubscribe } from "./events.js";
import { StatusSchema } from "./generated/bridge_pb.js";
import type { Event, Status } from "./generated/bridge_pb.js";
import { Hub } from "./hub.js";
import type { HubTypes } from "./hub.js";
import type { Call } from "./module.js";
import { tell } from "./news.js";
import type { Subscriptions } from "./news.js";
import type { ClientOptions } from "./options.js";
import { statsOf } from "./stats.js";
import type { Stats } from "./stats.js";
import { Tasks } from "./tasks.js";
import type { TransferOptions } from "./tasks.js";
import { bytesOf, encode, floatsOf } from "./values.js";
import type { Entity, Player, PoseInit } from "./values.js";
import type { World } from "./world.js";

/** Where a replay is. Times are in ms. */
export interface Playback {
  readonly position: number;
  readonly duration: number;
  readonly speed: number;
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
  readonly #subscriptions: Subscriptions = { events: new Listeners(CLIENT_EVENTS), byType: new Listeners() };
  readonly #tasks = new Tasks((id) => this.#driver.call({ case: "cancelTransfer", value: id }));
  /** The last session that the page has asked for. */
  #beginning: Beginning | undefined;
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

  /** Whether play has begun in this level. Standalone it has too, so `world.isAuthority` tells of a server. */
  get isPlaying(): boolean {
    return this.#status.isPlaying;
  }

  /** Whether it is trying by itself to resume after an outage. It says so already when `disconnected` comes. */
  get isReconnecting(): boolean {
    return this.#status.isReconnecting;
  }

  /** The secret by which another page can resume as this player. */
  get resumeToken(): string | undefined {
    const token = this.#status.resumeToken;
    return token && base64Encode(token, "url");
  }

  /** After `close` or a panic, every call but `close` and `disconnect` throws. */
  get isClosed(): boolean {
    return this.#driver.hasEnded;
  }

  get stats(): Stats {
    return statsOf(this.#status, this.#driver.links.carrier);
  }

  /** Resolves when the world is ready, or with `hubsOnly` once the server has accepted. */
  async connect(url: string): Promise<void> {
    check(typeof url === "string" && url.trim() !== "", "the server's URL is empty");
    this.#driver.links.beginAnew(false);
    return this.#begin({ case: "connect", value: url });
  }

  /** Plays a level Standalone, with no server. */
  async openLevel(level: string): Promise<void> {
    return this.#begin({ case: "openLevel", value: level });
  }

  /** Plays a recording in place of the present session. It resolves when its world is ready. */
  async playReplay(data: ArrayBuffer | ArrayBufferView): Promise<void> {
    return this.#begin({ case: "playReplay", value: bytesOf(data) });
  }

  /** Where the replay is now, if one plays. */
  get playback(): Playback | undefined {
    const replay = this.#status.replay;
    return replay && { position: replay.position, duration: replay.duration, speed: replay.speed };
  }

  /** Has the replay jump there in the next update. `position` is in ms. */
  seek(position: number): void {
    check(Number.isFinite(position), "a replay's position must be a number");
    this.#driver.call({ case: "seek", value: position });
  }

  /** Sets how fast the replay plays: from 0, which pauses it, to 64. */
  setSpeed(speed: number): void {
    this.#driver.call({ case: "setSpeed", value: speed });
  }

  /** Joins the last server again, as the same player if it still knows that one. */
  async resume(): Promise<void> {
    this.#driver.links.beginAnew(true);
    return this.#begin({ case: "resume", value: {} });
  }

  /** Asks for a world, when the client is connected and in none. */
  joinWorld(name: string): void {
    this.#driver.call({ case: "joinWorld", value: name });
  }

  /** Ends the session in the next update. The client carries on Standalone, unless `client.take_over` is off. */
  disconnect(): void {
    if (!this.isClosed) this.#driver.call({ case: "disconnect", value: {} });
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
  async upload(name: string, data: ArrayBuffer | ArrayBufferView, options: TransferOptions = {}): Promise<void> {
    options.signal?.throwIfAborted();
    const { id } = this.#driver.call({ case: "upload", value: { type: name, bytes: bytesOf(data) } });
    await this.#tasks.wait(id, options);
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
    former?.retire(new GreenroomError("Left", "the client has joined another hub"));
    return hub.joining.promise;
  }

  get #status(): Status {
    if (this.isClosed) return create(StatusSchema);
    return this.#driver.call({ case: "status", value: {} }).status as Status;
  }

  #onType(kind: string, type: DescMessage, listener: (event: Event, bytes: Uint8Array) => void): Unsubscribe {
    return this.#subscriptions.byType.add(`${kind} ${type.typeName}`, listener);
  }

  #begin(call: Call): Promise<void> {
    this.#driver.call(call);
    this.#beginning?.outcome.reject(new GreenroomError("Left", "the client was asked for another session"));
    this.#beginning = new Beginning(!this.#options.hubsOnly);
    return this.#beginning.outcome.promise;
  }

  #handle(event: Event): void {
    const { what, id } = event;
    if (what.case === "loadLevel" && this.#options.loadLevel) void this.#load(id, what.value);
    if (this.#tasks.handle(event)) return;
    this.#beginning?.handle(event, () => this.isReconnecting);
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
    this.#beginning?.outcome.reject(reason);
    this.#tasks.failAll(reason);
    this.#hub?.retire(reason);
    if (reason.cause === "Panic") this.#subscriptions.events.emit("disconnected", reason);
  }
}
