// Keeps the HUD in step with the world: the player's health and kit, the round, and the other displays.

import type { Client } from "greenroom";
import { byId, setText } from "../dom.js";
import { HealthSchema, InventorySchema, Item, RoundSchema } from "../generated/game_pb.js";
import { teamColour } from "../players.js";
import type { Cast } from "../scene/cast.js";
import type { Stage } from "../scene/stage.js";
import { LinkDisplay } from "./link.js";
import { showNews } from "./news.js";
import { openShop } from "./shop.js";
import { Tags } from "./tags.js";

export class Hud {
  readonly #client: Client;
  readonly #link = new LinkDisplay();
  readonly #tags: Tags;
  #hp = 0;

  constructor(client: Client, cast: Cast, stage: Stage) {
    this.#client = client;
    this.#tags = new Tags(client, cast, stage);
    showNews(client);
    openShop(client);
    // These seldom change, so they are drawn when they do.
    client.on("playing", () => this.#drawKit());
    for (const type of [HealthSchema, InventorySchema]) {
      client.onChange(type, (entity) => entity === client.world.body && this.#drawKit());
    }
  }

  draw(): void {
    this.#drawRound();
    this.#tags.draw();
    this.#link.draw(this.#client);
  }

  #drawKit(): void {
    const { world } = this.#client;
    if (world.body === undefined) return;
    const hp = world.get(world.body, HealthSchema)?.hp ?? 0;
    if (hp < this.#hp) byId("wound").animate({ opacity: [1, 0.6, 0], visibility: ["visible", "visible"] }, 700);
    this.#hp = hp;
    setText("hp", hp);
    byId("vitals").style.setProperty("--hp", `${hp}%`);
    byId("vitals").style.setProperty("--team", teamColour(world.player ?? 0));

    const { gold = 0, items = [] } = world.get(world.body, InventorySchema) ?? {};
    setText("gold", gold);
    setText("medkit-count", items.filter((item) => item === Item.MEDKIT).length);
    setText("armour-count", items.filter((item) => item === Item.ARMOUR).length);
  }

  /** Only the round's end is sent. The page counts down by the world's clock. */
  #drawRound(): void {
    const { world } = this.#client;
    const round = world.with(RoundSchema)[0]?.[1];
    if (!round) return;
    const left = Math.max(0, Math.floor(round.endsAt - world.clock));
    setText("round-number", `Round ${round.number}`);
    setText("round-time", `${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")}`);
    byId("round").classList.toggle("ending", left < 10);
  }
}
