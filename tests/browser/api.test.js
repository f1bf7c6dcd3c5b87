// What a page can do with a client, and what it is told when it does it wrong.

import assert from "node:assert/strict";
import { once } from "node:events";
import { after, test } from "node:test";
import { launchChromium, open, run, serveYard, startServer } from "./harness.js";
import { relay } from "./relay.js";

const address = await serveYard();
const browser = await launchChromium();
after(() => browser.close());

test("entities and their poses stay in step as a crowd comes and goes", async (t) => {
  const page = await open(t, browser, address);
  const result = await page.evaluate(async (url) => {
    const known = new Set();
    const client = await start();
    client.on("spawned", (entity) => known.add(entity));
    client.on("despawned", (entity) => known.delete(entity));
    await client.connect(url);
    await until(() => client.isPlaying);
    let wrong = 0;
    for (const number of [300, 40, 0]) {
      await ask("crowd", { number });
      await until(() => world.entities.length === number + 2);
      const isWrong = (entity) => !known.has(entity) || drawnX(entity) !== world.drawnPose(entity).position[0];
      wrong += world.entities.filter(isWrong).length + Math.abs(known.size - world.entities.length);
    }
    return wrong;
  }, await (await startServer(t)).url());
  assert.equal(result, 0);
});

test("a predicted spawn is there at once, and a rollback restores the page's own state", async (t) => {
  const page = await open(t, browser, address);
  // With no delay, a correction may leave no frame to replay.
  const link = await relay(t, await (await startServer(t)).url(), { roundTrip: 100 });
  const result = await page.evaluate(async (url) => {
    let last;
    const gaps = [];
    let spawnedAhead;
    await join(url, {
      simulation: {
        step(world) {
          simulation.step(world);
          if (world.isReplay) gaps.push(world.frame - last);
          last = world.frame;
          if (world.inputs(yard.StickSchema)[0]?.input.throw) spawnedAhead ??= world.with(yard.BallSchema)[0][0];
        },
        save: () => last,
        restore: (saved) => (last = saved),
      },
    });
    const changed = [];
    client.onChange(yard.OdometerSchema, (entity) => changed.push(entity));
    await frames(60);
    stick.throw = true;
    await frames(20);
    gaps.length = 0;
    await ask("shove");
    await until(() => gaps.length > 0 && changed.includes(rival()));
    return [world.with(yard.BallSchema).map(([ball]) => ball === spawnedAhead), [...new Set(gaps)]];
  }, link.url);
  assert.deepEqual(result, [[true], [1]]);
});

test("a level that the page lacks is fetched while it loads, or ends the session by name", async (t) => {
  const page = await open(t, browser, address);
  const result = await page.evaluate(async (url) => {
    const lacking = { ...game, levels: [] };
    const loadLevel = async ({ name, isMissing }) => isMissing && new TextDecoder().decode(await client.fetch(name));
    await join(url, { game: lacking, loadLevel });
    await ask("travel", { text: "orchard" });
    await until(() => client.isPlaying && world.find("gate") !== undefined);
    const other = await greenroom.Client.create({ game: lacking });
    const { cause, message } = await failureOf(other.connect(url));
    return [cause, message.includes('"orchard"')];
  }, await (await startServer(t)).url());
  assert.deepEqual(result, ["Level", true]);
});

test("a token in sessionStorage makes the page after a reload the same player", async (t) => {
  const url = await (await startServer(t)).url();
  const page = await open(t, browser, address);
  const first = await page.evaluate(async (url) => {
    await join(url);
    addEventListener("pagehide", () => sessionStorage.setItem("token", client.resumeToken));
    return String(world.body);
  }, url);
  await page.reload();
  const second = await page.evaluate(async (url) => {
    await join(url, { resumeToken: sessionStorage.getItem("token") });
    return [String(world.body), log[0]];
  }, url);
  assert.deepEqual(second, [first, "connected 2 true"]);
});

