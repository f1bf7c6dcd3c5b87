// What the two carriers have in common.

export type Carrier = "webtransport" | "websocket";

/** Where a link's news goes. `closed` or `failed` comes last. @internal */
export interface LinkListener {
  opened(): void;
  message(bytes: Uint8Array): void;
  datagram(bytes: Uint8Array): void;
  /** The server has closed it, with Greenroom's code. */
  closed(code: number, text: string): void;
  failed(text: string): void;
}

/** One connection to a server. @internal */
export interface Link {
  readonly carrier: Carrier;
  sendMessage(lane: number, bytes: Uint8Array): void;
  /** It is dropped if it cannot leave soon. */
  sendDatagram(bytes: Uint8Array): void;
  /** Resolves when the server has the messages so far, or never will. */
  finish(): Promise<unknown>;
  close(code: number, text: string): void;
}

const HEADER = 4;
/** The core refuses anything longer. */
const MAX_MESSAGE = 64 << 20;

/** A message as it lies on a lane: after its length, which is big-endian. @internal */
export function frame(message: Uint8Array): Uint8Array<ArrayBuffer> {
  const framed = new Uint8Array(HEADER + message.length);
  new DataView(framed.buffer).setUint32(0, message.length);
  framed.set(message, HEADER);
  return framed;
}

/** Gathers the bytes of one lane into messages. @internal */
export class LaneReader {
  /** The header, and then the message, that is being filled. */
  #buffer = new Uint8Array(HEADER);
  #filled = 0;
  #isHeader = true;

  /** Throws if a message is too long. */
  *read(bytes: Uint8Array): Generator<Uint8Array> {
    for (;;) {
      const part = bytes.subarray(0, this.#buffer.length - this.#filled);
      this.#buffer.set(part, this.#filled);
      this.#filled += part.length;
      bytes = bytes.subarray(part.length);
      if (this.#filled < this.#buffer.length) return;

      const whole = this.#buffer;
      const length = this.#isHeader ? new DataView(whole.buffer).getUint32(0) : HEADER;
      if (length > MAX_MESSAGE) throw new Error(`the server sent a message of ${length} bytes`);
      this.#buffer = new Uint8Array(length);
      this.#filled = 0;
      this.#isHeader = !this.#isHeader;
      if (this.#isHeader) yield whole;
    }
  }
}

/** As much of a text as fits that many bytes of UTF-8. @internal */
export function clip(text: string, bytes: number): string {
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(bytes)).read);
}
