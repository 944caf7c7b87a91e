// The whole fleet: counts, the map, and the nodes that are not in full service.

import { read, session } from "./api.js";
import { badge, count, drawer, el, fill, href, link, muted, plural, table, time } from "./dom.js";
import { fleetMap, heldBack, inMapOrder } from "./map.js";
import { orderButton } from "./order-form.js";

const STANDINGS = { isolate: "isolated", cordon: "cordoned", degrade: "degraded", release: "in service" };
const WORST_FIRST = Object.keys(STANDINGS);

// Kept while the user looks at a node and comes back.
let filter = { cluster: null };

const worstTarget = ({ targets, node_action }) =>
  targets.find((target) => target.wanted) ?? targets.find((target) => target.action === node_action);

function why(node) {
  const target = worstTarget(node);
  if (!target) return null;
  return [
    target.wanted && [badge(`guard holds back ${target.wanted}`), " "],
    target.device != null && muted(`device ${target.device}: `),
    target.reason,
    node.targets.length > 1 && muted(` (+${node.targets.length - 1} more)`),
  ];
}

const COLUMNS = {
  Node: (node) => link("node", node.node),
  Rack: (node) => el("bdi", node.rack),
  Standing: (node) => badge(node.node_action),
  "Since (UTC)": (node) => time(worstTarget(node)?.since, true),
  Why: why,
};

function worstFirst(a, b) {
  const since = (node) => Date.parse(worstTarget(node)?.since ?? 0);
  // A faulty node that still takes work is the most urgent.
  const rank = (node) => (heldBack(node) ? -1 : WORST_FIRST.indexOf(node.node_action));
  return rank(a) - rank(b) || since(b) - since(a);
}

export function fleetPage() {
  if (filter.cluster !== session.cluster) filter = { cluster: session.cluster, text: "", rack: null, standing: null };
  let nodes = null;
  let shown = [];
  const choose = (change) => (Object.assign(filter, change), draw());

  const tiles = Object.entries(STANDINGS).map(([standing, words]) => {
    const onclick = () => choose({ standing: filter.standing === standing ? null : standing });
    return el(`button.tile.${standing}`, { onclick }, el("b", "–"), el("span", el(`i.key.${standing}`), words));
  });
  const guard = el("div.tile");
  const search = el("input", {
    type: "search",
    placeholder: "Find a node or rack",
    "aria-label": "Find a node or rack",
    value: filter.text,
    oninput: () => choose({ text: search.value }),
    onkeydown: (event) => event.key === "Enter" && open(search.value.trim()),
  });
  // What matches nothing here may still be an alias.
  const open = (text) => text && (location.hash = href("node", shown.length === 1 ? shown[0].node : text));
  const scope = el("span.muted");
  const map = fleetMap((rack) => choose({ rack }));
  const listing = el("section.card");
  const drawListing = drawer(listing, ({ rows, filtered }) => [
    el("h2", filtered ? "Matching nodes" : "Not in full service", muted(count(rows.length))),
    table(COLUMNS, rows, filtered ? "No node matches." : "Every node is in service."),
  ]);

  function draw() {
    if (!nodes) return;
    const text = filter.text.trim().toLowerCase();
    const filtered = Boolean(text || filter.rack || filter.standing);
    shown = nodes.filter(
      (node) =>
        (!filter.standing || node.node_action === filter.standing) &&
        (!filter.rack || node.rack === filter.rack) &&
        (!text || node.node.toLowerCase().includes(text) || node.rack?.toLowerCase().includes(text)),
    );
    WORST_FIRST.forEach((standing, index) => {
      fill(tiles[index].firstChild, count(nodes.filter((node) => node.node_action === standing).length));
      tiles[index].setAttribute("aria-pressed", filter.standing === standing);
    });
    const clear = () => ((search.value = ""), choose({ text: "", rack: null, standing: null }));
    const racks = new Set(nodes.map((node) => node.rack).filter(Boolean)).size;
    if (filtered) fill(scope, `${count(shown.length)} of ${plural(nodes.length, "node")} `, el("button", { onclick: clear }, "Show all"));
    else if (nodes.length) fill(scope, plural(nodes.length, "node"), racks > 0 && ` in ${plural(racks, "rack")}`);
    else fill(scope, "No nodes yet: they appear with their first report or inventory entry.");
    map.draw(shown);
    drawListing({ rows: shown.filter((node) => filtered || node.node_action !== "release").sort(worstFirst), filtered });
  }

  function showStatus() {
    const state = session.status?.fleet?.guard;
    const figure = !state ? "–" : state.cap == null ? "off" : [count(state.out), muted(` of ${count(state.cap)}`)];
    guard.title = "Nodes that faults have taken out, and the most that the guard allows";
    fill(guard, el("b", figure), el("span", state?.cap == null ? "guard" : "guard limit used"));
  }
  showStatus();

  return {
    element: el(
      "div.stack",
      el("div.tiles", tiles, guard),
      el("section.card", el("h2", "Fleet", scope, search, orderButton("silence", () => ({ rack: filter.rack }))), map.element),
      listing,
    ),
    showStatus,
    async refresh() {
      nodes = (await read(["nodes"])).items.sort(inMapOrder);
      draw();
    },
  };
}
