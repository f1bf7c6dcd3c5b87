// The card that covers the game while it is connecting, is reconnecting, or has failed.

import type { Client } from "greenroom";
import { byId, sentenceOf, setText } from "../dom.js";

function show(state: "connecting" | "playing" | "reconnecting" | "failed", title = "", text = ""): void {
  document.body.dataset.state = state;
  setText("status-title", title);
  setText("status-text", text);
}

export function showFailure(error: unknown): void {
  show("failed", "No game", sentenceOf(error));
  // A fresh page asks for a fresh URL, and so also finds a server that was started again.
  byId("retry").onclick = () => location.reload();
  byId("retry").focus();
}

export function showSession(client: Client): void {
  show("connecting", "Connecting", "Looking for the server.");
  client.on("connected", () => show("connecting", "Joining", "Waiting for the world."));
  client.on("playing", () => show("playing"));
  client.on("disconnected", (reason) => {
    if (client.isReconnecting) show("reconnecting", "Reconnecting", sentenceOf(reason));
    else showFailure(reason);
  });
  client.on("connectFailed", showFailure);
  client.on("worldClosed", showFailure);
  client.on("bodyRefused", showFailure);
}
