// A name and a health bar over each soldier. One who is out of sight is a dot at the edge of the screen.

import type { Client, Entity } from "greenroom";
import { Vector3 } from "three";
import { byId, make } from "../dom.js";
import { nameOf, teamColour } from "../players.js";
import type { Cast } from "../scene/cast.js";
import type { Soldier } from "../scene/soldier.js";
import type { Stage } from "../scene/stage.js";

const OVERHEAD = new Vector3(0, 2.9, 0);

export class Tags {
  readonly #client: Client;
  readonly #cast: Cast;
  readonly #stage: Stage;
  readonly #tags = new Map<Entity, HTMLElement>();

  constructor(client: Client, cast: Cast, stage: Stage) {
    this.#client = client;
    this.#cast = cast;
    this.#stage = stage;
    client.on("despawned", (entity) => {
      this.#tags.get(entity)?.remove();
      this.#tags.delete(entity);
    });
  }

  draw(): void {
    for (const [entity, soldier] of this.#cast.soldiers) {
      const tag = this.#tags.get(entity) ?? this.#add(entity, soldier);
      const { x, y, isInSight } = this.#stage.onScreen(soldier.root.position.clone().add(OVERHEAD));
      tag.style.translate = `${x}px ${y}px`;
      tag.style.setProperty("--hp", `${soldier.hp}%`);
      tag.classList.toggle("away", !isInSight);
      tag.hidden = soldier.hp === 0;
    }
  }

  #add(entity: Entity, { owner }: Soldier): HTMLElement {
    const bar = make("div", make("i"));
    bar.className = "bar";
    const tag = make("div", make("span", nameOf(owner, this.#client.world.player)), bar);
    tag.style.setProperty("--team", teamColour(owner));
    byId("tags").append(tag);
    this.#tags.set(entity, tag);
    return tag;
  }
}
