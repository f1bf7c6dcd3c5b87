// A client's figures.

import type { Status } from "./generated/bridge_pb.js";
import type { Carrier } from "./link.js";

/** A client's figures, as of its last update. Counts are over the session. */
export interface Stats {
  /** It is undefined while no link is open. */
  carrier: Carrier | undefined;
  /** In seconds, as is its mean deviation, `jitter`. */
  roundTrip: number;
  jitter: number;
  /** The share of packets that is lost. WebSocket loses none, and is late instead. */
  loss: number;
  /** The frames by which proxies are drawn behind the server, and by which the input is ahead of it. */
  replicaDelay: number;
  inputLead: number;
  rollbacks: number;
  replayedFrames: number;
  poseUpdates: number;
  receivedBytes: number;
  sentBytes: number;
}

/** @internal */
export function statsOf(status: Status, carrier: Carrier | undefined): Stats {
  const { roundTrip, jitter, loss, receivedBytes, sentBytes } = status;
  const { replicaDelay, inputLead, rollbacks, replayedFrames, poseUpdates } = status;
  const link = { carrier, roundTrip, jitter, loss, receivedBytes, sentBytes };
  return { ...link, replicaDelay, inputLead, rollbacks, replayedFrames, poseUpdates };
}
