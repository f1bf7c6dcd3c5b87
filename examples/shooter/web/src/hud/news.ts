// The server's events, as a feed of kills and as notices in the middle of the screen.

import type { Client, Player } from "greenroom";
import { byId, make, setText } from "../dom.js";
import { KilledSchema, RoundOverSchema } from "../generated/game_pb.js";
import { nameOf, teamColour } from "../players.js";

const FEED_LINES = 4;

export function notify(text: string): void {
  setText("notice", text);
  byId("notice").animate({ opacity: [1, 1, 1, 1, 0] }, 2200);
}

export function showNews(client: Client): void {
  function label(player: Player): HTMLElement {
    const name = make("b", nameOf(player, client.world.player));
    name.style.setProperty("--team", teamColour(player));
    return name;
  }

  client.onMessage(KilledSchema, ({ killer, victim }) => {
    const me = client.world.player;
    if (victim === me) notify(`${nameOf(killer, me)} got you`);
    if (killer === me) notify(`You got ${nameOf(victim, me)}`);

    const line = make("li", label(killer), " got ", label(victim));
    line.className = killer === me || victim === me ? "panel mine" : "panel";
    line.addEventListener("animationend", () => line.remove());
    byId("feed").prepend(line);
    byId("feed").children[FEED_LINES]?.remove();
  });
  client.onMessage(RoundOverSchema, ({ number }) => notify(`Round ${number} is over`));
}
