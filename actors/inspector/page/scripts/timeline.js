// The controls of a replay.

/** @import { Progress, Wish } from "./api.js" */
import { postReplay } from "./api.js";
import { element, setText } from "./format.js";

/** @param {number} seconds @returns {string} Such as `1:05.3`. */
function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

export class Timeline {
  #slider = /** @type {HTMLInputElement} */ (element("replay-position"));
  #speed = /** @type {HTMLSelectElement} */ (element("replay-speed"));
  /** What has been asked for since the last refresh. @type {Wish} */
  #wish = {};
  /** @type {Progress | null} */
  #progress = null;

  constructor() {
    this.#slider.addEventListener("input", () => (this.#wish.seek = this.#slider.valueAsNumber));
    this.#speed.addEventListener("change", () => (this.#wish.speed = Number(this.#speed.value)));
    element("replay-toggle").addEventListener("click", () => {
      const wasPlaying = this.#isPlaying();
      this.#wish.speed = wasPlaying ? 0 : Number(this.#speed.value);
      if (this.#progress && this.#progress.position >= this.#progress.duration) this.#wish.seek = 0;
    });
  }

  /** @returns {boolean} */
  #isPlaying() {
    return this.#progress !== null && this.#progress.speed > 0 && this.#progress.position < this.#progress.duration;
  }

  /** @returns {Promise<void>} */
  async refresh() {
    const wish = this.#wish;
    this.#wish = {};
    this.#progress = await postReplay(wish);
    const { position, duration, failure } = this.#progress;
    this.#slider.max = String(duration);
    // The slider may have been moved again meanwhile.
    if (this.#wish.seek === undefined) this.#slider.valueAsNumber = position;
    setText(element("replay-toggle"), this.#isPlaying() ? "Pause" : "Play");
    setText(element("replay-time"), failure ?? `${clock(position)} / ${clock(duration)}`);
  }
}
