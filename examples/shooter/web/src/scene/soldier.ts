// A soldier's figure, which turns, walks, crouches, sits and falls as its components say.

import type { Entity, Player, Vec3, World } from "greenroom";
import { Group, MathUtils, Mesh, MeshBasicMaterial, Vector3 } from "three";
import { CarSchema, HealthSchema, StanceSchema } from "../generated/game_pb.js";
import { teamColour } from "../players.js";
import type { View } from "./cast.js";
import type { Effects } from "./effects.js";
import { DECK_HEIGHT, GUN, LEG, SHOT_HEIGHT, SIGHT, marker, torso } from "./models.js";
import { PALETTE } from "./palette.js";
import { PAINTED, solid } from "./shapes.js";

const { damp } = MathUtils;
const UNLIT = new MeshBasicMaterial({ vertexColors: true });
/** The height of the hips of one who stands. */
const HIPS = 0.8;

export class Soldier implements View {
  readonly root = new Group();
  readonly owner: Player;
  hp: number;
  isSeated = false;

  readonly #world: World;
  readonly #entity: Entity;
  readonly #effects: Effects;
  /** Its own, so that it can flash. */
  readonly #material = PAINTED.clone();
  readonly #figure = new Group();
  readonly #torso: Mesh;
  readonly #legs = [solid(LEG, this.#material), solid(LEG, this.#material)];
  readonly #marker: Mesh;
  /** Where it last stood, in the space of what it stands on. */
  readonly #footing = new Vector3();
  #stride = 0;
  // Each of these eases between 0 and 1.
  #pace = 0;
  #crouch = 0;
  #fall = 0;
  #flash = 0;
  #recoil = 0;

  constructor(world: World, entity: Entity, owner: Player, effects: Effects) {
    this.#world = world;
    this.#entity = entity;
    this.#effects = effects;
    this.owner = owner;
    this.hp = world.get(entity, HealthSchema)?.hp ?? 0;
    this.#torso = solid(torso(teamColour(owner)), this.#material);
    this.#marker = new Mesh(marker(owner === world.player ? PALETTE.chalk : teamColour(owner)), UNLIT);
    if (owner === world.player) this.#marker.add(new Mesh(SIGHT, UNLIT));
    this.#figure.add(this.#torso, ...this.#legs);
    this.root.add(this.#figure, this.#marker);
  }

  /** Puts a gun at a place in the body's space. */
  hold([x, y, z]: Vec3): void {
    const gun = solid(GUN);
    gun.position.set(x, y - HIPS, z);
    this.#torso.add(gun);
  }

  showShot(yaw: number): void {
    if (this.hp === 0) return;
    this.#recoil = 1;
    this.#effects.tracer(this.#torso.localToWorld(new Vector3(0.3, 0.6, 1.4)), yaw);
  }

  /** Call it when its `Health` has changed. */
  showHealth(): void {
    const hp = this.#world.get(this.#entity, HealthSchema)?.hp ?? 0;
    if (hp < this.hp) {
      const chest = this.root.position.clone().setY(SHOT_HEIGHT);
      this.#flash = 1;
      this.#effects.chips(chest, teamColour(this.owner), hp === 0 ? 28 : 10);
      if (hp === 0) this.#effects.wave(chest, teamColour(this.owner));
    }
    // One who is back stands at once, and does not get up from the ground.
    if (this.hp === 0) this.#fall = 0;
    this.hp = hp;
  }

  draw(seconds: number): void {
    // `drawn` turns another player's aim smoothly between the server's frames.
    const stance = this.#world.drawn(this.#entity, StanceSchema);
    const parent = this.#world.info(this.#entity)?.parent;
    this.isSeated = parent !== undefined && this.#world.get(parent, CarSchema) !== undefined;
    this.root.rotation.set(0, stance?.yaw ?? 0, 0);
    if (parent !== undefined && !this.isSeated) this.root.position.y += DECK_HEIGHT;

    this.#crouch = damp(this.#crouch, stance?.isCrouching ? 1 : 0, 16, seconds);
    this.#fall = damp(this.#fall, this.hp === 0 ? 1 : 0, 10, seconds);
    this.#flash = damp(this.#flash, 0, 9, seconds);
    this.#recoil = damp(this.#recoil, 0, 14, seconds);
    this.#walk(parent, seconds);
    this.#pose();
  }

  /** Legs go by the way made over what is underfoot, so they rest on the moving platform. */
  #walk(parent: Entity | undefined, seconds: number): void {
    const place = this.root.position.clone();
    const carrier = parent === undefined ? undefined : this.#world.drawnPose(parent);
    if (carrier) place.sub(new Vector3(...carrier.position));
    const metres = this.isSeated ? 0 : place.distanceTo(this.#footing);
    this.#footing.copy(place);
    this.#stride += 2.6 * metres;
    this.#pace = damp(this.#pace, metres > 0.5 * seconds ? 1 : 0, 12, seconds);
  }

  #pose(): void {
    const swing = Math.sin(this.#stride) * this.#pace;
    const hips = this.isSeated ? 0.25 : HIPS - 0.4 * this.#crouch + 0.06 * Math.abs(swing);
    this.#torso.position.y = hips;
    this.#torso.rotation.x = 0.3 * this.#crouch - 0.2 * this.#recoil;
    for (const [index, leg] of this.#legs.entries()) {
      const side = 2 * index - 1;
      leg.position.set(0.2 * side, hips, 0);
      leg.rotation.x = side * (this.#crouch + (0.7 - 0.45 * this.#crouch) * swing);
      leg.visible = !this.isSeated;
    }
    this.#figure.rotation.x = -1.5 * this.#fall;
    this.#figure.position.y = 0.3 * this.#fall;
    this.#material.emissive.setScalar(this.#flash);
    this.#marker.visible = this.hp > 0 && !this.isSeated;
  }
}
