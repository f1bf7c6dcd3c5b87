// The world as a page reads it, and as a simulation writes it.

import { fromBinary } from "@bufbuild/protobuf";
import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { check } from "./errors.js";
import type { Event, Facts, Reply, WorldRequestSchema } from "./generated/bridge_pb.js";
import type { Call } from "./module.js";
import { POSE_SIZE, blueprintOf, encode, floatsOf, numbersOf, poseOf } from "./values.js";
import type { Blueprint, Entity, Player, Pose, PoseInit, Role, Vec3 } from "./values.js";

type WorldCall = NonNullable<MessageInitShape<typeof WorldRequestSchema>["call"]>;

export interface EntityInfo {
  owner: Player;
  role: Role;
  parent: Entity | undefined;
  /** The UUID of the prefab that it was made from. */
  prefab: string | undefined;
  hasPose: boolean;
  /** The full names of its components' types. */
  components: string[];
}

/**
 * What this client has of the server's world. A read of an entity that is not there gives `undefined`. A write throws
 * unless the entity is simulated here.
 */
export class World {
  readonly #call: (call: Call) => Reply;
  readonly #memory: () => ArrayBuffer;
  readonly #entities: Entity[] = [];
  /** The page's copy of that, which cannot be sorted out of step with the poses. */
  #frozen: readonly Entity[] | undefined;
  #poses = new Float32Array(0);
  #posesAddress = 0;
  #knownFacts: Facts | undefined;

  /** @internal */
  constructor(call: (call: Call) => Reply, memory: () => ArrayBuffer) {
    this.#call = call;
    this.#memory = memory;
  }

  /** Every entity, as of the last update. It is another array after a spawn or a despawn. */
  get entities(): readonly Entity[] {
    this.#frozen ??= Object.freeze([...this.#entities]);
    return this.#frozen;
  }

  /**
   * Where to draw each of `entities`, as `POSE_SIZE` numbers: x, y, z, and then the rotation's x, y, z, w.
   *
   * It is a view of the module's memory, which any call may move. Read this property again after each.
   */
  get poses(): Float32Array {
    const length = this.#entities.length * POSE_SIZE;
    const view = this.#poses;
    if (view.buffer !== this.#memory() || view.byteOffset !== this.#posesAddress || view.length !== length) {
      this.#poses = new Float32Array(this.#memory(), this.#posesAddress, length);
    }
    return this.#poses;
  }

