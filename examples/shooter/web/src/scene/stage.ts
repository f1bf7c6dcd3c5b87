// The renderer, the light, and a camera that follows a soldier. The camera always looks along +X.

import {
  Color, DirectionalLight, Fog, HemisphereLight, PerspectiveCamera, Plane, Raycaster, Scene, Vector2, Vector3,
  WebGLRenderer,
} from "three";
import { byId } from "../dom.js";
import { SHOT_HEIGHT } from "./models.js";
import { PALETTE } from "./palette.js";
import { Quality, isSoftware } from "./quality.js";
import type { Level } from "./quality.js";
import { DETAILS, makeScenery } from "./scenery.js";

/** From the soldier: where the camera is, and what it looks at. */
const EYE = new Vector3(-18.5, 14, 0);
const AHEAD = new Vector3(3, 0, 0);
const TO_SUN = new Vector3(-24, 27, -30);
/** The metres about the middle of the view in which there are shadows. */
const SHADOW_REACH = 46;
const SHOTS = new Plane(new Vector3(0, 1, 0), -SHOT_HEIGHT);

export class Stage {
  readonly scene = new Scene();
  readonly renderer: WebGLRenderer;
  readonly #camera = new PerspectiveCamera(44, 1, 1, 140);
  readonly #sun = new DirectionalLight(PALETTE.sun, 3.1);
  readonly #focus = new Vector3(0, 0, 10);
  readonly #quality: Quality;
  readonly #isBest: boolean;

  /** With `isBest`, the picture stays at its best however slow that is. */
  constructor(isBest: boolean) {
    const isModest = !isBest && isSoftware();
    this.renderer = new WebGLRenderer({ canvas: byId("view"), antialias: !isModest });
    this.renderer.shadowMap.enabled = true;
    this.#light();
    this.scene.add(makeScenery());
    this.#isBest = isBest;
    this.#quality = new Quality(isModest, (level) => this.#setLevel(level));
    this.#resize();
    addEventListener("resize", () => this.#resize());
  }

  draw(followed: Vector3 | undefined, seconds: number): void {
    if (!this.#isBest) this.#quality.countFrame(seconds);
    if (followed) this.#focus.lerp(followed, 1 - Math.exp(-7 * seconds));
    this.#camera.position.copy(this.#focus).add(EYE);
    this.#camera.lookAt(this.#focus.clone().add(AHEAD));
    this.#moveSun();
    this.renderer.render(this.scene, this.#camera);
  }

  /** What a pixel of the page shows, at the height of shots. */
  pointAt({ x, y }: Vector2): Vector3 | null {
    const caster = new Raycaster();
    caster.setFromCamera(new Vector2((2 * x) / innerWidth - 1, 1 - (2 * y) / innerHeight), this.#camera);
    return caster.ray.intersectPlane(SHOTS, new Vector3());
  }

  /** The pixel of the page that shows a point, or else the one at the edge that is towards it. */
  onScreen(point: Vector3): { x: number; y: number; isInSight: boolean } {
    const seen = point.clone().applyMatrix4(this.#camera.matrixWorldInverse);
    // What is behind the camera would be mirrored.
    seen.z = Math.min(seen.z, -1);
    const { x, y } = seen.applyMatrix4(this.#camera.projectionMatrix);
    const excess = Math.max(1, Math.abs(x) / 0.97, Math.abs(y) / 0.97);
    return { x: ((1 + x / excess) * innerWidth) / 2, y: ((1 - y / excess) * innerHeight) / 2, isInSight: excess === 1 };
  }

  #light(): void {
    this.scene.background = new Color(PALETTE.haze);
    this.scene.fog = new Fog(PALETTE.haze, 28, 125);
    const { shadow } = this.#sun;
    const reach = SHADOW_REACH;
    Object.assign(shadow.camera, { left: -reach, right: reach, top: reach, bottom: -reach, near: -20, far: 120 });
    shadow.mapSize.set(2048, 2048);
    shadow.radius = 2;
    shadow.normalBias = 0.05;
    shadow.bias = -0.0005;
    this.scene.add(this.#sun, this.#sun.target, new HemisphereLight(PALETTE.sky, PALETTE.dryGrass, 1.6));
  }

  /** The shadows' box goes with the view. It goes in strides, as their edges would crawl if it glided. */
  #moveSun(): void {
    const middle = this.#sun.target.position.copy(this.#focus).addScaledVector(AHEAD, 5);
    middle.divideScalar(8).round().multiplyScalar(8);
    this.#sun.position.copy(middle).add(TO_SUN);
  }

  #setLevel({ pixelRatio, hasShadows, hasDetails }: Level): void {
    this.renderer.setPixelRatio(Math.min(devicePixelRatio, pixelRatio));
    this.#sun.castShadow = hasShadows;
    if (hasDetails) this.#camera.layers.enable(DETAILS);
    else this.#camera.layers.disable(DETAILS);
  }

  #resize(): void {
    this.renderer.setSize(innerWidth, innerHeight, false);
    this.#camera.aspect = innerWidth / innerHeight;
    // An upright phone needs a wider lens to show anything to the sides.
    this.#camera.fov = this.#camera.aspect < 1 ? 66 : 44;
    this.#camera.updateProjectionMatrix();
  }
}
