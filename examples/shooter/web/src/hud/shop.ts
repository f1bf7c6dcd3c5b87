// The shop. A purchase is a call, which the server may refuse. What was bought arrives in the `Inventory`.

import type { Client } from "greenroom";
import { byId, sentenceOf } from "../dom.js";
import { Item, Shop } from "../generated/game_pb.js";
import { notify } from "./news.js";

const WARES = [
  { item: Item.MEDKIT, id: "medkit", key: "Digit1" },
  { item: Item.ARMOUR, id: "armour", key: "Digit2" },
];

export function openShop(client: Client): void {
  async function buy(item: Item, button: HTMLElement): Promise<void> {
    // With the focus on it, the key for a rocket would buy again.
    button.blur();
    if (!client.isPlaying) return;
    try {
      await client.call(Shop.method.buy, { item });
      button.animate({ scale: [1.12, 1] }, 250);
    } catch (error) {
      notify(sentenceOf(error));
    }
  }

  for (const { item, id, key } of WARES) {
    const button = byId(id);
    button.addEventListener("click", () => buy(item, button));
    addEventListener("keydown", (event) => {
      const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
      if (event.code === key && !event.repeat && !isShortcut) button.click();
    });
  }
}
