// The display of the link's figures, with a sparkline of the round trip.

import type { Client, Stats } from "greenroom";
import { byId, setText } from "../dom.js";

const CARRIERS = { webtransport: "WebTransport", websocket: "WebSocket" };
/** The milliseconds between two samples, and the number of them in the sparkline. */
const PERIOD = 500;
const SAMPLES = 40;

export class LinkDisplay {
  #last: Stats | undefined;
  #lastTime = 0;
  #roundTrips: number[] = [];

  draw(client: Client): void {
    const now = performance.now();
    const elapsed = now - this.#lastTime;
    if (elapsed < PERIOD) return;
    const { stats } = client;
    const last = this.#last ?? stats;
    this.#last = stats;
    this.#lastTime = now;

    // The counts are over the session, and so start again with a new one. A byte a millisecond is a kB/s.
    const rate = (bytes: number) => `${(Math.max(0, bytes) / elapsed).toFixed(1)} kB/s`;
    setText("carrier", stats.carrier ? CARRIERS[stats.carrier] : "No link");
    setText("round-trip", `${Math.round(stats.roundTrip * 1000)} ms`);
    setText("loss", `${(stats.loss * 100).toFixed(1)}%`);
    setText("down", rate(stats.receivedBytes - last.receivedBytes));
    setText("up", rate(stats.sentBytes - last.sentBytes));
    setText("rollbacks", stats.rollbacks);
    this.#drawSparkline(stats.roundTrip);
  }

  #drawSparkline(roundTrip: number): void {
    this.#roundTrips = [roundTrip, ...this.#roundTrips].slice(0, SAMPLES);
    // With a least scale, a steady link looks steady.
    const top = Math.max(0.03, ...this.#roundTrips);
    const step = 100 / (SAMPLES - 1);
    const points = this.#roundTrips.map((value, age) => `${100 - step * age},${19 - (18 * value) / top}`);
    byId("sparkline").setAttribute("points", points.join(" "));
  }
}
