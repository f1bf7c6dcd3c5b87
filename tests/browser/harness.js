// What the tests of the web package share: servers, pages and browsers. All of it is on loopback.

import assert from "node:assert/strict";
import { execSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { delimiter, extname, join } from "node:path";
import { createInterface } from "node:readline";
import { build } from "esbuild";
import puppeteer from "puppeteer-core";

export const ROOT = join(import.meta.dirname, "../..");
const BUILT = process.env.GREENROOM_BUILT ?? join(ROOT, "target/debug");
const TYPES = { ".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".wasm": "application/wasm" };

export function findProgram(name) {
  const found = process.env.PATH.split(delimiter).map((folder) => join(folder, name)).find(existsSync);
  assert.ok(found, `${name} is not on PATH`);
  return found;
}

/** Starts one of the built programs, which ends with the test. */
export async function run(t, program, ...args) {
  const child = spawn(join(BUILT, program), args, { stdio: ["pipe", "pipe", "inherit"] });
  await once(child, "spawn");
  t.after(() => child.kill("SIGKILL") && once(child, "exit"));
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  return { child, nextLine: async () => (await lines.next()).value };
}

/** Starts server.rs. `url()` gives its present URL for browsers. */
export async function startServer(t, ...args) {
  const { child, nextLine } = await run(t, "examples/browser_test_server", ...args);
  return { child, url: () => (child.stdin.write("\n"), nextLine()) };
}

/** Serves files. `read` gives the contents for a path, or nothing. */
export async function serve(read, headers = {}) {
  const server = createServer((request, response) => {
    const path = new URL(request.url, "http://x").pathname.replace(/\/$/, "/index.html");
    const body = read(path);
    response.writeHead(body ? 200 : 404, { "content-type": TYPES[extname(path)] ?? "text/plain", ...headers });
    response.end(body);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

export function serveFolder(folder) {
  return serve((path) => existsSync(join(folder, path)) && readFileSync(join(folder, path)));
}

/** Serves page/yard.js, with the package as it is built. */
export async function serveYard(headers) {
  const here = import.meta.dirname;
  if (!existsSync(join(here, "page/generated"))) execSync("npm run generate", { cwd: here });
  const options = { bundle: true, format: "esm", write: false, loader: { ".toml": "text" } };
  const { outputFiles } = await build({ entryPoints: [join(here, "page/yard.js")], ...options });
  const files = {
    "/index.html": '<!doctype html><link rel="icon" href="data:,"><script type="module" src="yard.js"></script>',
    "/yard.js": outputFiles[0].text,
    "/greenroom.wasm": readFileSync(join(ROOT, "bindings/web/dist/greenroom.wasm")),
  };
  return serve((path) => files[path], headers);
}

export function launchChromium(...args) {
  const sandbox = process.getuid?.() === 0 ? ["--no-sandbox"] : [];
  return puppeteer.launch({
    executablePath: findProgram("chromium"),
    // A hidden tab is to be slowed down as a player's is. Only names under .test resolve, and those to loopback.
    ignoreDefaultArgs: ["--disable-background-timer-throttling", "--disable-backgrounding-occluded-windows"],
    args: [...sandbox, "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", ...args],
  });
}

export function launchFirefox() {
  return puppeteer.launch({ browser: "firefox", executablePath: findProgram("firefox-esr") });
}

/** Opens a page. The test fails if that throws anything that nobody catches. */
export async function open(t, browser, address) {
  const page = await browser.newPage();
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  t.after(async () => {
    await page.close();
    assert.deepEqual(errors, []);
  });
  await page.goto(address);
  return page;
}
