// Plays the shooter's page, as `npm run build -w shooter-web` has built it, against its server and its bots.
//
// A bot may kill the player at any time, and the dead do nothing. So each act is tried until it is seen to work.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { ROOT, launchChromium, open } from "./harness.js";

const SERVER = join(process.env.GREENROOM_BUILT ?? join(ROOT, "target/debug"), "shooter");
const [X, Z] = [0, 2];

/** Runs start.js, and gives the page's address. */
async function start(t) {
  const env = { ...process.env, SHOOTER_SERVER: SERVER, PORT: "0" };
  const script = join(ROOT, "examples/shooter/web/start.js");
  const child = spawn(process.execPath, [script], { env, stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => child.kill() && once(child, "exit"));
  for await (const line of createInterface(child.stdout)) {
    if (line.startsWith("http://")) return line;
  }
  assert.fail("start.js has printed no address");
}

async function play(t, browser, address) {
  // The viewport is set first, as to turn touch on would load the page again.
  const page = await open(t, browser, "about:blank");
  await page.setViewport({ width: 400, height: 480, hasTouch: true });
  await page.goto(address);
  await page.waitForSelector("body[data-state=playing]");
  return page;
}

function waitForText(page, id, text) {
  return page.waitForFunction((id, text) => document.getElementById(id).textContent === text, {}, id, text);
}

/** Waits until the body has gone forward along an axis. Its start is never ahead of it, so a respawn does not count. */
async function expectWalk(page, axis, begin) {
  const from = await page.evaluate(() => window.client.world.pose(window.client.world.body).position);
  await begin();
  const hasWalked = (axis, from) => window.client.world.pose(window.client.world.body).position[axis] > from + 1;
  await page.waitForFunction(hasWalked, {}, axis, from[axis]);
}

/**
 * In the page: keeps what it sends over WebSocket from the server, from a click until the player's rocket has spawned
 * or some frames have gone by. The server has not heard of that click, so such a rocket can only be a predicted one.
 */
function watchForRocket() {
  const { client } = window;
  const { send } = WebSocket.prototype;
  window.outcome = new Promise((resolve) => addEventListener("mousedown", () => {
    const kept = [];
    WebSocket.prototype.send = function (data) {
      kept.push([this, data.slice()]);
    };
    const last = client.world.frame + 10;
    let role;
    const unsubscribe = client.on("spawned", (entity) => {
      const info = client.world.info(entity);
      if (info?.owner === client.world.player && info.components.includes("shooter.Rocket")) role = info.role;
    });
    requestAnimationFrame(function look() {
      if (!role && client.world.frame < last) return requestAnimationFrame(look);
      unsubscribe();
      WebSocket.prototype.send = send;
      for (const [socket, data] of kept) socket.send(data);
      resolve(role);
    });
  }, { once: true }));
}

test("the shooter's page", { timeout: 120_000 }, async (t) => {
  const browser = await launchChromium("--enable-unsafe-swiftshader");
  t.after(() => browser.close());
  const address = await start(t);

  await t.test("joins, walks by a key and by a touch, and buys", async (t) => {
    const page = await play(t, browser, address);
    await waitForText(page, "gold", "100");
    await page.keyboard.press("Digit1");
    await waitForText(page, "gold", "60");

    await expectWalk(page, Z, () => page.keyboard.down("KeyD"));
    await page.keyboard.up("KeyD");

    const stick = await (await page.waitForSelector("#move-stick", { visible: true })).boundingBox();
    await expectWalk(page, X, () => page.touchscreen.touchStart(stick.x + stick.width / 2, stick.y + 10));
    await page.touchscreen.touchEnd();
  });

  await t.test("predicts a rocket at a click, over the carrier that is asked for", async (t) => {
    const page = await play(t, browser, `${address}?carrier=websocket`);
    await waitForText(page, "carrier", "WebSocket");
    let role;
    for (let tries = 0; tries < 20 && !role; tries++) {
      await page.evaluate(watchForRocket);
      await page.mouse.click(200, 180, { button: "right" });
      role = await page.evaluate(() => window.outcome);
    }
    assert.equal(role, "AutonomousProxy");
  });
});
