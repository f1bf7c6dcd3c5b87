// Follows docs/web.md in an empty folder, with the packed package and the stock server. A comment before each of that
// page's blocks names the file that it goes in.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { ROOT, launchChromium, open, run, serveFolder } from "./harness.js";

/** docs/performance.md has the present size. It is not to grow unnoticed. */
const MAX_PACKED = 700_000;

const folder = mkdtempSync(join(tmpdir(), "greenroom-"));
const [checkout, project] = [join(folder, "greenroom"), join(folder, "project")];
const shell = (command, cwd = project) => execSync(command, { cwd, stdio: ["ignore", "pipe", "inherit"] });

mkdirSync(checkout);
mkdirSync(project);
for (const name of ["proto", "src"]) symlinkSync(join(ROOT, name), join(checkout, name));
shell(`npm pack -w greenroom --silent --pack-destination ${checkout}`, ROOT);
const manual = readFileSync(join(ROOT, "docs/web.md"), "utf8");
for (const [, name, text] of manual.matchAll(/<!-- (\S+) -->\n```\w+\n(.*?)```/gs)) {
  writeFileSync(join(project, name), text);
}
shell("npm_config_prefer_offline=true npm_config_loglevel=error sh -e setup.sh && npx buf generate");
const vite = await import(pathToFileURL(createRequire(join(project, "main.ts")).resolve("vite")));

const browser = await launchChromium();
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

async function serveDemo(t) {
  const { nextLine } = await run(t, "greenroom", "serve", "--web", "--bind", "127.0.0.1:0", "--json");
  return JSON.parse(await nextLine()).web_url;
}

async function assertWalks(t, address) {
  const page = await open(t, browser, `${address}#${await serveDemo(t)}`);
  const read = () => /^[1-9]\d* entities, x = (.*)/.exec(document.querySelector("#view").textContent)?.[1];
  const from = Number(await (await page.waitForFunction(read)).jsonValue());
  await page.keyboard.down("KeyD");
  await page.waitForFunction(`Number((${read})()) > ${from + 10}`);
}

test("the package is no larger than the manual says, and its types pass a strict check", (t) => {
  const { size } = statSync(join(checkout, "greenroom-0.1.0.tgz"));
  t.diagnostic(`${size} bytes`);
  assert.ok(size < MAX_PACKED);
  const options = "--noEmit --strict --target es2022 --module esnext --moduleResolution bundler --types vite/client";
  shell(`${join(ROOT, "node_modules/.bin/tsc")} ${options} main.ts`);
});

test("the first page plays under Vite's server", async (t) => {
  const server = await vite.createServer({ root: project, logLevel: "error", server: { host: "127.0.0.1", port: 0 } });
  t.after(() => server.close());
  await server.listen();
  await assertWalks(t, server.resolvedUrls.local[0]);
});

test("it plays as Vite has built it", async (t) => {
  await vite.build({ root: project, logLevel: "error" });
  await assertWalks(t, `${await serveFolder(join(project, "dist"))}/`);
});

test("the hub page runs from a plain module script, and meets bots", async (t) => {
  cpSync(join(project, "node_modules/greenroom/dist"), join(project, "bindings/web/dist"), { recursive: true });
  cpSync(join(ROOT, "examples/hub.html"), join(project, "examples/hub.html"));
  const url = await serveDemo(t);
  await run(t, "greenroom", "bots", url, "--hub", "plaza", "--clients", "3");
  const page = await open(t, browser, `${await serveFolder(project)}/examples/hub.html#${url}`);
  await page.waitForFunction(() => document.querySelector("#status").textContent.startsWith("4 in the plaza"));
  await page.mouse.click(100, 100);
  // The page's own dot follows the pointer.
  const isPainted = () => document.querySelector("canvas").getContext("2d").getImageData(100, 100, 1, 1).data[3] > 0;
  await page.waitForFunction(isPainted);
});
