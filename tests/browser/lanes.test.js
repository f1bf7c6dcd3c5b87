// The package's own parser, under seeded random input.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { build } from "esbuild";
import { ROOT } from "./harness.js";
import { dice } from "./relay.js";

const entryPoints = [join(ROOT, "bindings/web/src/link.ts")];
const { outputFiles } = await build({ entryPoints, format: "esm", write: false });
const { LaneReader, frame } = await import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);

const roll = dice();
const below = (limit) => Math.floor(roll() * limit);
const noise = (length) => Uint8Array.from({ length }, () => below(256));

function readInPieces(bytes) {
  const reader = new LaneReader();
  const messages = [];
  for (let at = 0; at < bytes.length; ) messages.push(...reader.read(bytes.subarray(at, (at += below(12)))));
  return messages;
}

test("a lane gives the same messages however it is cut", () => {
  for (let run = 0; run < 2000; run++) {
    const messages = Array.from({ length: below(6) }, () => noise(below(3) * below(20)));
    assert.deepEqual(readInPieces(Buffer.concat(messages.map(frame))), messages);
  }
});

test("any bytes give messages that were in them, or a length that is refused", () => {
  const outcomes = new Set();
  for (let run = 0; run < 2000; run++) {
    const bytes = noise(40).map((byte) => (byte < 240 ? 0 : byte - 240));
    try {
      const framed = Buffer.concat(readInPieces(bytes).map(frame));
      assert.ok(framed.equals(bytes.subarray(0, framed.length)));
      outcomes.add("read");
    } catch (error) {
      assert.match(error.message, /the server sent a message of \d+ bytes/);
      outcomes.add("refused");
    }
  }
  assert.equal(outcomes.size, 2);
});
