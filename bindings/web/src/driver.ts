// Keeps the core running: its links, its timers, and the updates that the page does not make.

import { GreenroomError, errorOf } from "./errors.js";
import type { Event, Reply } from "./generated/bridge_pb.js";
import { PageHooks } from "./hooks.js";
import { Links } from "./links.js";
import { Module, compile } from "./module.js";
import type { Call } from "./module.js";
import { setupOf } from "./options.js";
import type { ClientOptions } from "./options.js";
import { Ticker } from "./ticker.js";
import type { Component } from "./values.js";
import { World } from "./world.js";

/** The milliseconds between two looks at the core's timers, and between two updates of an idle page. */
const TICK = 20;
/** The ticks without an update after which a page that is in view counts as idle. A hitch is one tick. */
const IDLE_TICKS = 25;

export interface DriverListener {
  event(event: Event): void;
  /** The client has ended for good: it was closed, or the module has panicked. */
  ended(reason: GreenroomError): void;
}

export class Driver {
  readonly world: World;
  readonly links: Links;
  readonly #module = new Module();
  readonly #hooks: PageHooks;
  readonly #listener: DriverListener;
  #ticker: Ticker | undefined;
  /** When the core's next timer is due. */
  #timeout = Infinity;
  #updatedAt = -Infinity;
  /** The ticks since the page's own last update. */
  #idleTicks = IDLE_TICKS;
  /** The events that are not told yet. A listener may make another update, whose events must wait their turn. */
  #events: Event[] = [];
  #isTelling = false;
  #end: GreenroomError | undefined;

  constructor(options: ClientOptions, listener: DriverListener) {
    this.#listener = listener;
    this.world = new World((call) => this.call(call), () => this.#module.memory);
    this.#hooks = new PageHooks(this.world, options.simulation);
    this.links = new Links(options, (arrival) => this.#inBackground(() => {
      if (this.#end) return;
      this.call({ case: "arrival", value: arrival });
      // Where no worker may run, this is all that a hidden tab hears in time.
      if (globalThis.document?.hidden && performance.now() > this.#updatedAt + 2 * TICK) this.#update();
    }));
  }

  async start(options: ClientOptions): Promise<void> {
    await this.#module.start(await compile(options.module), setupOf(options), this.#hooks);
    this.#ticker = new Ticker(TICK, () => this.#inBackground(() => this.#tick()));
  }

  get hasEnded(): boolean {
    return this.#end !== undefined;
  }

  /** Throws if the call has failed. */
  call(call: Call): Reply {
    const reply = this.#exchange(call);
    if (reply.failure) throw errorOf(reply.failure);
    return reply;
  }

  /** The page's own update. */
  update(input?: Component): void {
    this.#idleTicks = 0;
    this.#update(input);
  }

  /** Leaves in good order. */
  close(): void {
    if (this.#end) return;
    this.call({ case: "disconnect", value: {} });
    try {
      this.#update();
    } finally {
      this.#stop(new GreenroomError("Left", "the client is closed"));
    }
  }

  #update(input?: Component): void {
    const { events, poses, failure } = this.#exchange({ case: "update", value: input ?? {} });
    const thrown = this.#hooks.takeThrown();
    // A hook's own call to update is refused, and has changed nothing.
    if (poses !== 0) this.world.follow(events, poses);
    this.#updatedAt = performance.now();
    this.#tell(events);
    if (failure) throw errorOf(failure);
    if (thrown) throw thrown.error;
  }

  #tell(events: Event[]): void {
    this.#events = this.#events.concat(events);
    if (this.#isTelling) return;
    this.#isTelling = true;
    try {
      while (this.#events.length > 0) {
        for (const event of this.#events.splice(0)) this.#listener.event(event);
      }
    } finally {
      this.#isTelling = false;
    }
  }

  #exchange(call: Call): Reply {
    if (this.#end) throw this.#end;
    let reply: Reply;
    try {
      reply = this.#module.call(call);
    } catch (error) {
      if (this.#module.crash) this.#stop(this.#module.crash);
      throw error;
    }
    if (call.case !== "world") {
      this.world.forgetFacts();
      this.#timeout = reply.timeout ?? Infinity;
    }
    for (const output of reply.outputs) this.links.carryOut(output);
    return reply;
  }

  #tick(): void {
    this.#idleTicks += 1;
    const patience = globalThis.document?.hidden ? 2 : IDLE_TICKS;
    if (this.#idleTicks > patience) this.#update();
    else if (performance.now() >= this.#timeout) this.call({ case: "timeout", value: {} });
  }

  /** Nobody is there to catch what this throws. */
  #inBackground(work: () => void): void {
    try {
      work();
    } catch (error) {
      reportError(error);
    }
  }

  #stop(reason: GreenroomError): void {
    if (this.#end) return;
    this.#end = reason;
    this.#ticker?.stop();
    this.links.closeAll();
    this.#listener.ended(reason);
  }
}
