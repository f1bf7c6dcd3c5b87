// The plain values of the API, and their forms for the module.

import { create, toBinary } from "@bufbuild/protobuf";
import type { DescMessage, MessageInitShape } from "@bufbuild/protobuf";
import { GreenroomError, check, textOf } from "./errors.js";
import type { BlueprintSchema } from "./generated/bridge_pb.js";

/** An entity's GUID, which is the same on every peer. A field of type `greenroom.Entity` has it as `guid`. */
export type Entity = bigint;
/** A player's id. The server's is 0. */
export type Player = number;
export type Vec3 = readonly [x: number, y: number, z: number];
export type Quat = readonly [x: number, y: number, z: number, w: number];
/** A `SimulatedProxy` is interpolated, and an `AutonomousProxy` is simulated here. Standalone has the `Authority`. */
export type Role = "None" | "SimulatedProxy" | "AutonomousProxy" | "Authority";

export interface Pose {
  position: Vec3;
  rotation: Quat;
}

/** A pose to give. Without `rotation` it is turned by `yaw` radians about Y, or not at all. */
export interface PoseInit {
  position: Vec3;
  rotation?: Quat;
  yaw?: number;
}

/** The numbers for each entity in `World.poses`: a position, and then a rotation. */
export const POSE_SIZE = 7;

/** A component for a blueprint; see `component`. */
export interface Component {
  readonly type: string;
  readonly bytes: Uint8Array;
}

/** What an entity starts as. The fields are those of Rust's `Blueprint`, with the same defaults. */
export interface Blueprint {
  pose?: PoseInit;
  /** A prefab's UUID. */
  prefab?: string;
  components?: readonly Component[];
  parent?: Entity;
  /** The player who owns it, and whose client makes the same spawn. */
  predictedBy?: Player;
  replicates?: boolean;
  replicatesMovement?: boolean;
  alwaysRelevant?: boolean;
  loadOnClient?: boolean;
  ownerWrites?: boolean;
  outlastsOwner?: boolean;
  updateFrequency?: number;
  prediction?: "owner" | "everyone" | "nobody";
}

/** Whether a player is one that the server's game drives. */
export function isBot(player: Player): boolean {
  return player >= 2 ** 30;
}

/** Makes a component for a blueprint. */
export function component<T extends DescMessage>(type: T, value?: MessageInitShape<T>): Component {
  check(type?.kind === "message", "a value must follow its type, which is a generated `…Schema`");
  try {
    return { type: type.typeName, bytes: toBinary(type, create(type, value)) };
  } catch (error) {
    throw new GreenroomError("Invalid", textOf(error));
  }
}

/** Inputs, events and requests have the same form. @internal */
export const encode = component;

/** @internal */
export function floatsOf({ position, rotation, yaw = 0 }: PoseInit): number[] {
  return [...numbersOf(position), ...numbersOf(rotation ?? [0, Math.sin(yaw / 2), 0, Math.cos(yaw / 2)])];
}

/** @internal */
export function numbersOf(vector: Vec3 | Quat): number[] {
  check(vector?.length > 0, "a position or a rotation is an array of numbers");
  return [...vector];
}

/** @internal */
export function bytesOf(data: ArrayBuffer | ArrayBufferView): Uint8Array {
  if (data instanceof ArrayBuffer) return new Uint8Array(data);
  check(ArrayBuffer.isView(data), "data must be an ArrayBuffer or a typed array");
  return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
}

/** @internal */
export function poseOf(floats: readonly number[]): Pose | undefined {
  if (floats.length === 0) return undefined;
  const [x = 0, y = 0, z = 0, qx = 0, qy = 0, qz = 0, qw = 1] = floats;
  return { position: [x, y, z], rotation: [qx, qy, qz, qw] };
}

/** @internal */
export function blueprintOf(blueprint: Blueprint): MessageInitShape<typeof BlueprintSchema> {
  const { pose, components = [] } = blueprint;
  return { ...blueprint, pose: pose ? floatsOf(pose) : [], components: [...components] };
}
