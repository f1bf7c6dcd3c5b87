// Holds what is picked, and feeds the server's answers to the parts of the page.

/** @import { PlayView, Snapshot, State } from "./api.js" */
import { Refusal, getEntity, getMap, getState, poll, postPlay } from "./api.js";
import { showFigures } from "./charts.js";
import { element, setText } from "./format.js";
import { WorldMap } from "./map.js";
import { Playground } from "./play.js";
import { Tables, showEntity } from "./tables.js";
import { Timeline } from "./timeline.js";

/** @type {{ world: string | null, client: number | null, entity: string | null }} */
const picked = { world: null, client: null, entity: null };
/** @type {State | null} */
let state = null;
/** @type {State | null} */
let before = null;
/** @type {PlayView | null} */
let steered = null;
let isSteering = false;
/** The latest error of each loop, or null. @type {Record<string, unknown>} */
const errors = { state: null, map: null, play: null, entity: null, replay: null };

const selector = /** @type {HTMLSelectElement} */ (element("world"));
const tables = new Tables(pickClient, pickWorld);
const playground = new Playground();
const timeline = new Timeline();
const map = new WorldMap((id, owner) => {
  picked.entity = id;
  if (owner && owner !== picked.client && !state?.replay) {
    picked.client = owner;
    map.release();
  }
  showPicks();
});

/** @param {string | null} name */
function pickWorld(name) {
  Object.assign(picked, { world: name, client: null, entity: null });
  map.frame("world");
  showPicks();
}

/** @param {number} player */
function pickClient(player) {
  picked.client = player;
  map.frame("client");
  reconcile();
}

/** @returns {void} */
function unpick() {
  Object.assign(picked, { client: null, entity: null });
  showPicks();
}

/** Follows the picked client from world to world, and lets go of what is gone. @returns {void} */
function reconcile() {
  if (!state) return;
  const home = picked.client === null ? null : state.connections.find(({ player }) => player === picked.client)?.world;
  if (!home) picked.client = null;
  else if (home !== picked.world) Object.assign(picked, { world: home, entity: null });
  if (state.worlds.some(({ name }) => name === picked.world)) showPicks();
  else pickWorld(state.worlds[0]?.name ?? null);
}

/** @returns {void} */
function showPicks() {
  if (!state) return;
  const names = state.worlds.map(({ name }) => name);
  if (names.length !== selector.length || names.some((name, i) => name !== selector.options[i].value)) {
    selector.replaceChildren(...names.map((name) => new Option(name, name)));
  }
  if (selector.value !== picked.world) selector.value = picked.world ?? "";
  element("unpick").hidden = picked.client === null && picked.entity === null;
  if (picked.entity === null) element("entity").hidden = true;
  setText(element("map-caption"), caption());
  tables.show(state, before, picked, steered?.player ?? null);
}

/** @returns {string} */
function caption() {
  if (picked.world === null) return "No world is open.";
  if (state?.replay) return "The recording from above. Pick a dot to see its state. Drag to pan, and scroll to zoom.";
  if (picked.client === null) {
    return "The server's world from above. Pick a player to see what it is sent, or any dot to see its state. "
      + "Drag to pan, and scroll to zoom.";
  }
  return `Player ${picked.client} is sent only the coloured entities, and the nearer ones more often. `
    + "It gains one inside “enter” and loses it outside “leave”. Click a dot for its state, drag to pan, "
    + "scroll to zoom.";
}

/** @returns {Promise<void>} */
async function refreshState() {
  const next = await getState();
  // A clock that went back is a new server's.
  [before, state] = [state && state.now <= next.now ? state : null, next];
  setText(element("game"), state.game);
  element("playground").hidden = !state.playground;
  element("timeline").hidden = !state.replay;
  document.body.classList.toggle("replay", state.replay);
  if (!state.playground) steered = errors.play = null;
  showFigures(state, before);
  reconcile();
}

/** @returns {Promise<void>} */
async function refreshMap() {
  if (!state) return;
  const { world, client } = picked;
  const asked = world === null ? null : getMap(world, client);
  // The client is asked along with the map, so that the two show one moment. A slow one does not hold up the map.
  if (state.playground && !isSteering) {
    isSteering = true;
    const report = reporter("play");
    refreshPlay(world, asked).then(() => report(null), report).finally(() => (isSteering = false));
  }
  const snapshot = await asked;
  if (world === picked.world && client === picked.client) {
    map.show(snapshot, state.worlds.find(({ name }) => name === world)?.radii ?? null, client, picked.entity);
  }
}

/**
 * @param {string | null} world The one on the map. @param {Promise<Snapshot | null> | null} asked Its next snapshot.
 * @returns {Promise<void>}
 */
async function refreshPlay(world, asked) {
  const home = steered?.body ? steered.world : null;
  const [view, truth] = await Promise.all([
    postPlay(playground.takeControls()),
    home === null || home === world ? asked : getMap(home, null),
  ]);
  playground.show(view, truth);
  const isFirstBody = view.body && !steered?.body;
  steered = view;
  // The page opens on the steered client's tiers, which say more than a map without any.
  if (isFirstBody && picked.client === null && view.world === picked.world) {
    picked.client = view.player;
    showPicks();
  }
}

/** @returns {Promise<void>} */
async function refreshEntity() {
  const { world, entity: id } = picked;
  if (world === null || id === null) return;
  const entity = await getEntity(world, id);
  if (id === picked.entity) showEntity(id, entity);
}

/** @param {unknown} error @returns {string} */
function explain(error) {
  if (error instanceof Refusal) {
    return error.status === 401 ? "Add #token=… to the address" : `The server refuses: ${error.message}`;
  }
  return "The server is gone. Trying again…";
}

/** @param {string} loop @returns {(error: unknown) => void} */
function reporter(loop) {
  return (error) => {
    if (error && !errors[loop] && !(error instanceof Refusal)) console.warn(error);
    errors[loop] = error;
    const first = Object.values(errors).find(Boolean);
    document.body.classList.toggle("stale", Boolean(first));
    if (first || state) setText(element("status"), first ? explain(first) : state?.replay ? "Replay" : "Live");
  };
}

selector.addEventListener("change", () => {
  pickWorld(selector.value);
  selector.blur();
});
element("fit").addEventListener("click", () => map.frame("world"));
element("unpick").addEventListener("click", unpick);
element("entity-close").addEventListener("click", () => {
  picked.entity = null;
  showPicks();
});
addEventListener("keydown", (event) => event.key === "Escape" && unpick());

poll(500, refreshState, reporter("state"));
poll(50, refreshMap, reporter("map"));
poll(200, refreshEntity, reporter("entity"));
poll(100, async () => (state?.replay ? timeline.refresh() : undefined), reporter("replay"));
