// A link over WebTransport: a one-way stream for each lane, and real datagrams.

import { textOf } from "./errors.js";
import { Deferred } from "./events.js";
import { LaneReader, clip, frame } from "./link.js";
import type { Link, LinkListener } from "./link.js";

type Writer = WritableStreamDefaultWriter<Uint8Array>;

/** The parts of the standard that only some browsers have. */
type Datagrams = WebTransportDatagramDuplexStream & { createWritable?(): WritableStream };

/** The datagrams that may wait for the page. By default Chromium keeps one. */
const MAX_UNREAD = 512;
const MAX_UNSENT = 64;
/** A datagram that has waited this many milliseconds to be sent is dropped. */
const STALE = 100;
const MAX_REASON = 1024;

/** A write fails only as the session ends, and `closed` tells of that. */
function ignore(): void {}

export class WebTransportLink implements Link {
  readonly carrier = "webtransport";
  readonly #transport: WebTransport;
  readonly #listener: LinkListener;
  readonly #lanes = new Map<number, Promise<Writer>>();
  #datagrams: Writer | undefined;
  /** How many lanes the server has read to their end. It answers each with a stream of one byte. */
  #lanesRead = 0;
  readonly #finished = new Deferred<void>();

  constructor(url: string, pins: readonly Uint8Array[], listener: LinkListener) {
    if (typeof WebTransport === "undefined") {
      throw new Error(isSecureContext ? "this browser has none" : "it needs a page from https:// or localhost");
    }
    const serverCertificateHashes = pins.map((pin) => ({ algorithm: "sha-256", value: pin.slice() }));
    this.#listener = listener;
    this.#transport = new WebTransport(url, pins.length > 0 ? { serverCertificateHashes } : {});
    this.#transport.ready.then(() => this.#open()).catch(ignore);
    this.#transport.closed.then(
      ({ closeCode = 0, reason = "" }) => listener.closed(closeCode, reason),
      (error: unknown) => listener.failed(textOf(error)),
    );
  }

  sendMessage(lane: number, bytes: Uint8Array): void {
    let writer = this.#lanes.get(lane);
    if (!writer) {
      const stream = this.#transport.createUnidirectionalStream({ sendOrder: lane === 0 ? 1 : 0 });
      writer = stream.then((opened) => opened.getWriter());
      this.#lanes.set(lane, writer);
    }
    writer.then((opened) => opened.write(frame(bytes))).catch(ignore);
  }

  sendDatagram(bytes: Uint8Array): void {
    this.#datagrams?.write(bytes).catch(ignore);
  }

  /** Firefox takes a stream for closed before it has arrived, and a close then loses it. So the server says. */
  finish(): Promise<unknown> {
    for (const writer of this.#lanes.values()) writer.then((opened) => opened.close()).catch(ignore);
    if (this.#lanes.size === 0) this.#finished.resolve();
    return Promise.race([this.#finished.promise, this.#transport.closed.catch(ignore)]);
  }

  close(code: number, text: string): void {
    this.#transport.close({ closeCode: code, reason: clip(text, MAX_REASON) });
  }

  #open(): void {
    const datagrams: Datagrams = this.#transport.datagrams;
    // Each limit has an older and a newer name.
    Object.assign(datagrams, {
      incomingHighWaterMark: MAX_UNREAD,
      incomingMaxBufferedDatagrams: MAX_UNREAD,
      outgoingHighWaterMark: MAX_UNSENT,
      outgoingMaxBufferedDatagrams: MAX_UNSENT,
      outgoingMaxAge: STALE,
    });
    this.#datagrams = (datagrams.createWritable?.() ?? datagrams.writable).getWriter();
    this.#listener.opened();
    void readAll(datagrams.readable, (bytes: Uint8Array) => this.#listener.datagram(bytes));
    void readAll(this.#transport.incomingUnidirectionalStreams, (lane: ReadableStream) => this.#readLane(lane));
  }

  async #readLane(lane: ReadableStream<Uint8Array>): Promise<void> {
    const reader = new LaneReader();
    let length = 0;
    await readAll(lane, (bytes) => {
      length += bytes.length;
      try {
        for (const message of reader.read(bytes)) this.#listener.message(message);
      } catch (error) {
        this.#listener.failed(textOf(error));
      }
    });
    if (length === 1 && ++this.#lanesRead === this.#lanes.size) this.#finished.resolve();
  }
}

/** Not with `for await`, which Safari lacks for streams. */
async function readAll<T>(stream: ReadableStream<T>, take: (value: T) => void): Promise<void> {
  const reader = stream.getReader();
  for (;;) {
    const next = await reader.read().catch(ignore);
    if (!next || next.done) return;
    take(next.value);
  }
}
