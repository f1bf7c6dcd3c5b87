// Runs the page's simulation for the module. An exception must not unwind through Rust, so it waits here.

import type { Hooks } from "./module.js";
import type { Simulation } from "./options.js";
import type { World } from "./world.js";

export class PageHooks implements Hooks {
  readonly #world: World;
  readonly #simulation: Simulation | undefined;
  readonly #snapshots = new Map<number, unknown>();
  #lastSnapshot = 0;
  /** The first thing that a hook has thrown in this update. */
  #thrown: { error: unknown } | undefined;

  constructor(world: World, simulation: Simulation | undefined) {
    this.#world = world;
    this.#simulation = simulation;
  }

  step = (): void => {
    this.#guard(() => this.#simulation?.step(this.#world));
  };

  level = (isLoaded: boolean, name: string): void => {
    this.#guard(() => this.#simulation?.[isLoaded ? "levelLoaded" : "levelUnloaded"]?.(this.#world, name));
  };

  save = (): number => {
    const number = (this.#lastSnapshot = (this.#lastSnapshot % 2 ** 30) + 1);
    this.#guard(() => this.#snapshots.set(number, this.#simulation?.save?.()));
    return number;
  };

  restore = (number: number): void => {
    if (this.#snapshots.has(number)) this.#guard(() => this.#simulation?.restore?.(this.#snapshots.get(number)));
  };

  forget = (number: number): void => {
    this.#snapshots.delete(number);
  };

  takeThrown(): { error: unknown } | undefined {
    const thrown = this.#thrown;
    this.#thrown = undefined;
    return thrown;
  }

  #guard(hook: () => unknown): void {
    this.#world.forgetFacts();
    try {
      hook();
    } catch (error) {
      this.#thrown ??= { error };
    }
  }
}
