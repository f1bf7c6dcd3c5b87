// Follows a session that the page has asked for, until it can be used or has failed.

import { errorOf } from "./errors.js";
import { Deferred } from "./events.js";
import type { Event } from "./generated/bridge_pb.js";

export class Beginning {
  readonly outcome = new Deferred<void>();
  readonly #needsWorld: boolean;
  /** Until then, the news is of the session before. */
  #isAccepted = false;

  constructor(needsWorld: boolean) {
    this.#needsWorld = needsWorld;
  }

  handle({ what }: Event, isReconnecting: () => boolean): void {
    switch (what.case) {
      case "connected":
        this.#isAccepted = true;
        if (!this.#needsWorld) this.outcome.resolve();
        return;
      case "connectFailed":
        return this.outcome.reject(errorOf(what.value));
      case "ready":
        if (this.#isAccepted) this.outcome.resolve();
        return;
      case "worldClosed":
      case "disconnected": {
        // A redirect or a resume leads on to another `connected`.
        const goesOn = what.value.cause === "Moved" || isReconnecting();
        if (this.#isAccepted && !goesOn) this.outcome.reject(errorOf(what.value));
      }
    }
  }
}
