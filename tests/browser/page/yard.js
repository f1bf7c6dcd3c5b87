// The page's side of the game in server.rs. The tests call what it puts on `window`.

import * as greenroom from "greenroom";
import * as yard from "./generated/yard_pb.js";
import orchard from "../orchard.toml";

const { Client, component } = greenroom;
const { BallSchema, OdometerSchema, Referee, StickSchema, file_yard } = yard;
const WALKER = "00000000-0000-0000-0000-000000000001";
const EVENTS = ["connected", "connectFailed", "disconnected", "loadLevel", "ready", "playing", "spawnRejected"];

const game = {
  name: "yard",
  version: "1",
  files: [file_yard],
  prefabs: { [WALKER]: { components: [component(OdometerSchema)] } },
  classes: { "": WALKER },
  levels: [orchard],
};

const simulation = {
  step(world) {
    for (const { player, body, input } of world.inputs(StickSchema)) {
      if (input.x !== 0) {
        world.translate(body, [input.x * world.dt, 0, 0]);
        world.set(body, OdometerSchema, { steps: world.get(body, OdometerSchema).steps + 1 });
      }
      const ball = { pose: world.pose(body), components: [component(BallSchema)], predictedBy: player };
      if (input.throw) world.spawn(ball);
    }
  },
};

/** Makes `window.client`, which plays with `window.stick` from the page's own loop. */
async function start(options = {}) {
  const client = await Client.create({ game, simulation, ...options });
  const log = [];
  for (const name of EVENTS) client.on(name, (...values) => log.push([name, ...values.map(describe)].join(" ")));
  Object.assign(window, { client, log, world: client.world, stick: { x: 0 } });
  const draw = () => {
    if (window.client !== client) return;
    requestAnimationFrame(draw);
    client.update(StickSchema, window.stick);
    window.stick.throw = false;
    window.onDraw?.();
  };
  requestAnimationFrame(draw);
  return client;
}

function describe(value) {
  return value?.cause ?? value?.name ?? (typeof value === "bigint" ? "entity" : value);
}

async function join(url, options) {
  const client = await start(options);
  await client.connect(url);
  await until(() => client.isPlaying && rival() !== undefined);
}

/** The native client's body. */
function rival() {
  const { world } = window;
  return world.with(OdometerSchema).find(([entity]) => world.info(entity).owner === 1)?.[0];
}

/** Where along X an entity is drawn, by the array of all poses. */
function drawnX(entity) {
  const { world } = window;
  return world.poses[world.entities.indexOf(entity) * greenroom.POSE_SIZE];
}

async function ask(method, order = {}) {
  return (await window.client.call(Referee.method[method], order)).number;
}

async function until(isMet, seconds = 20) {
  const deadline = performance.now() + seconds * 1e3;
  while (!(await isMet())) {
    if (performance.now() > deadline) throw new Error(`never: ${isMet}; the log is: ${window.log}`);
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
}

/** Lets that many of the world's frames go by. */
async function frames(count) {
  const last = window.world.frame + count;
  await until(() => window.world.frame >= last);
}

/** How a promise has failed. */
function failureOf(promise) {
  return promise.then(() => "no failure", ({ cause, message, code }) => ({ cause, message, code }));
}

Object.assign(window, { greenroom, yard, game, simulation, start, join, rival, drawnX, ask, until, frames, failureOf });
