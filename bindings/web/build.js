// Builds the package into dist/: the module, one script, and the types. It needs Rust's wasm32-unknown-unknown target.

import { execSync } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { build } from "esbuild";

const ROOT = "../..";
const TARGET = "wasm32-unknown-unknown";
/** The files that the public types are in. */
const PUBLIC = ["index", "client", "errors", "events", "hub", "link", "options", "stats", "tasks", "values", "world"];

/** @param {string} command */
function run(command) {
  execSync(command, { stdio: "inherit" });
}

process.chdir(import.meta.dirname);
rmSync("dist", { recursive: true, force: true });
mkdirSync("dist");

run(`cargo build --locked --example greenroom_stock --profile web --target ${TARGET} --target-dir ${ROOT}/target/wasm`);
// Functions of like names are alike, so gzip gains 8% from having them side by side. To optimise gains nothing more.
const module = `${ROOT}/target/wasm/${TARGET}/web/examples/greenroom_stock.wasm`;
run(`wasm-opt --reorder-functions-by-name --strip-debug ${module} -o dist/greenroom.wasm`);

run("buf generate");
run("tsc");
for (const name of readdirSync("dist")) {
  const isKept = name.endsWith(".wasm") || PUBLIC.includes(name.replace(".d.ts", ""));
  if (!isKept) rmSync(`dist/${name}`, { recursive: true });
}
// With the protobuf runtime inside, a page can import it with no bundler and no import map.
await build({
  entryPoints: ["src/index.ts"],
  outfile: "dist/index.js",
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  banner: { js: "/*! Greenroom: MIT OR Apache-2.0. Includes @bufbuild/protobuf: Apache-2.0 AND BSD-3-Clause. */" },
});

cpSync(`${ROOT}/proto/greenroom`, "proto/greenroom", { recursive: true });
for (const licence of ["LICENSE-APACHE", "LICENSE-MIT"]) cpSync(`${ROOT}/${licence}`, `dist/${licence}`);
