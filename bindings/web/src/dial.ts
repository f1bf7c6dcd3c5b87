// Reaches a server by the best carrier that works.
//
// WebTransport has a head start. WebSocket is tried as soon as that fails, or beside it when it is slow, as where UDP
// is dropped. The first to open wins.

import { textOf } from "./errors.js";
import type { Dial } from "./generated/bridge_pb.js";
import type { Carrier, Link, LinkListener } from "./link.js";
import { WebSocketLink } from "./websocket.js";
import { WebTransportLink } from "./webtransport.js";

export interface DialOptions {
  carrier: Carrier | undefined;
  /** Whether a WebSocket beyond loopback may be unencrypted. */
  insecure: boolean;
  /** The milliseconds after which it gives up. */
  patience: number;
}

/** One way to reach the server. */
interface Way {
  /** What an error calls it. */
  name: string;
  /** The usual reasons why it fails, as a browser tells a page none. */
  hint: string;
  open(listener: LinkListener): Link;
}

/** The share of the time that one way has before the next is tried beside it. */
const HEAD_START = 0.4;

function isLoopback(host: string): boolean {
  return /^(localhost|.*\.localhost|127\.\d+\.\d+\.\d+|\[::1\])$/.test(host);
}

function webSocketWay(url: string, options: DialOptions): Way {
  const isPlain = url.startsWith("ws:");
  return {
    name: `WebSocket to ${url}`,
    hint: isPlain ? "check that TCP reaches it" : "it needs TCP, and a certificate from an authority",
    open(listener) {
      if (isPlain && !options.insecure && !isLoopback(new URL(url).hostname)) {
        throw new Error("it is unencrypted, which needs loopback or the URL's option `insecure`");
      }
      return new WebSocketLink(url, listener);
    },
  };
}

function waysTo({ host: bare, port, pins, websocket }: Dial, options: DialOptions): Way[] {
  const host = bare.includes(":") ? `[${bare}]` : bare;
  const ways: Way[] = [];
  if (options.carrier !== "websocket") {
    const trust = pins.length > 0 ? "the URL's pins have not expired" : "an authority has signed its certificate";
    ways.push({
      name: `WebTransport to ${host}:${port}`,
      hint: `check that the server takes browsers, that UDP reaches it, and that ${trust}`,
      open: (listener) => new WebTransportLink(`https://${host}:${port}/`, pins, listener),
    });
  }
  if (options.carrier === "webtransport") return ways;
  if (websocket?.includes("://")) return [...ways, webSocketWay(websocket, options)];

  // A server with pins has no certificate for WebSocket, though a proxy before it may.
  const mayBePlain = options.insecure || isLoopback(host);
  const place = `${host}:${websocket ?? port}/`;
  if (!mayBePlain || pins.length === 0) ways.push(webSocketWay(`wss://${place}`, options));
  if (mayBePlain) ways.push(webSocketWay(`ws://${place}`, options));
  return ways;
}

/** A link that is being dialled, or is open. The listener hears nothing after the end, or after `abandon`. */
export class Dialler {
  /** The link that has opened. */
  link: Link | undefined;
  readonly #listener: LinkListener;
  readonly #untried: Way[];
  readonly #trying = new Map<Way, Link>();
  /** A sentence for each way that has failed. */
  readonly #failures: string[] = [];
  readonly #headStart: number;
  #nextTimer: number | undefined;
  readonly #giveUpTimer: number;
  #isOver = false;

  constructor(dial: Dial, options: DialOptions, listener: LinkListener) {
    this.#listener = listener;
    this.#untried = waysTo(dial, options);
    this.#headStart = options.patience * HEAD_START;
    this.#giveUpTimer = setTimeout(() => this.#giveUp(), options.patience);
    // Later, so that no news comes from within this call.
    queueMicrotask(() => this.#tryNext());
  }

  /** Stops dialling, and stops listening. The open link, if there is one, is the caller's to close. */
  abandon(): void {
    this.#isOver = true;
    this.#stopDialling();
  }

  #stopDialling(): void {
    clearTimeout(this.#nextTimer);
    clearTimeout(this.#giveUpTimer);
    for (const link of this.#trying.values()) link.close(0, "");
    this.#trying.clear();
  }

  #tryNext(): void {
    if (this.#isOver) return;
    clearTimeout(this.#nextTimer);
    const way = this.#untried.shift();
    if (!way) {
      if (this.#trying.size === 0) this.#giveUp();
      return;
    }
    try {
      this.#trying.set(way, way.open(this.#listenerFor(way)));
      this.#nextTimer = setTimeout(() => this.#tryNext(), this.#headStart);
    } catch (error) {
      this.#failures.push(`${way.name}: ${textOf(error)}`);
      this.#tryNext();
    }
  }

  #giveUp(): void {
    for (const way of this.#trying.keys()) this.#failures.push(`${way.name}: no answer (${way.hint})`);
    this.abandon();
    this.#listener.failed(this.#failures.join("; "));
  }

  #listenerFor(way: Way): LinkListener {
    let hasWon = false;
    const isHeard = (): boolean => hasWon && !this.#isOver;
    return {
      opened: () => {
        const link = this.#trying.get(way);
        if (!link) return;
        hasWon = true;
        this.link = link;
        this.#trying.delete(way);
        this.#stopDialling();
        this.#listener.opened();
      },
      message: (bytes) => isHeard() && this.#listener.message(bytes),
      datagram: (bytes) => isHeard() && this.#listener.datagram(bytes),
      closed: (code, text) => {
        // A refusal may come with the answer that would have opened the link.
        if (!isHeard() && !this.#trying.delete(way)) return;
        this.abandon();
        this.#listener.closed(code, text);
      },
      failed: (text) => {
        if (isHeard()) {
          this.abandon();
          this.link?.close(0, text);
          this.#listener.failed(text);
        } else if (this.#trying.delete(way)) {
          this.#failures.push(`${way.name}: ${text.replace(/\.$/, "")} (${way.hint})`);
          this.#tryNext();
        }
      },
    };
  }
}
