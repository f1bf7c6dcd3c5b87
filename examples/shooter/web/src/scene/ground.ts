// The ground: flat, as the rules have it, in facets of grass and sand, with the field chalked on it.

import {
  BufferGeometry, Color, Float32BufferAttribute, Group, MathUtils, Mesh, PlaneGeometry, RingGeometry, Vector3,
} from "three";
import { PALETTE } from "./palette.js";
import { PAINTED, model, part } from "./shapes.js";

/** The middle of the open field, and its reach from there. The rules have no bounds, so one can walk out of it. */
export const FIELD = { x: 0, z: 35, reachX: 27, reachZ: 44 };
/** The land is made in squares of this side, so that those out of sight are not drawn. */
export const PLOT = 20;
/** The least X and Z of each. */
export const PLOTS = Array.from({ length: 64 }, (_, at) => {
  return [FIELD.x + PLOT * ((at % 8) - 4), FIELD.z + PLOT * (Math.floor(at / 8) - 4)] as const;
});
const FACET = 2.5;

const { seededRandom, smoothstep } = MathUtils;

/** How far outside the field a point is. Inside, it is negative. */
export function beyondField(x: number, z: number): number {
  return Math.max(Math.abs(x - FIELD.x) - FIELD.reachX, Math.abs(z - FIELD.z) - FIELD.reachZ);
}

/** From 0 to 1: a winding track along the field and one across it. */
export function sandiness(x: number, z: number): number {
  const along = Math.abs(x - 9 - 3 * Math.sin(z / 8));
  const across = Math.abs(z - 15 - 3 * Math.sin(x / 7 + 1));
  return 1 - smoothstep(Math.min(along, across), 1.2, 2.8);
}

function colourAt({ x, z }: Vector3): Color {
  const patches = Math.sin(x / 5 + 2 * Math.sin(z / 9)) * Math.sin(z / 6 + Math.sin(x / 4));
  return new Color(PALETTE.grass)
    .lerp(new Color(PALETTE.dryGrass), smoothstep(patches, -0.5, 1) * 0.7)
    .lerp(new Color(PALETTE.moss), smoothstep(beyondField(x, z), -4, 5) * 0.8)
    .lerp(new Color(PALETTE.sand), sandiness(x, z))
    .multiplyScalar(0.96 + 0.08 * seededRandom());
}

/** A corner of the grid, nudged by an amount that depends only on where it is, so that plots meet with no seam. */
function corner(x: number, z: number): Vector3 {
  const nudge = (seed: number) => 0.3 * FACET * Math.sin(1000 * Math.sin(seed));
  return new Vector3(x + nudge(13 * x + 7 * z), 0, z + nudge(5 * x + 11 * z));
}

/** One plot. Each triangle has corners of its own, and so can have one colour. */
function facets(left: number, near: number): BufferGeometry {
  const points: Vector3[] = [];
  const colours: number[] = [];
  function add(a: Vector3, b: Vector3, c: Vector3): void {
    const rgb = colourAt(a.clone().add(b).add(c).divideScalar(3)).toArray();
    points.push(a, b, c);
    colours.push(...rgb, ...rgb, ...rgb);
  }
  for (let x = left; x < left + PLOT; x += FACET) {
    for (let z = near; z < near + PLOT; z += FACET) {
      add(corner(x, z), corner(x, z + FACET), corner(x + FACET, z));
      add(corner(x + FACET, z), corner(x, z + FACET), corner(x + FACET, z + FACET));
    }
  }
  const geometry = new BufferGeometry().setFromPoints(points);
  geometry.computeVertexNormals();
  return geometry.setAttribute("color", new Float32BufferAttribute(colours, 3));
}

function markings(): BufferGeometry {
  const parts = [];
  const dash = (x: number, z: number, alongX: number, alongZ: number, colour: string = PALETTE.chalk) => {
    return part(new PlaneGeometry(alongX, alongZ).rotateX(-Math.PI / 2), colour, [x, 0.02, z]);
  };
  const { x, z, reachX, reachZ } = FIELD;
  for (const side of [-1, 1]) {
    for (let at = -reachZ + 1; at < reachZ; at += 3) parts.push(dash(x + side * reachX, z + at, 0.25, 1.6));
    for (let at = -reachX + 1; at < reachX; at += 3) parts.push(dash(x + at, z + side * reachZ, 1.6, 0.25));
    // The platform's rails.
    parts.push(dash(-20 + side * 1.4, 10, 0.25, 17, PALETTE.cloth));
  }
  // The places at which soldiers start.
  const pad = new Color(PALETTE.chalk).lerp(new Color(PALETTE.grass), 0.55);
  for (const column of [0, 20]) {
    for (let row = 0; row < 8; row++) {
      parts.push(part(new RingGeometry(1.6, 1.78, 6).rotateX(-Math.PI / 2), pad, [column, 0.02, 10 * row]));
    }
  }
  return model(...parts);
}

export function makeGround(): Group {
  // For one who drives away, a plain goes on from the edge of the facets.
  const plain = new RingGeometry(4 * PLOT - FACET, 5000, 24).rotateX(-Math.PI / 2);
  const plots = PLOTS.map(([x, z]) => facets(x, z));
  const group = new Group();
  for (const geometry of [...plots, markings(), part(plain, PALETTE.moss, [FIELD.x, -0.1, FIELD.z])]) {
    const mesh = new Mesh(geometry, PAINTED);
    mesh.receiveShadow = true;
    group.add(mesh);
  }
  return group;
}
