// A recording, in a page and in the inspector.

import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join as joinPath } from "node:path";
import { after, test } from "node:test";
import { launchChromium, open, run, serveYard, startServer } from "./harness.js";

const address = await serveYard();
const browser = await launchChromium();
const folder = mkdtempSync(joinPath(tmpdir(), "greenroom-"));
const file = joinPath(folder, "yard.replay");
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

test("a page plays what a server is still recording, and pauses and seeks", async (t) => {
  const url = await (await startServer(t, "--record", file)).url();
  const page = await open(t, browser, address);
  await page.evaluate(async (url) => {
    await join(url);
    await window.frames(150);
    client.close();
    window.client = undefined;
  }, url);

  const result = await page.evaluate(async (bytes) => {
    await start();
    const refusal = await failureOf(client.playReplay(new Uint8Array(20)));
    await client.playReplay(Uint8Array.from(bytes));
    await until(() => rival() !== undefined);
    client.setSpeed(0);
    const placeAt = (position) => {
      client.seek(position);
      client.update();
      return drawnX(rival());
    };
    const places = [3000, 4000, 3000].map(placeAt);
    await new Promise((resolve) => setTimeout(resolve, 200));
    const paused = client.playback.position;
    client.setSpeed(8);
    await until(() => client.playback.position === client.playback.duration);
    return { refusal: refusal.message, places, paused, duration: client.playback.duration };
  }, [...readFileSync(file)]);
  assert.match(result.refusal, /not a replay/);
  assert.ok(result.places[0] === result.places[2] && result.places[0] !== result.places[1], `${result.places}`);
  assert.ok(Math.abs(result.paused - 3000) < 1 && result.duration > 4000);
});

test("the inspector shows it with a timeline, and needs none of the game's code", async (t) => {
  const { nextLine } = await run(t, "greenroom", "replay", file, "--inspector", "127.0.0.1:0", "--json");
  const page = await open(t, browser, JSON.parse(await nextLine()).inspector);
  const says = (id, start) =>
    page.waitForFunction((id, start) => document.getElementById(id).textContent.startsWith(start), {}, id, start);
  await says("replay-time", "0:0");
  await page.click("#replay-toggle");
  await says("replay-toggle", "Play");
  await page.$eval("#replay-position", (slider) => {
    slider.value = "3";
    slider.dispatchEvent(new Event("input"));
  });
  await says("replay-time", "0:03.0");
  // Both bodies are on the map, which begins with their number.
  await page.waitForFunction(async () => {
    const map = await fetch("api/map?world=replay");
    return new Uint32Array(await map.arrayBuffer())[0] === 2;
  });
});