test("Standalone runs the same step with no server", async (t) => {
  const page = await open(t, browser, address);
  const result = await page.evaluate(async () => {
    await (await start()).openLevel("orchard");
    await until(() => client.isPlaying);
    stick.x = 5;
    await until(() => drawnX(world.body) > 1);
    return [world.isAuthority, world.entities.length, world.info(world.body).role];
  });
  assert.deepEqual(result, [true, 2, "Authority"]);
});

test("mistakes are named, and the client plays on", async (t) => {
  const page = await open(t, browser, address);
  const failures = await page.evaluate(async (url) => {
    const { Client } = greenroom;
    const attempt = async (call) => (await failureOf((async () => call())())).message;
    let inStep;
    await join(url, { simulation: { step: () => inStep?.() } });
    const stepping = (call) => {
      inStep = call;
      try {
        for (const end = performance.now() + 500; performance.now() < end; ) client.update();
      } finally {
        inStep = undefined;
      }
    };
    const failures = [
      await attempt(() => Client.create({})),
      await attempt(() => Client.create({ game, module: "/missing.wasm" })),
      await attempt(() => Client.create({ game, settings: { client: { reconect_for: 1 } } })),
      await attempt(() => Client.create({ game: { ...game, levels: ["version = 1\nname = 3"] } })),
      await attempt(async () => (await Client.create({ game: { ...game, prefabs: {}, classes: {} } })).connect(url)),
      await attempt(() => client.connect("https://example.test")),
      await attempt(() => client.update(yard.StickSchema, { x: NaN })),
      await attempt(() => client.send(yard.OrderSchema, {})),
      await attempt(() => world.translate(rival(), [1, 0, 0])),
      await attempt(() => stepping(() => client.update())),
      await attempt(() => stepping(() => JSON.parse("{"))),
      await attempt(() => client.connect("")),
      await attempt(() => client.openLevel("orchrad")),
      await attempt(() => client.update({ x: 1 })),
      await attempt(() => client.upload("text", "no bytes")),
      await attempt(() => client.on("spawn", () => {})),
      await attempt(() => world.entities.reverse()),
      await attempt(() => world.setPose(world.body, { position: { x: 0 } })),
    ];
    await ask("seen");
    const closed = client;
    window.client = undefined;
    closed.close();
    closed.disconnect();
    if (closed.isPlaying || !closed.isClosed) return [];
    return [...failures, await attempt(() => closed.update())];
  }, await (await startServer(t)).url());
  const expected = [
    /needs `game`/,
    /missing\.wasm cannot be loaded: the status is 404/,
    /reconect_for.*reconnect_for/,
    /^levels\[0\]/,
    /prefab 0+-.* \(only on the server\)/,
    /has the scheme "https"/,
    /yard\.Stick/,
    /`yard\.Order` is no input, component or event/,
    /proxy|authority|simulat/i,
    /hook can use the world, and not the client/,
    /JSON/,
    /URL is empty/,
    /`levels` lack "orchrad"/,
    /must follow its type/,
    /ArrayBuffer or a typed array/,
    /spawn is none of .*spawned/,
    /read only/,
    /is an array of numbers/,
    /the client is closed/,
  ];
  for (const [at, pattern] of expected.entries()) assert.match(failures[at] ?? "no failure", pattern);
});

test("attempts to resume with a restarted server's old pins do not spoil WebTransport for the page", async (t) => {
  const serve = async (port) => {
    const { child, nextLine } = await run(t, "greenroom", "serve", "--web", "--bind", `127.0.0.1:${port}`, "--json");
    return { child, url: JSON.parse(await nextLine()).web_url };
  };
  const first = await serve(0);
  const page = await open(t, browser, address);
  const settings = { client: { reconnect_for: 12 }, limits: { silence: 1 } };
  const options = { carrier: "webtransport", hubsOnly: true, settings };
  const connect = (url) => page.evaluate(async (url, options) => (await start(options)).connect(url), url, options);
  await connect(first.url);
  first.child.kill("SIGKILL");
  await once(first.child, "exit");
  const second = await serve(new URL(first.url).port);
  await page.evaluate(() => until(() => log.includes("connectFailed Transport"), 40));
  await assert.doesNotReject(connect(second.url));
});
