// The whole fleet: counts, the map, and the nodes that are not in full service.

import { changeQuery, href, place } from "./address.js";
import { read, readIfThere, session } from "./api.js";
import { actions, badge, count, drawer, el, fill, link, list, muted, plural, since, table } from "./dom.js";
import { fleetMap, inMapOrder } from "./map.js";
import { orderButton } from "./order-form.js";
import { STANDINGS, WORST_FIRST, heldBack, isOnlyDown, why } from "./standings.js";

const ALIASES_KEPT_MS = 30_000;
const KINDS = new Map([
  ...WORST_FIRST.map((standing) => [standing, [STANDINGS[standing], (node) => node.node_action === standing]]),
  ["held-back", ["held back by the guard", heldBack]],
  ["person", ["needs a person", (node) => node.needs_person]],
]);

const COLUMNS = {
  Node: (node) => [link("node", node.node), node.aliases?.length > 0 && el("div.muted", list(node.aliases, (alias) => el("bdi", alias), 2))],
  Rack: (node) => node.rack && el("bdi", node.rack),
  Standing: (node) => badge(node.node_action),
  "Out since (UTC)": (node) => since(node.out_since),
  Why: why,
};

function worstFirst(a, b) {
  const began = (node) => Date.parse(node.out_since ?? node.targets[0]?.since) || 0;
  // A faulty node that still takes work is the most urgent.
  const rank = (node) => (heldBack(node) ? -1 : WORST_FIRST.indexOf(node.node_action));
  return rank(a) - rank(b) || began(b) - began(a);
}

export function fleetPage() {
  let nodes = null;
  let aliases = new Map();
  let aliasesRead = 0;
  const filter = () => place().query;

  const tiles = Object.entries(STANDINGS).map(([standing, words]) => {
    const onclick = () => changeQuery({ standing: filter().standing === standing ? null : standing });
    return el(`button.tile.${standing}`, { onclick }, el("b", "–"), el("span", el(`i.key.${standing}`), words));
  });
  const guard = el("div.tile");
  const notice = el("p.error", { role: "alert" });
  const search = el("input", {
    type: "search",
    placeholder: "Find a node, alias or rack",
    "aria-label": "Find a node, alias or rack",
    value: filter().q,
    oninput: () => changeQuery({ q: search.value }, Boolean(filter().q)),
    onkeydown: (event) => event.key === "Enter" && open(search.value.trim()).catch((error) => fill(notice, error.message)),
  });

  /** Only an exact name, alias or rack: the one node that contains the text may be another than was meant. */
  async function open(text) {
    if (!text) return;
    const found = (await readIfThere(["nodes", text])) ?? (await readIfThere(["nodes", text, "explain"], { limit: 1 }));
    if (!search.isConnected || text !== search.value.trim()) return;
    const rack = nodes?.find((node) => node.rack?.toLowerCase() === text.toLowerCase())?.rack;
    if (found) location.hash = href("node", found.node);
    else if (rack) changeQuery({ q: null, rack });
    else fill(notice, "No node, alias or rack is named exactly ", el("bdi", text), ".");
  }

  const scope = el("span.fields");
  const drawScope = drawer(scope, ({ text, chips }) => [
    muted(text),
    chips.map(([key, words]) => el("button.chip", { "data-key": key, title: "Remove this filter", onclick: () => changeQuery({ [key]: null }) }, el("bdi", words), " ×")),
  ]);
  const map = fleetMap((rack) => changeQuery({ rack }));
  const listing = el("section.card");
  const drawListing = drawer(listing, ({ rows, filtered }) => [
    el("h2", filtered ? "Matching nodes" : "Not in full service", muted(count(rows.length))),
    table(COLUMNS, rows, filtered ? "No node matches." : "Every node is in service."),
  ]);

  function draw() {
    if (!nodes) return;
    const { q = "", rack, standing } = filter();
    const text = q.trim().toLowerCase();
    const has = (name) => name?.toLowerCase().includes(text);
    const [kind, isOfKind] = KINDS.get(standing) ?? [];
    const filtered = Boolean(text || rack || kind);
    const shown = nodes.filter(
      (node) =>
        (!kind || isOfKind(node)) &&
        (!rack || node.rack?.toLowerCase() === rack.toLowerCase()) &&
        (!text || has(node.node) || has(node.rack) || aliases.get(node.node)?.some(has)),
    );
    WORST_FIRST.forEach((each, index) => {
      fill(tiles[index].firstChild, count(nodes.filter((node) => node.node_action === each).length));
      tiles[index].setAttribute("aria-pressed", standing === each);
    });
    const racks = new Set(nodes.map((node) => node.rack).filter(Boolean)).size;
    const all = plural(nodes.length, "node");
    drawScope({
      text: !nodes.length ? "No nodes yet: they appear with their first report or inventory entry."
        : filtered ? `${count(shown.length)} of ${all}` : all + (racks ? ` in ${plural(racks, "rack")}` : ""),
      chips: [rack && ["rack", `rack ${rack}`], kind && ["standing", kind]].filter(Boolean),
    });
    map.draw(shown);
    const rows = shown.filter((node) => filtered || node.node_action !== "release" || isOnlyDown(node)).sort(worstFirst);
    drawListing({ rows: text ? rows.map((node) => ({ ...node, aliases: aliases.get(node.node)?.filter(has) })) : rows, filtered });
  }

  function showStatus() {
    const state = session.status?.fleet?.guard;
    const figure = !state ? "–" : state.cap == null ? "off" : [count(state.out), muted(` of ${count(state.cap)}`)];
    guard.title = "Nodes that faults have taken out, and the most that the guard allows";
    fill(guard, el("b", figure), el("span", state?.cap == null ? "guard" : "guard limit used"));
  }
  showStatus();

  /** Only for a search, since a large fleet has many. */
  async function readAliases() {
    if (!filter().q || Date.now() - aliasesRead < ALIASES_KEPT_MS) return;
    aliasesRead = Date.now();
    aliases = new Map(Object.entries(await read(["aliases"]).catch((error) => ((aliasesRead = 0), Promise.reject(error)))));
    draw();
  }

  const ofRack = () => ({ rack: filter().rack });
  return {
    element: el(
      "div.stack",
      el("div.tiles", tiles, guard),
      el("section.card", el("h2", "Fleet", scope, search, actions(orderButton("silence", ofRack), orderButton("window", ofRack))), notice, map.element),
      listing,
    ),
    showStatus,
    follow() {
      search.value = filter().q ?? "";
      fill(notice);
      draw();
      readAliases().catch((error) => fill(notice, error.message));
    },
    async refresh() {
      const [answer] = await Promise.all([read(["nodes"]), readAliases()]);
      nodes = answer.items.sort(inMapOrder);
      draw();
    },
  };
}
