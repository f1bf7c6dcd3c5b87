// What a client is made from.

import { create, toBinary } from "@bufbuild/protobuf";
import type { DescFile } from "@bufbuild/protobuf";
import { base64Decode } from "@bufbuild/protobuf/wire";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { check } from "./errors.js";
import type { LevelInfo } from "./events.js";
import { SetupSchema } from "./generated/bridge_pb.js";
import type { Setup } from "./generated/bridge_pb.js";
import type { Carrier } from "./link.js";
import { blueprintOf, floatsOf } from "./values.js";
import type { Blueprint, PoseInit } from "./values.js";
import type { World } from "./world.js";

/** What a page shares with its server. A server refuses a client that differs in any of it, and says where. */
export interface Game {
  name: string;
  version: string;
  /** The generated `file_…` of each `.proto` file. Their imports come along. */
  files?: readonly DescFile[];
  /** By UUID. */
  prefabs?: Readonly<Record<string, Blueprint>>;
  /** The UUID of each player class's prefab. The default class is "". */
  classes?: Readonly<Record<string, string>>;
  /** The text of each level file. An empty level that the server has made by its name need not be here. */
  levels?: readonly string[];
}

/**
 * The game's rules of motion, by which the client predicts. They must give what the server's do.
 *
 * Frames are replayed after a correction, so `step` may depend only on the world and on what `save` keeps. What a
 * hook throws is thrown by `update`, once that has finished.
 */
export interface Simulation<Snapshot = unknown> {
  step(world: World): void;
  /** Keeps state that is not in entities, after each predicted frame. */
  save?(): Snapshot;
  restore?(snapshot: Snapshot): void;
  levelLoaded?(world: World, level: string): void;
  levelUnloaded?(world: World, level: string): void;
}

type Section = Readonly<Record<string, number | boolean>>;

export interface ClientOptions {
  /** The game, unless `module` has it built in or the client is `hubsOnly`. */
  game?: Game;
  /** A module that the game has built with its Rust `Simulation`. Default: the package's own. */
  module?: string | URL | WebAssembly.Module;
  /** It runs after the module's own, if that has one. With neither, the player's body needs a round trip to move. */
  simulation?: Simulation;
  /** Keys of a settings file. Here `client.reconnect_for` is 30 by default. */
  settings?: { client?: Section; limits?: Section; hub?: Section };
  /** For the server's admission, such as a token. */
  credential?: string | Uint8Array;
  /** A UUID to be known by. Default: a random one. */
  clientId?: string;
  /** From `Client.resumeToken`, to be the same player after a reload. */
  resumeToken?: string | null;
  /** The class of the body that is asked for in each level. */
  playerClass?: string;
  /** Where that body is wanted. */
  wantedPose?: PoseInit;
  /** Asks for no body until `requestBody`. */
  spectator?: boolean;
  /** Joins no world, and so can use the hubs of any server. */
  hubsOnly?: boolean;
  /** Uses only this carrier. Default: WebTransport, and WebSocket where that fails. */
  carrier?: Carrier;
  /** Loads a level's assets while the server waits. For a level that `isMissing`, give the text of its file. */
  loadLevel?(level: LevelInfo): Promise<string | void> | string | void;
}

/** The module has these already. */
const BUILT_IN = ["google/protobuf/descriptor.proto", "greenroom/options.proto"];
/** In seconds. It is as long as a server keeps a player by default. */
const RECONNECT_FOR = 30;

function descriptorsOf(files: readonly DescFile[]): Uint8Array {
  const all = new Set<DescFile>();
  const add = (file: DescFile): void => {
    if (all.has(file) || BUILT_IN.includes(file.proto.name)) return;
    for (const imported of file.dependencies) add(imported);
    all.add(file);
  };
  for (const file of files) add(file);
  return toBinary(FileDescriptorSetSchema, create(FileDescriptorSetSchema, { file: [...all].map((it) => it.proto) }));
}

function settingsFileOf(settings: ClientOptions["settings"]): string {
  const sections = { ...settings, client: { reconnect_for: RECONNECT_FOR, ...settings?.client } };
  const lines = ["version = 1"];
  for (const [name, section] of Object.entries(sections)) {
    for (const [key, value] of Object.entries(section ?? {})) lines.push(`${name}.${key} = ${JSON.stringify(value)}`);
  }
  return lines.join("\n");
}

/** @internal */
export function setupOf(options: ClientOptions): Setup {
  const { game, credential, wantedPose, simulation, carrier, resumeToken } = options;
  check([undefined, "webtransport", "websocket"].includes(carrier), "`carrier` is webtransport or websocket");
  check(/^[\w-]*$/.test(resumeToken ?? ""), "`resumeToken` is not one that a client has given");
  const prefabs = Object.entries(game?.prefabs ?? {}).map(([uuid, prefab]) => [uuid, blueprintOf(prefab)] as const);
  return create(SetupSchema, {
    game: game && {
      name: game.name,
      version: game.version,
      descriptors: descriptorsOf(game.files ?? []),
      prefabs: Object.fromEntries(prefabs),
      classes: { ...game.classes },
      levels: [...(game.levels ?? [])],
    },
    settings: settingsFileOf(options.settings),
    random: crypto.getRandomValues(new Uint8Array(32)),
    clientId: options.clientId,
    credential: typeof credential === "string" ? new TextEncoder().encode(credential) : credential,
    resumeToken: base64Decode(resumeToken ?? ""),
    playerClass: options.playerClass,
    wantedPose: wantedPose && floatsOf(wantedPose),
    spectator: options.spectator,
    hubsOnly: options.hubsOnly,
    manualLoading: options.loadLevel !== undefined,
    hasSimulation: simulation !== undefined,
    hasSnapshots: simulation?.save !== undefined,
  });
}
