// What a picture costs a page with 1,000 moving proxies. docs/performance.md has the command.

import { test } from "node:test";
import { launchChromium, open, serveYard, startServer } from "./harness.js";

// Only a page that is isolated has a clock finer than 0.1 ms.
const ISOLATED = { "cross-origin-opener-policy": "same-origin", "cross-origin-embedder-policy": "require-corp" };

async function measure(url, carrier) {
  await join(url, { carrier });
  await ask("crowd", { number: 1000 });
  await until(() => world.entities.length >= 1002);
  stick.x = 0.1;
  await frames(90);

  const times = [];
  const update = client.update.bind(client);
  client.update = (...input) => {
    const began = performance.now();
    update(...input);
    const { poses } = world;
    let sum = 0;
    for (let at = 0; at < poses.length; at++) sum += poses[at];
    window.sum = sum;
    times.push(performance.now() - began);
  };
  const [began, before] = [performance.now(), client.stats];
  await frames(300);
  const seconds = (performance.now() - began) / 1e3;
  times.sort((a, b) => a - b);
  return {
    picturesPerSecond: times.length / seconds,
    posesPerSecond: (client.stats.poseUpdates - before.poseUpdates) / seconds,
    meanMs: times.reduce((sum, time) => sum + time) / times.length,
    medianMs: times[times.length >> 1],
    p99Ms: times[Math.floor(times.length * 0.99)],
  };
}

for (const carrier of ["webtransport", "websocket"]) {
  test(carrier, async (t) => {
    const browser = await launchChromium();
    const page = await open(t, browser, await serveYard(ISOLATED));
    t.after(() => browser.close());
    const figures = await page.evaluate(measure, await (await startServer(t)).url(), carrier);
    t.diagnostic(Object.entries(figures).map(([name, value]) => `${name} ${value.toFixed(2)}`).join(", "));
  });
}
