// Does what the core asks of its transport, and tells it what arrives.

import type { MessageInitShape } from "@bufbuild/protobuf";
import { Dialler } from "./dial.js";
import type { ArrivalSchema, Dial, Output } from "./generated/bridge_pb.js";
import type { Carrier, Link } from "./link.js";
import type { ClientOptions } from "./options.js";

type Arrival = MessageInitShape<typeof ArrivalSchema>;

/** The default of the limit `handshake_timeout`, in seconds. */
const HANDSHAKE_TIMEOUT = 5;
/** The milliseconds for which a link that closes goes on sending its messages. */
const LAST_WORDS = 10_000;
/** The close code of a player who leaves. */
const LEFT = 1;
/** In milliseconds. Chromium holds back a page's WebTransport for minutes after ten or so handshakes have failed. */
const PAUSE = { first: 500, longest: 8000 };
const NO_FAILURES = { count: 0, text: "", pauseUntil: 0 };

export class Links {
  readonly #options: ClientOptions;
  readonly #arrive: (arrival: Arrival) => void;
  readonly #diallers = new Map<number, Dialler>();
  /** Closes each link that is still sending its last messages. */
  readonly #closing = new Set<() => void>();
  /** The last URL had the option `insecure`. A redirect has no options, and keeps that. */
  #isInsecure = false;
  /** The dials that have failed in a row, with the last one's words and the end of the pause after it. */
  #failed = NO_FAILURES;

  constructor(options: ClientOptions, arrive: (arrival: Arrival) => void) {
    this.#options = options;
    this.#arrive = arrive;
  }

  /** The carrier of the oldest open link, which is the session's. */
  get carrier(): Carrier | undefined {
    return [...this.#diallers.values()].find((dialler) => dialler.link)?.link?.carrier;
  }

  /** The page itself has asked for a server. */
  beginAnew(isSameServer: boolean): void {
    this.#isInsecure &&= isSameServer;
    this.#failed = NO_FAILURES;
  }

  carryOut({ link: id, lane, what }: Output): void {
    const link = this.#diallers.get(id)?.link;
    switch (what.case) {
      case "dial":
        return this.#dial(id, what.value);
      case "message":
        return link?.sendMessage(lane, what.value);
      case "datagram":
        return link?.sendDatagram(what.value);
      case "close":
        this.#forget(id);
        return link && this.#closeInOrder(link, what.value.code, what.value.text);
    }
  }

  /** Closes every link, when the core can no longer ask for that. */
  closeAll(): void {
    for (const [id, { link }] of this.#diallers) {
      this.#forget(id);
      link?.close(LEFT, "the player has left");
    }
  }

  #forget(id: number): void {
    this.#diallers.get(id)?.abandon();
    this.#diallers.delete(id);
  }

  #dial(id: number, dial: Dial): void {
    this.#isInsecure ||= dial.insecure;
    const seconds = Number(this.#options.settings?.limits?.["handshake_timeout"] ?? HANDSHAKE_TIMEOUT);
    // A little before the core would give up, as it knows nothing of what was tried.
    const options = { carrier: this.#options.carrier, insecure: this.#isInsecure, patience: 950 * seconds };
    const tell = (what: Arrival["what"]): void => this.#arrive({ link: id, what } as Arrival);
    const end = (what: Arrival["what"]): void => {
      this.#forget(id);
      tell(what);
    };
    const dialledAt = performance.now();
    const { count, text, pauseUntil } = this.#failed;
    if (dialledAt < pauseUntil) return queueMicrotask(() => end({ case: "failed", value: text }));
    const pause = Math.min(PAUSE.first * 2 ** count, PAUSE.longest);
    let hasOpened = false;
    this.#diallers.set(id, new Dialler(dial, options, {
      opened: () => {
        hasOpened = true;
        this.#failed = NO_FAILURES;
        tell({ case: "opened", value: {} });
      },
      message: (value) => tell({ case: "message", value }),
      datagram: (value) => tell({ case: "datagram", value }),
      closed: (code, text) => end({ case: "closed", value: { code, text } }),
      failed: (value) => {
        if (!hasOpened) this.#failed = { count: count + 1, text: value, pauseUntil: dialledAt + pause };
        end({ case: "failed", value });
      },
    }));
  }

  #closeInOrder(link: Link, code: number, text: string): void {
    const close = (): void => {
      if (!this.#closing.delete(close)) return;
      clearTimeout(timer);
      link.close(code, text);
    };
    const timer = setTimeout(close, LAST_WORDS);
    this.#closing.add(close);
    void link.finish().then(close);
  }

  /** For a page that is about to go, and so cannot wait. */
  hurry(): void {
    for (const close of this.#closing) close();
  }
}
