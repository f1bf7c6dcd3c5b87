// Joins the game and runs the loop. The rules are Rust's, in the module: the page only gives input and draws.

import { Client } from "greenroom";
import { ControlsSchema } from "./generated/game_pb.js";
import { Hud } from "./hud/hud.js";
import { showFailure, showSession } from "./hud/status.js";
import { Input } from "./input/input.js";
import { Cast } from "./scene/cast.js";
import { Effects } from "./scene/effects.js";
import { Stage } from "./scene/stage.js";

/** After a longer pause than this, in seconds, animations carry on from where they were. */
const LONGEST_STEP = 0.25;

async function fetchServerUrl(): Promise<string> {
  const response = await fetch("server-url").catch(() => undefined);
  if (!response?.ok) throw new Error("the page's host does not say where the game's server is");
  return response.text();
}

async function main(): Promise<void> {
  const query = new URLSearchParams(location.search);
  const stage = new Stage(query.get("quality") === "best");
  const client = await Client.create({
    module: new URL("./generated/shooter.wasm", import.meta.url),
    carrier: query.get("carrier") === "websocket" ? "websocket" : undefined,
    // By default a client whose server is gone plays on alone, and here there would be nobody to shoot.
    settings: { client: { take_over: false } },
  });
  // For the browser's console, and for tests.
  Object.assign(window, { client });

  const effects = new Effects(stage.scene);
  const cast = new Cast(client, stage.scene, effects);
  const hud = new Hud(client, cast, stage);
  const input = new Input(stage);
  showSession(client);

  let lastTime = performance.now();
  function frame(): void {
    const now = performance.now();
    const seconds = Math.min((now - lastTime) / 1000, LONGEST_STEP);
    lastTime = now;

    const controls = input.take(cast.me);
    client.update(ControlsSchema, controls);
    // The last picture stays behind the status card, and a slow device has its time for joining.
    if (!client.isPlaying) return;
    cast.draw(seconds);
    // The server judges the shot. This only shows it.
    if (controls.rifle) cast.me?.showShot(controls.yaw);
    effects.draw(seconds);
    stage.draw(cast.watched?.root.position, seconds);
    hud.draw();
  }

  function stop(): void {
    stage.renderer.setAnimationLoop(null);
    client.close();
  }

  stage.renderer.setAnimationLoop(() => {
    try {
      frame();
    } catch (error) {
      showFailure(error);
      // three.js asks for its next frame around this callback, so the loop is stopped from outside it.
      queueMicrotask(stop);
      throw error;
    }
  });
  addEventListener("pagehide", stop);
  // The back button may bring this page back as it was left, with its client closed.
  addEventListener("pageshow", (event) => event.persisted && location.reload());

  await client.connect(await fetchServerUrl());
}

main().catch(showFailure);