  /** The world's name on its server. */
  get name(): string { return this.#facts.name; }
  /** The names of the main level and then of the additive ones. */
  get levels(): readonly string[] { return this.#facts.levels; }
  /** The frame that is being simulated, or else the last one that was. */
  get frame(): number { return this.#facts.frame; }
  /** The seconds in a frame. */
  get dt(): number { return this.#facts.dt; }
  /** The seconds since the world opened, the same on every peer. It is for timers; a step counts frames. */
  get clock(): number { return this.#facts.clock; }
  /** Whether this frame is being run again after a correction. */
  get isReplay(): boolean { return this.#facts.isReplay; }
  /** Whether the client plays on its own, with no server. */
  get isAuthority(): boolean { return this.#facts.isAuthority; }
  /** The local player. */
  get player(): Player | undefined { return this.#facts.player; }
  /** The entity that the input controls. */
  get body(): Entity | undefined { return this.#facts.body; }
  /** The body of the player whom this one is spectating. */
  get spectated(): Entity | undefined { return this.#facts.spectated; }

  info(entity: Entity): EntityInfo | undefined {
    const { info } = this.#ask({ case: "info", value: {} }, entity);
    if (!info) return undefined;
    const { owner, role, parent, prefab, hasPose, components } = info;
    return { owner, role: role as Role, parent, prefab, hasPose, components };
  }

  /** Where the simulation has it. */
  pose(entity: Entity): Pose | undefined {
    return poseOf(this.#ask({ case: "pose", value: {} }, entity).pose);
  }

  /** Its pose in its parent's space. */
  localPose(entity: Entity): Pose | undefined {
    return poseOf(this.#ask({ case: "localPose", value: {} }, entity).pose);
  }

  /** Where to draw it. For many entities, `poses` is far cheaper. */
  drawnPose(entity: Entity): Pose | undefined {
    return poseOf(this.#ask({ case: "drawnPose", value: {} }, entity).pose);
  }

  has(entity: Entity, type: DescMessage): boolean {
    return this.#ask({ case: "get", value: type.typeName }, entity).values.length > 0;
  }

  get<T extends DescMessage>(entity: Entity, type: T): MessageShape<T> | undefined {
    return pairsOf(type, this.#ask({ case: "get", value: type.typeName }, entity))[0]?.[1];
  }

  /** A component with its interpolated fields as they are to be drawn now. */
  drawn<T extends DescMessage>(entity: Entity, type: T): MessageShape<T> | undefined {
    return pairsOf(type, this.#ask({ case: "drawn", value: type.typeName }, entity))[0]?.[1];
  }

  /** Each entity that has a component, with its value. */
  with<T extends DescMessage>(type: T): [Entity, MessageShape<T>][] {
    return pairsOf(type, this.#ask({ case: "with", value: type.typeName }));
  }

  /** Those of them that this client's simulation moves. */
  simulatedWith<T extends DescMessage>(type: T): [Entity, MessageShape<T>][] {
    return pairsOf(type, this.#ask({ case: "simulated", value: type.typeName }));
  }

  /** In a step: each simulated body, with its player's input for this frame. */
  inputs<T extends DescMessage>(type: T): { player: Player; body: Entity; input: MessageShape<T> }[] {
    const reply = this.#ask({ case: "inputs", value: type.typeName });
    return pairsOf(type, reply).map(([body, input], at) => ({ player: reply.players[at] ?? 0, body, input }));
  }

  within(centre: Vec3, radius: number): Entity[] {
    return this.#ask({ case: "within", value: { centre: numbersOf(centre), radius } }).entities;
  }

  children(parent: Entity): Entity[] {
    return this.#ask({ case: "children", value: {} }, parent).entities;
  }

  /** The entity that a loaded level has placed under that name. */
  find(name: string): Entity | undefined {
    return this.#ask({ case: "find", value: name }).entities[0];
  }

  set<T extends DescMessage>(entity: Entity, type: T, value: MessageInitShape<T>): void {
    this.#ask({ case: "set", value: encode(type, value) }, entity);
  }

  remove(entity: Entity, type: DescMessage): void {
    this.#ask({ case: "remove", value: type.typeName }, entity);
  }

  setPose(entity: Entity, pose: PoseInit): void {
    this.#ask({ case: "setPose", value: { values: floatsOf(pose) } }, entity);
  }

  setLocalPose(entity: Entity, pose: PoseInit): void {
    this.#ask({ case: "setLocalPose", value: { values: floatsOf(pose) } }, entity);
  }

  /** Sets a pose to which it is drawn jumping. */
  teleport(entity: Entity, pose: PoseInit): void {
    this.#ask({ case: "teleport", value: { values: floatsOf(pose) } }, entity);
  }

  translate(entity: Entity, offset: Vec3): void {
    this.#ask({ case: "translate", value: { values: numbersOf(offset) } }, entity);
  }

  /** With a server, the blueprint must be `predictedBy` the local player. */
  spawn(blueprint: Blueprint): Entity {
    return this.#ask({ case: "spawn", value: blueprintOf(blueprint) }).entities[0] ?? 0n;
  }

  despawn(entity: Entity): void {
    this.#ask({ case: "despawn", value: {} }, entity);
  }

  /** Without `local`, the child stays where it is. */
  attach(child: Entity, parent: Entity, local?: PoseInit): void {
    this.#ask({ case: "attach", value: { parent, local: local && floatsOf(local) } }, child);
  }

  detach(child: Entity): void {
    this.#ask({ case: "detach", value: {} }, child);
  }

  /** Raises an event for this page alone, such as a sound; see `Client.onEffect`. */
  raise<T extends DescMessage>(type: T, value: MessageInitShape<T>): void {
    this.#ask({ case: "raise", value: encode(type, value) });
  }

  /** Repeats on `entities` what an update has done to the module's rows. @internal */
  follow(events: readonly Event[], posesAddress: number): void {
    for (const { what, entity = 0n } of events) {
      if (what.case === "spawned" || what.case === "despawned") this.#frozen = undefined;
      if (what.case === "spawned") {
        this.#entities.push(entity);
      } else if (what.case === "despawned") {
        const last = this.#entities.pop() ?? 0n;
        if (what.value < this.#entities.length) this.#entities[what.value] = last;
      }
    }
    this.#posesAddress = posesAddress;
  }

  /** @internal */
  forgetFacts(): void {
    this.#knownFacts = undefined;
  }

  get #facts(): Facts {
    this.#knownFacts ??= this.#ask({ case: "facts", value: {} }).facts as Facts;
    return this.#knownFacts;
  }

  #ask(call: WorldCall, entity = 0n): Reply {
    check(typeof entity === "bigint", "an entity is a bigint");
    return this.#call({ case: "world", value: { entity, call } });
  }
}

function pairsOf<T extends DescMessage>(type: T, { entities, values }: Reply): [Entity, MessageShape<T>][] {
  return values.map((bytes, at) => [entities[at] ?? 0n, fromBinary(type, bytes)]);
}
