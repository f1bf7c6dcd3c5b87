// A timer that a hidden tab does not slow down. It runs in a worker, or in the page where workers are forbidden.

const WORKER = "onmessage = ({ data }) => setTimeout(() => postMessage(0), data)";

export class Ticker {
  readonly #interval: number;
  readonly #onTick: () => void;
  readonly #url = URL.createObjectURL(new Blob([WORKER], { type: "text/javascript" }));
  #worker: Worker | undefined;
  #isStopped = false;

  constructor(interval: number, onTick: () => void) {
    this.#interval = interval;
    this.#onTick = onTick;
    try {
      this.#worker = new Worker(this.#url);
      this.#worker.onmessage = () => this.#tick();
      this.#worker.onerror = () => {
        this.#worker = undefined;
        this.#tick();
      };
    } catch {
      // A Content Security Policy refuses it either here or by `onerror`.
    }
    this.#schedule();
  }

  stop(): void {
    this.#isStopped = true;
    this.#worker?.terminate();
    URL.revokeObjectURL(this.#url);
  }

  /** One tick is under way at a time, so none pile up behind a busy page. */
  #schedule(): void {
    if (this.#worker) this.#worker.postMessage(this.#interval);
    else setTimeout(() => this.#tick(), this.#interval);
  }

  #tick(): void {
    if (this.#isStopped) return;
    this.#schedule();
    this.#onTick();
  }
}
