// Starts the game's server, and serves the built page on loopback. Each of the two ends with the other.
//
// SHOOTER_SERVER names a server that is built already. PORT is the page's port: by default 8080, or else a free one.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join, resolve } from "node:path";
import { createInterface } from "node:readline";

const DIST = join(import.meta.dirname, "dist");
const TYPES = { ".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".wasm": "application/wasm" };

function fail(message) {
  console.error(message);
  process.exit(1);
}

function spawnServer() {
  const stdio = ["pipe", "pipe", "inherit"];
  // npm runs a script in its package's folder, and says in INIT_CWD where the user was.
  const { SHOOTER_SERVER, INIT_CWD = "." } = process.env;
  if (SHOOTER_SERVER) return spawn(resolve(INIT_CWD, SHOOTER_SERVER), ["serve"], { stdio });
  return spawn("cargo", ["run", "--locked", "-p", "shooter", "--", "serve"], { stdio, cwd: import.meta.dirname });
}

/** Returns a function that asks the server for its URL. The pins in that rotate, so it is not to be kept. */
function startServer() {
  // The server ends with its input, so it ends with this process however that does.
  const server = spawnServer();
  server.on("error", (error) => fail(`The game's server could not start: ${error.message}`));
  server.on("exit", (code, signal) => fail(`The game's server has ended (${signal ?? `exit code ${code}`}).`));
  // A broken pipe means that it has ended, which "exit" reports.
  server.stdin.on("error", () => {});

  const waiting = [];
  createInterface(server.stdout).on("line", (line) => waiting.shift()?.(line));
  return () => new Promise((answer) => {
    waiting.push(answer);
    server.stdin.write("\n");
  });
}

async function respond(request, response) {
  const path = request.url.split("?")[0].replace(/^\/$/, "/index.html");
  const file = join(DIST, path);
  let body;
  if (path === "/server-url") body = await askForUrl();
  else if (!path.includes("..")) body = await readFile(file).catch(() => undefined);
  const headers = { "content-type": TYPES[extname(file)] ?? "text/plain", "cache-control": "no-store" };
  response.writeHead(body === undefined ? 404 : 200, headers).end(body);
}

async function listen(port) {
  const site = createServer(respond).listen(port, "127.0.0.1");
  await once(site, "listening");
  return site.address().port;
}

if (!existsSync(join(DIST, "index.html"))) fail("The page is not built. Run `npm run shooter`.");
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(0));

const askForUrl = startServer();
// The first answer says that cargo has finished and the server is up.
await askForUrl();
const { PORT } = process.env;
const listening = PORT ? listen(Number(PORT)) : listen(8080).catch(() => listen(0));
const port = await listening.catch((error) => fail(`The page cannot be served: ${error.message}`));
console.log(`The shooter is running. Ctrl+C ends it. Open this in a tab for each player:\nhttp://127.0.0.1:${port}/`);
