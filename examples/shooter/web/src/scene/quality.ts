// Trades looks for speed when frames are slow. It only ever steps down, so it cannot flicker between two levels.

export interface Level {
  /** The most that is used. */
  pixelRatio: number;
  hasShadows: boolean;
  hasDetails: boolean;
}

const LEVELS: Level[] = [
  { pixelRatio: 2, hasShadows: true, hasDetails: true },
  { pixelRatio: 1, hasShadows: true, hasDetails: true },
  { pixelRatio: 1, hasShadows: false, hasDetails: true },
  { pixelRatio: 0.7, hasShadows: false, hasDetails: false },
  { pixelRatio: 0.5, hasShadows: false, hasDetails: false },
];
/** Where software WebGL starts. */
const MODEST = 3;
/** Under the 30 frames a second to which a phone that saves power keeps. */
const LEAST_RATE = 26;
/** The seconds over which the rate is measured. */
const WINDOW = 1.5;

/** Whether WebGL here is drawn by the processor. */
export function isSoftware(): boolean {
  const gl = document.createElement("canvas").getContext("webgl2");
  const info = gl?.getExtension("WEBGL_debug_renderer_info");
  const name = String(info && gl?.getParameter(info.UNMASKED_RENDERER_WEBGL));
  gl?.getExtension("WEBGL_lose_context")?.loseContext();
  return /swiftshader|llvmpipe|software|basic render/i.test(name);
}

export class Quality {
  readonly #apply: (level: Level) => void;
  readonly #levels: Level[];
  #seconds = 0;
  #frames = 0;

  constructor(isModest: boolean, apply: (level: Level) => void) {
    this.#apply = apply;
    this.#levels = LEVELS.slice(isModest ? MODEST : 0);
    this.#takeNextLevel();
  }

  countFrame(seconds: number): void {
    this.#seconds += seconds;
    this.#frames += 1;
    if (this.#seconds < WINDOW) return;
    if (this.#frames / this.#seconds < LEAST_RATE) this.#takeNextLevel();
    this.#seconds = 0;
    this.#frames = 0;
  }

  #takeNextLevel(): void {
    const level = this.#levels.shift();
    if (level) this.#apply(level);
  }
}
