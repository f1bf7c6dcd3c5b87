// Builds the page into dist/, with the game's Rust rules as its module. It needs Rust's wasm32-unknown-unknown target.
// Run it by `npm run build`, which puts buf and wasm-opt on the PATH.

import { execSync } from "node:child_process";
import { build } from "vite";

const TARGET = "wasm32-unknown-unknown";
const TARGET_DIR = "../../../target/wasm";

function run(command) {
  execSync(command, { stdio: "inherit" });
}

process.chdir(import.meta.dirname);
run("buf generate");

run(`cargo build --locked -p shooter-module --profile web --target ${TARGET} --target-dir ${TARGET_DIR}`);
// Functions of like names are alike, so the module compresses better with them side by side.
const module = `${TARGET_DIR}/${TARGET}/web/shooter_module.wasm`;
run(`wasm-opt --reorder-functions-by-name --strip-debug ${module} -o src/generated/shooter.wasm`);

// three.js alone is over the size at which Vite warns.
await build({ configFile: false, base: "./", build: { target: "es2022", chunkSizeWarningLimit: 1000 } });
