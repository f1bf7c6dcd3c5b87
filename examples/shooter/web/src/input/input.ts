// Turns what the player does on any device into the game's `Controls`.

import type { Vector2 } from "three";
import type { Soldier } from "../scene/soldier.js";
import type { Stage } from "../scene/stage.js";
import { Desk } from "./desk.js";
import { Touch } from "./touch.js";

/** The inputs that are true for one update. */
export type Action = "rifle" | "rocket" | "door";

export class Input {
  readonly #stage: Stage;
  readonly #actions = new Set<Action>();
  readonly #desk = new Desk((action) => this.#actions.add(action));
  readonly #touch = new Touch((action) => this.#actions.add(action));
  /** Up the screen, until the player aims. */
  #yaw = Math.PI / 2;

  constructor(stage: Stage) {
    this.#stage = stage;
  }

  /** Call it once for each update: it gives each action once. */
  take(me: Soldier | undefined) {
    const way = this.#desk.way.add(this.#touch.move.tilt);
    if (me) this.#aim(me);
    return {
      ...(me?.isSeated ? drive(way) : walk(way)),
      yaw: this.#yaw,
      crouch: this.#desk.isCrouching || this.#touch.isCrouching,
      rifle: this.#actions.delete("rifle"),
      rocket: this.#actions.delete("rocket"),
      door: this.#actions.delete("door"),
    };
  }

  #aim(me: Soldier): void {
    const { tilt } = this.#touch.aim;
    if (tilt.length() > 0) {
      this.#yaw = Math.atan2(tilt.y, tilt.x);
    } else if (this.#desk.cursor) {
      const way = this.#stage.pointAt(this.#desk.cursor)?.sub(me.root.position);
      if (way) this.#yaw = Math.atan2(way.x, way.z);
    }
  }
}

/** The camera looks along +X, so +Z is to the right. */
function walk(way: Vector2) {
  const { x: right, y: up } = way.clampLength(0, 1);
  return { strafe: up, advance: right };
}

/** A positive `strafe` turns the car to its left. */
function drive(way: Vector2) {
  const { x: right, y: up } = way.clampScalar(-1, 1);
  return { strafe: -right, advance: up };
}
