// The calls and transfers that have not ended yet.

import { errorOf } from "./errors.js";
import { Deferred } from "./events.js";
import type { Event } from "./generated/bridge_pb.js";

export interface TransferOptions {
  /** Is told the bytes that have arrived, and all the bytes. */
  onProgress?(done: number, size: number): void;
  /** Cancels the transfer. */
  signal?: AbortSignal;
}

/** @internal */
export class Tasks {
  readonly #open = new Map<number, { outcome: Deferred<Uint8Array>; options: TransferOptions }>();
  readonly #cancel: (id: number) => void;

  constructor(cancel: (id: number) => void) {
    this.#cancel = cancel;
  }

  /** Resolves to a call's reply, or to what was fetched. */
  async wait(id: number, options: TransferOptions = {}): Promise<Uint8Array> {
    const outcome = new Deferred<Uint8Array>();
    const abort = (): void => {
      outcome.reject(options.signal?.reason);
      this.#cancel(id);
    };
    this.#open.set(id, { outcome, options });
    options.signal?.addEventListener("abort", abort);
    try {
      return await outcome.promise;
    } finally {
      this.#open.delete(id);
      options.signal?.removeEventListener("abort", abort);
    }
  }

  /** Returns whether the event is of one of these. */
  handle({ id, what }: Event): boolean {
    const task = this.#open.get(id);
    if (!task || (what.case !== "done" && what.case !== "failed" && what.case !== "progress")) return false;
    if (what.case === "done") task.outcome.resolve(what.value.bytes);
    if (what.case === "failed") task.outcome.reject(errorOf(what.value));
    if (what.case === "progress") queueMicrotask(() => task.options.onProgress?.(what.value.done, what.value.size));
    return true;
  }

  failAll(error: unknown): void {
    for (const { outcome } of this.#open.values()) outcome.reject(error);
  }
}
