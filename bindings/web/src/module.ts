// One instance of the WebAssembly module, and the calls across its boundary.

import { fromBinary } from "@bufbuild/protobuf";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { GreenroomError, errorOf, textOf } from "./errors.js";
import { ReplySchema, RequestSchema, SetupSchema } from "./generated/bridge_pb.js";
import type { Reply, Setup } from "./generated/bridge_pb.js";
import { encode } from "./values.js";

/** The module has the same number. */
const ABI = 1;

export type Call = NonNullable<MessageInitShape<typeof RequestSchema>["call"]>;

/** What the module asks of the page during an update. None may throw. */
export interface Hooks {
  step(): void;
  level(isLoaded: boolean, name: string): void;
  save(): number;
  restore(snapshot: number): void;
  forget(snapshot: number): void;
}

interface Exports {
  memory: WebAssembly.Memory;
  greenroom_abi?(): number;
  greenroom_buffer(length: number): number;
  greenroom_start?(): number;
  greenroom_call(): number;
}

const compiled = new Map<string, Promise<WebAssembly.Module>>();

async function download(url: string): Promise<WebAssembly.Module> {
  try {
    const response = await fetch(url);
    if (!response.ok) throw new Error(`the status is ${response.status}`);
    // Not as a stream, which fails on a server that gives the file a wrong type.
    return await WebAssembly.compile(await response.arrayBuffer());
  } catch (error) {
    compiled.delete(url);
    throw new GreenroomError("Invalid", `the module ${url} cannot be loaded: ${textOf(error)}`);
  }
}

export function compile(source?: string | URL | WebAssembly.Module): Promise<WebAssembly.Module> {
  if (source instanceof WebAssembly.Module) return Promise.resolve(source);
  const url = String(source ?? new URL("./greenroom.wasm", import.meta.url));
  const module = compiled.get(url) ?? download(url);
  compiled.set(url, module);
  return module;
}

export class Module {
  #exports!: Exports;
  /** After a panic the module's state is broken, so every later call fails with this. */
  crash: GreenroomError | undefined;

  async start(module: WebAssembly.Module, setup: Setup, hooks: Hooks): Promise<void> {
    const text = (address: number, length: number): string => new TextDecoder().decode(this.#bytes(address, length));
    const greenroom = {
      greenroom_step: hooks.step,
      greenroom_level: (isLoaded: number, at: number, length: number) => hooks.level(isLoaded !== 0, text(at, length)),
      greenroom_save: hooks.save,
      greenroom_restore: hooks.restore,
      greenroom_forget: hooks.forget,
      greenroom_warn: (at: number, length: number) => console.warn(text(at, length)),
      greenroom_panic: (at: number, length: number) => {
        this.crash = new GreenroomError("Panic", text(at, length));
      },
    };
    const instance = await WebAssembly.instantiate(module, { greenroom });
    this.#exports = instance.exports as unknown as Exports;
    const { greenroom_abi, greenroom_start } = this.#exports;
    if (greenroom_abi?.() !== ABI || !greenroom_start) {
      throw new GreenroomError("Version", "the module was not built by `export_game!` of this package's release");
    }
    const { failure } = this.#exchange(encode(SetupSchema, setup).bytes, greenroom_start);
    if (failure) throw errorOf(failure);
  }

  /** A reply with a `failure` is returned too, as it may have other news. */
  call(call: Call): Reply {
    const request = encode(RequestSchema, { now: performance.now(), call });
    return this.#exchange(request.bytes, this.#exports.greenroom_call);
  }

  /** The module's memory. It is another object after it has grown. */
  get memory(): ArrayBuffer {
    return this.#exports.memory.buffer;
  }

  #exchange(request: Uint8Array, run: () => number): Reply {
    if (this.crash) throw this.crash;
    try {
      this.#bytes(this.#exports.greenroom_buffer(request.length), request.length).set(request);
      const answer = run() >>> 0;
      const [address = 0, length = 0] = new Uint32Array(this.memory, answer, 2);
      // A copy, as the reply's fields would go on pointing into the module's buffer.
      return fromBinary(ReplySchema, this.#bytes(address, length).slice());
    } catch (error) {
      this.crash ??= new GreenroomError("Panic", `the module has stopped: ${textOf(error)}`);
      throw this.crash;
    }
  }

  #bytes(address: number, length: number): Uint8Array {
    // WebAssembly hands over an address as a signed number.
    return new Uint8Array(this.memory, address >>> 0, length);
  }
}
