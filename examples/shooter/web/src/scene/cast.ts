// Keeps a view for each entity that can be seen, and moves them all to where the client says to draw them.

import type { DescMessage } from "@bufbuild/protobuf";
import { POSE_SIZE } from "greenroom";
import type { Client, Entity, World } from "greenroom";
import type { Object3D, Scene } from "three";
import { CarSchema, GunSchema, HealthSchema, PlatformSchema, RocketSchema } from "../generated/game_pb.js";
import { teamColour } from "../players.js";
import type { Effects } from "./effects.js";
import { carView, platformView, rocketView } from "./props.js";
import { Soldier } from "./soldier.js";

/** How an entity looks. */
export interface View {
  /** It has the entity's pose when `draw` is called. */
  readonly root: Object3D;
  draw?(seconds: number): void;
  /** The entity is gone. */
  end?(): void;
}

export class Cast {
  readonly soldiers = new Map<Entity, Soldier>();
  readonly #views = new Map<Entity, View>();
  /** Guns that are in nobody's hand yet. One may spawn before its soldier. */
  readonly #looseGuns = new Set<Entity>();
  readonly #world: World;
  readonly #scene: Scene;
  readonly #effects: Effects;

  constructor(client: Client, scene: Scene, effects: Effects) {
    this.#world = client.world;
    this.#scene = scene;
    this.#effects = effects;
    client.on("spawned", (entity) => this.#add(entity));
    client.on("despawned", (entity) => this.#remove(entity));
    client.onChange(HealthSchema, (entity) => this.soldiers.get(entity)?.showHealth());
  }

  get me(): Soldier | undefined {
    return this.#soldier(this.#world.body);
  }

  /** The player's own soldier, or while that is dead, its killer. */
  get watched(): Soldier | undefined {
    return this.#soldier(this.#world.spectated) ?? this.me;
  }

  draw(seconds: number): void {
    // `poses` lies in the module's memory, which any call may move. So all are read before a view makes a call.
    const { entities, poses } = this.#world;
    for (const [index, entity] of entities.entries()) {
      const root = this.#views.get(entity)?.root;
      root?.position.fromArray(poses, index * POSE_SIZE);
      root?.quaternion.fromArray(poses, index * POSE_SIZE + 3);
    }
    this.#handOutGuns();
    for (const view of this.#views.values()) view.draw?.(seconds);
  }

  #soldier(entity: Entity | undefined): Soldier | undefined {
    return entity === undefined ? undefined : this.soldiers.get(entity);
  }

  #add(entity: Entity): void {
    const { owner = 0 } = this.#world.info(entity) ?? {};
    const has = (type: DescMessage) => this.#world.has(entity, type);
    let view: View | undefined;
    if (has(HealthSchema)) view = new Soldier(this.#world, entity, owner, this.#effects);
    else if (has(RocketSchema)) view = rocketView(this.#world, entity, teamColour(owner), this.#effects);
    else if (has(CarSchema)) view = carView(this.#effects);
    else if (has(PlatformSchema)) view = platformView();
    else if (has(GunSchema)) this.#looseGuns.add(entity);
    if (!view) return;
    if (view instanceof Soldier) this.soldiers.set(entity, view);
    this.#views.set(entity, view);
    this.#scene.add(view.root);
  }

  #remove(entity: Entity): void {
    const view = this.#views.get(entity);
    view?.end?.();
    view?.root.removeFromParent();
    this.#views.delete(entity);
    this.soldiers.delete(entity);
    this.#looseGuns.delete(entity);
  }

  /** A body's pose does not turn with its aim, so nor does its gun's. The figure's does, so the figure holds it. */
  #handOutGuns(): void {
    for (const gun of this.#looseGuns) {
      const holder = this.#soldier(this.#world.info(gun)?.parent);
      const hand = this.#world.localPose(gun);
      if (!holder || !hand) continue;
      holder.hold(hand.position);
      this.#looseGuns.delete(gun);
    }
  }
}
