// What the page calls a player, and the colour that it gives one.

import { isBot } from "greenroom";
import type { Player } from "greenroom";

export function teamColour(player: Player): string {
  return player % 2 === 0 ? "#ff6248" : "#35a7ff";
}

export function nameOf(player: Player, me: Player | undefined): string {
  if (player === me) return "You";
  return isBot(player) ? `Bot ${(player % 64) + 1}` : `Player ${player}`;
}
