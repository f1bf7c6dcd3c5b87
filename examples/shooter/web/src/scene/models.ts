// The models of the game's entities. Each faces +Z, and is measured in metres.

import { BoxGeometry, CircleGeometry, ConeGeometry, CylinderGeometry, RingGeometry, SphereGeometry } from "three";
import { PALETTE } from "./palette.js";
import { box, model, part, perColour } from "./shapes.js";

const { bark, chalk, cloth, mint, paint, skin, spark, steel, stone } = PALETTE;
const QUARTER = Math.PI / 2;
const SIDES = [-1, 1];

/** The height at which shots are drawn. The rules have them on the ground, with everything else. */
export const SHOT_HEIGHT = 1.3;
/** The height of the platform's deck, which likewise is only drawn. */
export const DECK_HEIGHT = 0.3;

/** From the hips up. */
export const torso = perColour((team) => model(
  box([0.8, 0.66, 0.5], team, [0, 0.42, 0]),
  box([0.74, 0.14, 0.48], steel, [0, 0.04, 0]),
  box([0.5, 0.34, 0.1], cloth, [0, 0.36, 0.28]),
  box([0.54, 0.5, 0.26], team, [0, 0.42, -0.37]),
  part(new CylinderGeometry(0.12, 0.12, 0.66, 6).rotateZ(QUARTER), chalk, [0, 0.74, -0.42]),
  box([0.52, 0.44, 0.5], skin, [0, 0.97, 0.02]),
  box([0.46, 0.12, 0.06], steel, [0, 1.02, 0.28]),
  part(new SphereGeometry(0.43, 8, 3, 0, 2 * Math.PI, 0, QUARTER), team, [0, 1.1, 0]),
  part(new CylinderGeometry(0.44, 0.47, 0.08, 8), chalk, [0, 1.1, 0]),
  ...SIDES.map((side) => box([0.26, 0.28, 0.36], team, [side * 0.5, 0.62, 0])),
  part(new BoxGeometry(0.18, 0.18, 0.5).rotateY(-0.4), cloth, [0.42, 0.46, 0.26]),
  part(new BoxGeometry(0.18, 0.18, 0.95).rotateY(0.85), cloth, [-0.12, 0.48, 0.44]),
));

/** From the hip down. */
export const LEG = model(box([0.29, 0.62, 0.32], cloth, [0, -0.3, 0]), box([0.31, 0.2, 0.46], steel, [0, -0.7, 0.06]));

export const GUN = model(
  box([0.16, 0.22, 0.8], steel, [0, 0, 0.1]),
  box([0.14, 0.22, 0.3], bark, [0, -0.03, -0.42]),
  box([0.1, 0.26, 0.16], steel, [0, -0.2, 0.2]),
  box([0.08, 0.08, 0.26], paint, [0, 0.15, 0.1]),
  box([0.09, 0.09, 0.5], stone, [0, 0.03, 0.72]),
);

/** A ring on the ground, with an arrow for the aim. */
export const marker = perColour((colour) => model(
  part(new RingGeometry(0.85, 0.98, 28), colour),
  part(new CircleGeometry(0.26, 3).rotateZ(-QUARTER), colour, [0, -1.22, 0]),
).rotateX(-QUARTER).translate(0, 0.06, 0));

/** Dots that show the player's own aim, also where the soldier hides the arrow. */
export const SIGHT = model(...[3, 4, 5, 6, 7].map((z) => {
  return part(new CircleGeometry(0.17 - 0.012 * z, 8).rotateX(-QUARTER), chalk, [0, SHOT_HEIGHT, z]);
}));

export const rocket = perColour((team) => model(
  part(new CylinderGeometry(0.17, 0.17, 0.7, 6), chalk),
  part(new ConeGeometry(0.2, 0.42, 6), team, [0, 0.56, 0]),
  box([0.66, 0.24, 0.05], team, [0, -0.28, 0]),
  box([0.05, 0.24, 0.66], team, [0, -0.28, 0]),
).rotateX(QUARTER));

export const CAR = model(
  box([2.04, 0.3, 3.7], steel, [0, 0.5, 0]),
  part(new BoxGeometry(2, 0.46, 1.25).rotateX(0.12), paint, [0, 0.88, 1.25]),
  part(new BoxGeometry(0.46, 0.47, 1.26).rotateX(0.12), chalk, [0, 0.89, 1.25]),
  box([2.1, 0.5, 1.05], paint, [0, 0.88, -1.3]),
  box([2.2, 0.18, 0.2], stone, [0, 0.52, 1.95]),
  box([2, 0.12, 0.12], steel, [0, 2.1, -0.85]),
  part(new BoxGeometry(1.8, 0.45, 0.06).rotateX(-0.4), "#bfe8f2", [0, 1.35, 0.68]),
  part(new CylinderGeometry(0.4, 0.4, 0.22, 10), steel, [0, 1.24, -1.38]),
  ...SIDES.flatMap((side) => [
    box([0.14, 0.36, 1.5], paint, [side * 1, 0.8, -0.05]),
    box([0.12, 1, 0.12], steel, [side * 0.94, 1.6, -0.85]),
    box([0.76, 0.8, 0.18], bark, [side * 0.5, 1.05, -0.62]),
    box([0.36, 0.2, 0.08], spark, [side * 0.68, 0.84, 1.9]),
  ]),
);

export const WHEEL_RADIUS = 0.52;
export const WHEEL = model(
  part(new CylinderGeometry(WHEEL_RADIUS, WHEEL_RADIUS, 0.44, 10), steel),
  part(new CylinderGeometry(0.26, 0.26, 0.48, 5), chalk),
).rotateZ(QUARTER);

export const PLATFORM = model(
  part(new CylinderGeometry(3, 2.8, 0.24, 12), cloth, [0, 0.15, 0]),
  part(new CylinderGeometry(2.6, 2.6, 0.04, 12), chalk, [0, DECK_HEIGHT - 0.02, 0]),
  part(new RingGeometry(1.2, 1.5, 12).rotateX(-QUARTER), mint, [0, DECK_HEIGHT + 0.02, 0]),
  ...Array.from({ length: 12 }, (_, at) => {
    return box([0.7, 0.04, 0.2], paint, [0, DECK_HEIGHT - 0.02, 2.7]).rotateY(((at + 0.5) * Math.PI) / 6);
  }),
);
