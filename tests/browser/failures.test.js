// Certificates, origins and blocked ports: each gives the fallback or a clear error.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { X509Certificate, createHash } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join as joinPath } from "node:path";
import { after, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { launchChromium, open, serveYard, startServer } from "./harness.js";
import { relay } from "./relay.js";

const CARRIERS = ["webtransport", "websocket"];

// The browser is told to trust this certificate, as if an authority had signed it.
const folder = mkdtempSync(joinPath(tmpdir(), "greenroom-"));
const request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -days 90 -subj /CN=game.test";
execFileSync("openssl", [...request.split(" "), "-addext", "subjectAltName=DNS:game.test"], { cwd: folder, stdio: [] });
const { publicKey } = new X509Certificate(readFileSync(joinPath(folder, "cert.pem")));
const trusted = createHash("sha256").update(publicKey.export({ type: "spki", format: "der" })).digest("base64");

const address = await serveYard();
const flags = [`--ignore-certificate-errors-spki-list=${trusted}`, "--webtransport-developer-mode"];
const browser = await launchChromium(...flags);
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

/** The carrier by which a page joins, or how it fails. */
function attempt(page, url, options) {
  return page.evaluate(async (url, options) => {
    const failure = await failureOf((await start(options)).connect(url));
    return client.stats.carrier ?? failure;
  }, url, options);
}

const remote = (url) => url.replace("127.0.0.1", "game.test");

test("rotation drops nobody, a resume uses newer pins than the URL's, and an expired pin is named", async (t) => {
  const server = await startServer(t, "--rotate-every", "4");
  const page = await open(t, browser, address);
  const url = await server.url();
  await page.evaluate((url) => join(url, { carrier: "webtransport" }), url);
  const pinsOf = (url) => new URL(url).searchParams.getAll("pin");
  let pins = pinsOf(url);
  for (let rotations = 0; rotations < 2; rotations++) {
    while (pinsOf(await server.url())[0] === pins[0]) await setTimeout(50);
    pins = pinsOf(await server.url());
    assert.deepEqual(await page.evaluate(() => log.filter((line) => /^(disconnected|connectFailed)/.test(line))), []);
    await page.evaluate(async () => {
      await ask("seen");
      await client.resume();
      log.length = 0;
    });
  }

  assert.equal(await attempt(page, url), "websocket");
  const { cause, message } = await attempt(page, url, { carrier: "webtransport" });
  assert.equal(cause, "Transport");
  assert.match(message, /WebTransport to 127\.0\.0\.1.*pins have not expired/);
  assert.equal(await attempt(page, await server.url()), "webtransport");
});

test("blocked UDP gives WebSocket, and with TCP blocked too the error names both", async (t) => {
  const link = await relay(t, await (await startServer(t)).url(), { blocksUdp: true });
  const page = await open(t, browser, address);
  assert.equal(await attempt(page, link.url), "websocket");
  link.blocksTcp = true;
  const { message } = await attempt(page, link.url);
  assert.match(message, /WebTransport to .*UDP.*; WebSocket to ws:.*: no answer .*TCP/);
});

test("without WebTransport it is WebSocket, which is unencrypted only on loopback or when asked", async (t) => {
  const url = await (await startServer(t)).url();
  const page = await open(t, browser, address);
  await page.evaluate(() => delete window.WebTransport);
  assert.equal(await attempt(page, url), "websocket");
  assert.match((await attempt(page, remote(url))).message, /this browser has none; WebSocket to wss:.*authority/);
  const plain = new URL(url);
  plain.searchParams.set("websocket", `ws://game.test:${plain.searchParams.get("websocket") ?? plain.port}/`);
  assert.match((await attempt(page, plain.href)).message, /unencrypted, which needs loopback or .*`insecure`/);
  assert.equal(await attempt(page, `${remote(url)}&insecure`), "websocket");
});

test("a page of another origin is told that it is refused", async (t) => {
  const url = await (await startServer(t, "--allow-origin", address)).url();
  const elsewhere = await serveYard();
  for (const carrier of [...CARRIERS, undefined]) {
    const { cause, message } = await attempt(await open(t, browser, elsewhere), url, { carrier });
    assert.deepEqual([cause, message], ["Refused", `the server does not allow the origin ${elsewhere}`]);
    assert.equal(await attempt(await open(t, browser, address), url, { carrier }), carrier ?? "webtransport");
  }
});

test("the operator's own certificate serves both carriers, with no pin", async (t) => {
  const url = remote(await (await startServer(t, "--certificate", folder)).url());
  assert.doesNotMatch(url, /pin=/);
  const page = await open(t, browser, address);
  for (const carrier of CARRIERS) {
    await page.evaluate((url, carrier) => join(url, { carrier }), url, carrier);
    const length = await page.evaluate(async () => {
      await client.upload("picture", new Uint8Array(300_000));
      return (await client.fetch("upload")).length;
    });
    assert.deepEqual([await page.evaluate(() => client.stats.carrier), length], [carrier, 300_000]);
  }
});

test("a server that dies is an outage, which the client tries to resume from", async (t) => {
  const server = await startServer(t);
  const page = await open(t, browser, address);
  const settings = { client: { reconnect_for: 1 }, limits: { silence: 1, handshake_timeout: 2 } };
  await page.evaluate((url, settings) => join(url, { settings }), await server.url(), settings);
  server.child.kill("SIGKILL");
  const isAlone = await page.evaluate(async () => {
    await until(() => /disconnected (Timeout|Transport),connectFailed Transport/.test(log));
    return world.isAuthority && !client.isReconnecting;
  });
  assert.ok(isAlone);
});

test("a page that may start no worker still plays", async (t) => {
  const strict = await serveYard({ "content-security-policy": "worker-src 'none'" });
  const page = await open(t, browser, strict);
  const cause = await page.evaluate(async (url) => {
    const client = await greenroom.Client.create({ game });
    await client.connect(url);
    await until(() => client.isPlaying);
    return (await failureOf(client.fetch("nothing"))).cause;
  }, await (await startServer(t)).url());
  assert.equal(cause, "Transfer");
});
