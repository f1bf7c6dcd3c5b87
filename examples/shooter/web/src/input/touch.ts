// Two sticks and four buttons, for a touch screen.

import { Vector2 } from "three";
import { byId } from "../dom.js";
import type { Action } from "./input.js";

/** The share of a stick's travel in which a resting thumb does nothing. */
const DEAD_ZONE = 0.15;

export class Touch {
  readonly move = new Stick(byId("move-stick"));
  readonly aim = new Stick(byId("aim-stick"));
  isCrouching = false;

  constructor(act: (action: Action) => void) {
    for (const action of ["rifle", "rocket", "door"] as const) {
      byId(action).addEventListener("pointerdown", () => act(action));
    }
    // It is a switch, as both thumbs are busy.
    byId("crouch").addEventListener("pointerdown", () => {
      this.isCrouching = byId("crouch").classList.toggle("on");
    });

    // A laptop may have both, so the controls that show are those of the device that was used last.
    const show = (isTouch: boolean) => document.body.classList.toggle("touch", isTouch);
    show(matchMedia("(pointer: coarse)").matches);
    addEventListener("pointerdown", (event) => show(event.pointerType !== "mouse"));
  }
}

class Stick {
  /** To the right and up, and no longer than 1. */
  readonly tilt = new Vector2();
  readonly #element: HTMLElement;
  #finger: number | undefined;

  constructor(element: HTMLElement) {
    this.#element = element;
    // A browser sends all of a finger's events to the element that it came down on.
    element.addEventListener("pointerdown", (event) => {
      this.#finger = event.pointerId;
      this.#follow(event);
    });
    element.addEventListener("pointermove", (event) => this.#follow(event));
    for (const name of ["pointerup", "pointercancel"] as const) {
      addEventListener(name, (event) => event.pointerId === this.#finger && this.#release());
    }
    addEventListener("blur", () => this.#release());
  }

  #follow(event: PointerEvent): void {
    if (event.pointerId !== this.#finger) return;
    const { x, y, width, height } = this.#element.getBoundingClientRect();
    this.tilt.set(event.clientX - x - width / 2, y + height / 2 - event.clientY);
    this.tilt.divideScalar(width / 3).clampLength(0, 1);
    if (this.tilt.length() < DEAD_ZONE) this.tilt.set(0, 0);
    this.#draw();
  }

  #release(): void {
    this.#finger = undefined;
    this.tilt.set(0, 0);
    this.#draw();
  }

  #draw(): void {
    this.#element.style.setProperty("--right", String(this.tilt.x));
    this.#element.style.setProperty("--up", String(this.tilt.y));
  }
}
