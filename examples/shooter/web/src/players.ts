// What the page calls a player, and the colour that it gives one.

import type { Player } from "greenroom";

/** The server numbers its bots from here up. */
const FIRST_BOT = 2 ** 30;

export function teamColour(player: Player): string {
  return player % 2 === 0 ? "#ff6248" : "#35a7ff";
}

export function nameOf(player: Player, me: Player | undefined): string {
  if (player === me) return "You";
  return player >= FIRST_BOT ? `Bot ${player - FIRST_BOT + 1}` : `Player ${player}`;
}
