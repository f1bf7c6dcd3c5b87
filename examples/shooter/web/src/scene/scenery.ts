// What grows on the ground. Nothing here stops a shot, so in the field nothing is higher than a boot.

import { ConeGeometry, CylinderGeometry, Group, IcosahedronGeometry, MathUtils, Mesh, OctahedronGeometry } from "three";
import type { BufferGeometry } from "three";
import { PLOT, PLOTS, beyondField, makeGround, sandiness } from "./ground.js";
import { PALETTE } from "./palette.js";
import { PAINTED, model, part, solid } from "./shapes.js";

const { amber, bark, chalk, dryGrass, grass, paint, pine, rust, stone } = PALETTE;
const { seededRandom } = MathUtils;
/** The layer of what a slow device leaves out. */
export const DETAILS = 1;

const TRUNK = part(new CylinderGeometry(0.18, 0.28, 1.8, 5, 1, true), bark, [0, 0.9, 0]);
const PINE = model(TRUNK, ...[0, 1, 2].map((tier) => {
  return part(new ConeGeometry(1.6 - 0.4 * tier, 2, 6), pine, [0, 2 + 1.05 * tier, 0]);
}));
const ROCK = part(new IcosahedronGeometry(0.9).scale(1.2, 0.75, 1), stone, [0, 0.2, 0]);
const PEBBLE = part(new OctahedronGeometry(0.17).scale(1.3, 0.6, 1), stone, [0, 0.03, 0]);

function broadleaf(colour: string): BufferGeometry {
  const crown = part(new IcosahedronGeometry(1.5), colour, [0, 2.8, 0]);
  return model(TRUNK, crown, part(new IcosahedronGeometry(0.95), colour, [0.95, 2.1, 0.4]));
}

function tuft(colour: string): BufferGeometry {
  return model(...[0, 1, 2].map((blade) => {
    const shape = new ConeGeometry(0.09, 0.4, 3, 1, true).translate(0, 0.18, 0).rotateZ(0.45).rotateY(2.1 * blade);
    return part(shape, colour);
  }));
}

function flowers(colour: string): BufferGeometry {
  const bloom = (x: number, z: number) => part(new OctahedronGeometry(0.08), colour, [x, 0.14, z]);
  return model(bloom(0, 0), bloom(0.35, 0.15), bloom(0.1, -0.4));
}

const WOOD = [PINE, PINE, PINE, PINE, broadleaf(amber), broadleaf(amber), broadleaf(rust), ROCK];
const MEADOW = [tuft(grass), tuft(dryGrass), tuft(dryGrass), tuft(dryGrass), flowers(chalk), flowers(paint)];

/** Tries some places in a plot. `choose` gives the kinds that may grow at one. */
function sow(left: number, near: number, tries: number, choose: (x: number, z: number) => BufferGeometry[]) {
  const plants = [];
  for (let count = 0; count < tries; count++) {
    const [x, z] = [left + PLOT * seededRandom(), near + PLOT * seededRandom()];
    const kinds = choose(x, z);
    const kind = kinds[Math.floor(seededRandom() * kinds.length)];
    const size = 0.75 + 0.6 * seededRandom();
    if (kind) plants.push(kind.clone().scale(size, size, size).rotateY(7 * seededRandom()).translate(x, 0, z));
  }
  return plants;
}

function trees(x: number, z: number): BufferGeometry[] {
  return beyondField(x, z) > 2 && beyondField(x, z) < 24 && sandiness(x, z) === 0 ? WOOD : [];
}

function undergrowth(x: number, z: number): BufferGeometry[] {
  if (beyondField(x, z) > 3) return [];
  return sandiness(x, z) > 0.3 ? [PEBBLE] : MEADOW;
}

export function makeScenery(): Group {
  // With one seed, every player sees the same meadow.
  seededRandom(7);
  const group = new Group().add(makeGround());
  for (const [x, z] of PLOTS) {
    const [tall, low] = [sow(x, z, 22, trees), sow(x, z, 75, undergrowth)];
    if (tall.length > 0) group.add(solid(model(...tall)));
    if (low.length === 0) continue;
    const details = new Mesh(model(...low), PAINTED);
    details.layers.set(DETAILS);
    group.add(details);
  }
  return group;
}
