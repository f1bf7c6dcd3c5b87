// The keyboard and the mouse.

import { Vector2 } from "three";
import { byId } from "../dom.js";
import type { Action } from "./input.js";

// Keys go by their place, so WASD is the same four on any layout.
const KEY_ACTIONS: Record<string, Action> = { KeyE: "door", Space: "rocket" };
const BUTTON_ACTIONS: Record<number, Action> = { 0: "rifle", 2: "rocket" };

export class Desk {
  /** In the page's pixels. It is undefined while the player uses no mouse. */
  cursor: Vector2 | undefined;
  readonly #held = new Set<string>();

  constructor(act: (action: Action) => void) {
    addEventListener("keydown", (event) => {
      if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
      this.#held.add(event.code);
      const action = KEY_ACTIONS[event.code];
      if (action) act(action);
    });
    addEventListener("keyup", (event) => this.#held.delete(event.code));
    // A key that is let go in another window sends no "keyup" here.
    addEventListener("blur", () => this.#held.clear());

    const point = (event: PointerEvent) => {
      this.cursor = event.pointerType === "mouse" ? new Vector2(event.clientX, event.clientY) : undefined;
    };
    addEventListener("pointermove", point);
    addEventListener("pointerdown", point);
    // Unlike "pointerdown", this comes for a second button too. A tap also sends it, and is no shot.
    byId("view").addEventListener("mousedown", (event) => {
      const action = BUTTON_ACTIONS[event.button];
      if (action && this.cursor) act(action);
    });
    byId("view").addEventListener("contextmenu", (event) => event.preventDefault());
    byId("hud").addEventListener("contextmenu", (event) => event.preventDefault());
  }

  /** To the right and up, on the screen. */
  get way(): Vector2 {
    const right = this.#level("KeyD", "ArrowRight") - this.#level("KeyA", "ArrowLeft");
    const up = this.#level("KeyW", "ArrowUp") - this.#level("KeyS", "ArrowDown");
    return new Vector2(right, up);
  }

  get isCrouching(): boolean {
    return this.#held.has("KeyC");
  }

  #level(...keys: string[]): number {
    return keys.some((key) => this.#held.has(key)) ? 1 : 0;
  }
}
