// Fire, smoke, dust and tracers. They are only for the eye, and the game knows nothing of them.

import { BoxGeometry, Mesh, MeshBasicMaterial, MeshLambertMaterial, RingGeometry } from "three";
import type { BufferGeometry, Scene, Vector3 } from "three";
import { PALETTE } from "./palette.js";
import { Particles } from "./particles.js";

const { flame, sand, smoke, spark, stone } = PALETTE;
const TRACER = new BoxGeometry(0.09, 0.09, 60).translate(0, 0, 30);
const WAVE = new RingGeometry(0.88, 1, 32).rotateX(-Math.PI / 2);

/** A mesh that fades away, and grows by `growth` of its first size each second. */
interface Flash {
  mesh: Mesh<BufferGeometry, MeshBasicMaterial>;
  life: number;
  growth: number;
  age: number;
}

/** It shines in each particle's own colour, and takes just enough light to show its facets. */
function glowing(): MeshLambertMaterial {
  const material = new MeshLambertMaterial({ flatShading: true });
  material.onBeforeCompile = (shader) => {
    const glow = "totalEmissiveRadiance = 0.55 * diffuseColor.rgb;";
    shader.fragmentShader = shader.fragmentShader.replace("#include <emissivemap_fragment>", glow);
  };
  return material;
}

export class Effects {
  readonly #scene: Scene;
  readonly #glowing = new Particles(glowing());
  readonly #lit = new Particles(new MeshLambertMaterial({ flatShading: true, emissive: "#4a4038" }));
  readonly #flashes = new Set<Flash>();

  constructor(scene: Scene) {
    this.#scene = scene;
    this.#lit.mesh.castShadow = true;
    scene.add(this.#glowing.mesh, this.#lit.mesh);
  }

  exhaust(at: Vector3): void {
    this.#glowing.spray(at, { colour: flame, count: 1, size: 0.3, speed: 0.6, life: 0.08, lift: 0 });
    this.#lit.spray(at, { colour: smoke, count: 1, size: 0.3, speed: 0.7, life: 0.8, lift: 1.2 });
  }

  dust(at: Vector3): void {
    this.#lit.spray(at, { colour: sand, count: 1, size: 0.36, speed: 1.5, life: 0.7, lift: 2 });
  }

  burst(at: Vector3): void {
    this.#glowing.spray(at, { colour: spark, count: 5, size: 0.85, speed: 3.5, life: 0.35, lift: 2 });
    this.#glowing.spray(at, { colour: flame, count: 10, size: 0.7, speed: 6, life: 0.5, lift: 4 });
    this.#glowing.spray(at, { colour: spark, count: 14, size: 0.12, speed: 17, life: 0.7, lift: -12 });
    this.#lit.spray(at, { colour: stone, count: 6, size: 0.45, speed: 4, life: 1, lift: 7 });
    this.wave(at, spark);
  }

  /** Chips fly from a soldier who is hit, and more from one who dies. */
  chips(at: Vector3, colour: string, count: number): void {
    this.#glowing.spray(at, { colour, count, size: 0.17, speed: 10, life: 0.7, lift: -14 });
  }

  /** A ring that runs out over the ground. */
  wave(at: Vector3, colour: string): void {
    this.#flash(WAVE, colour, 0.45, 7).position.set(at.x, 0.08, at.z);
  }

  tracer(from: Vector3, yaw: number): void {
    const mesh = this.#flash(TRACER, spark, 0.25, 0);
    mesh.position.copy(from);
    mesh.rotation.y = yaw;
    this.#glowing.spray(from, { colour: spark, count: 4, size: 0.4, speed: 3, life: 0.12, lift: 0 });
  }

  draw(seconds: number): void {
    this.#glowing.draw(seconds);
    this.#lit.draw(seconds);
    for (const flash of this.#flashes) {
      const { mesh, life, growth, age } = flash;
      mesh.material.opacity = 1 - age / life;
      mesh.scale.setScalar(1 + growth * age);
      flash.age += seconds;
      if (age < life) continue;
      // To dispose of the material would only make three.js compile its shader again for the next flash.
      mesh.removeFromParent();
      this.#flashes.delete(flash);
    }
  }

  #flash(geometry: BufferGeometry, color: string, life: number, growth: number): Mesh {
    const mesh = new Mesh(geometry, new MeshBasicMaterial({ color, transparent: true, depthWrite: false }));
    this.#flashes.add({ mesh, life, growth, age: 0 });
    this.#scene.add(mesh);
    return mesh;
  }
}
