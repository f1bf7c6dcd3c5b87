// A pool of small shapes that fly, swell and shrink away. All of them are one draw call.

import { Color, IcosahedronGeometry, InstancedMesh, Object3D, Vector3 } from "three";
import type { Material } from "three";

const CAPACITY = 600;

export interface Spray {
  colour: string;
  count: number;
  /** The most that a particle has of each, in metres, metres a second, and seconds. */
  size: number;
  speed: number;
  life: number;
  /** The upward acceleration. Smoke rises, and debris falls. */
  lift: number;
}

interface Particle {
  position: Vector3;
  velocity: Vector3;
  colour: Color;
  size: number;
  life: number;
  lift: number;
  age: number;
}

export class Particles {
  readonly mesh: InstancedMesh;
  readonly #placer = new Object3D();
  #live: Particle[] = [];

  constructor(material: Material) {
    this.mesh = new InstancedMesh(new IcosahedronGeometry(1), material, CAPACITY);
    this.mesh.frustumCulled = false;
    // The shader takes colours only if there are some when it is first drawn.
    this.mesh.setColorAt(0, new Color());
  }

  spray(at: Vector3, { colour, count, size, speed, life, lift }: Spray): void {
    const vary = (most: number) => most * (0.55 + 0.45 * Math.random());
    for (let made = 0; made < count && this.#live.length < CAPACITY; made++) {
      const motion = { position: at.clone(), velocity: new Vector3().randomDirection().multiplyScalar(vary(speed)) };
      this.#live.push({ ...motion, colour: new Color(colour), size: vary(size), life: vary(life), lift, age: 0 });
    }
  }

  draw(seconds: number): void {
    this.#live = this.#live.filter(({ age, life }) => age < life);
    for (const [index, particle] of this.#live.entries()) {
      const { position, velocity, size, age, life } = particle;
      const spent = age / life;
      this.#placer.position.copy(position);
      this.#placer.rotation.set(90 * size + age, 70 * life, 0);
      this.#placer.scale.setScalar(size * Math.min(1, 0.5 + 3 * spent) * (1 - spent * spent));
      this.#placer.updateMatrix();
      this.mesh.setMatrixAt(index, this.#placer.matrix);
      this.mesh.setColorAt(index, particle.colour);

      // It moves after it is placed, so even the briefest is seen once.
      particle.age += seconds;
      velocity.multiplyScalar(Math.exp(-3 * seconds)).y += particle.lift * seconds;
      position.addScaledVector(velocity, seconds);
    }
    this.mesh.count = this.#live.length;
    this.mesh.instanceMatrix.needsUpdate = true;
    if (this.mesh.instanceColor) this.mesh.instanceColor.needsUpdate = true;
  }
}
