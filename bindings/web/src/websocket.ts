// A link over WebSocket. The first byte of each frame says what it is:
//
//   0..=81  the next bytes of that lane
//   254     from the server: how many frames it has read, as four bytes
//   255     a datagram
//
// TCP would take and keep whatever it is given, so the server's receipts decide what is sent.

import { textOf } from "./errors.js";
import { LaneReader, clip, frame } from "./link.js";
import type { Link, LinkListener } from "./link.js";

const RECEIPT = 254;
const DATAGRAM = 255;
/** What is added to Greenroom's close codes. */
const CODE_BASE = 3000;
const MAX_REASON = 123;
/** The bytes of a lane in one frame. */
const CHUNK = 4 << 10;
/** The bytes of lanes that may lack a receipt. Inputs wait behind no more than this. */
const WINDOW = 32 << 10;
/** The link has stalled when a receipt is this many milliseconds late, and this many frames lack one. */
const STALL = { late: 200, frames: 8 };

export class WebSocketLink implements Link {
  readonly carrier = "websocket";
  readonly #socket: WebSocket;
  readonly #listener: LinkListener;
  readonly #readers = new Map<number, LaneReader>();
  /** The frames of each lane that wait for the window. The lanes take turns, in the order of the map. */
  readonly #waiting = new Map<number, Uint8Array<ArrayBuffer>[]>();
  /** The frames that lack a receipt, oldest first, with the bytes that they take of the window. */
  readonly #unconfirmed: { sentAt: number; bytes: number }[] = [];
  #inFlight = 0;
  /** The last receipt. */
  #confirmed = 0;
  #leastRoundTrip = Infinity;
  /** Is called when nothing waits any more. */
  #onDrained: (() => void) | undefined;

  constructor(url: string, listener: LinkListener) {
    this.#listener = listener;
    this.#socket = new WebSocket(url);
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onopen = () => listener.opened();
    this.#socket.onmessage = ({ data }) => {
      try {
        this.#receive(new Uint8Array(data));
      } catch (error) {
        listener.failed(textOf(error));
      }
    };
    this.#socket.onclose = ({ code, reason }) => {
      this.#onDrained?.();
      if (code >= CODE_BASE) listener.closed(code - CODE_BASE, reason);
      else listener.failed(`the connection failed with code ${code}`);
    };
  }

  sendMessage(lane: number, bytes: Uint8Array): void {
    const framed = frame(bytes);
    const queue = this.#waiting.get(lane) ?? [];
    for (let at = 0; at < framed.length; at += CHUNK) queue.push(withKind(lane, framed.subarray(at, at + CHUNK)));
    this.#waiting.set(lane, queue);
    this.#release();
  }

  sendDatagram(bytes: Uint8Array): void {
    const age = performance.now() - (this.#unconfirmed[0]?.sentAt ?? Infinity);
    const isStalled = age > this.#leastRoundTrip + STALL.late && this.#unconfirmed.length >= STALL.frames;
    if (!isStalled) this.#send(withKind(DATAGRAM, bytes), 0);
  }

  /** A close frame follows all that the socket has been given. */
  finish(): Promise<void> {
    return new Promise((resolve) => {
      this.#onDrained = resolve;
      this.#release();
    });
  }

  close(code: number, text: string): void {
    this.#socket.close(CODE_BASE + code, clip(text, MAX_REASON));
  }

  #receive(received: Uint8Array): void {
    const [kind = DATAGRAM] = received;
    const bytes = received.subarray(1);
    if (kind === DATAGRAM) {
      this.#listener.datagram(bytes);
    } else if (kind === RECEIPT) {
      this.#onReceipt(new DataView(received.buffer).getUint32(1));
    } else {
      const reader = this.#readers.get(kind) ?? new LaneReader();
      this.#readers.set(kind, reader);
      for (const message of reader.read(bytes)) this.#listener.message(message);
    }
  }

  #onReceipt(count: number): void {
    // The count wraps at 32 bits.
    for (const { sentAt, bytes } of this.#unconfirmed.splice(0, (count - this.#confirmed) >>> 0)) {
      this.#inFlight -= bytes;
      this.#leastRoundTrip = Math.min(this.#leastRoundTrip, performance.now() - sentAt);
    }
    this.#confirmed = count;
    this.#release();
  }

  #release(): void {
    // Lane 0 goes first, and has a frame's room beyond what the others can fill.
    while (this.#waiting.has(0) && this.#inFlight < WINDOW + CHUNK) this.#sendNext(0);
    for (const lane of this.#waiting.keys()) {
      if (this.#inFlight + CHUNK > WINDOW) break;
      this.#sendNext(lane);
    }
    if (this.#waiting.size === 0) this.#onDrained?.();
  }

  /** Sends a lane's next frame, and puts the lane last in turn. */
  #sendNext(lane: number): void {
    const queue = this.#waiting.get(lane) ?? [];
    const next = queue.shift();
    if (next) this.#send(next, next.length);
    this.#waiting.delete(lane);
    if (queue.length > 0) this.#waiting.set(lane, queue);
  }

  #send(bytes: Uint8Array<ArrayBuffer>, cost: number): void {
    if (this.#socket.readyState !== WebSocket.OPEN) return;
    this.#socket.send(bytes);
    this.#unconfirmed.push({ sentAt: performance.now(), bytes: cost });
    this.#inFlight += cost;
  }
}

function withKind(kind: number, bytes: Uint8Array): Uint8Array<ArrayBuffer> {
  const joined = new Uint8Array(1 + bytes.length);
  joined[0] = kind;
  joined.set(bytes, 1);
  return joined;
}
