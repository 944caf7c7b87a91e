// The whole fleet: counts, the map, and the nodes that are not in full service.

import { changeQuery, href } from "../address.js";
import { read, readOrNull } from "../api.js";
import { useLive } from "../hooks.js";
import { FleetMap, inMapOrder } from "../map.js";
import { orderButtons, reasons } from "../node-parts.js";
import { html, useLayoutEffect, useMemo, useState } from "../preact.js";
import { STANDINGS, WORST_FIRST } from "../standings.js";
import { badge, bdi, card, count, errorLine, link, list, muted, plural, searchBox, since, table } from "../ui.js";

export const tab = "Fleet";

const FILTERS = new Map([
  ...WORST_FIRST.map((standing) => [standing, { label: STANDINGS[standing], test: (node) => node.node_action === standing }]),
  ["held-back", { label: "held back by the guard", test: (node) => node.held_back }],
  ["person", { label: "needs a person", test: (node) => node.needs_person }],
]);
const COLUMNS = {
  Node: (node) => [link("node", node.node), node.aliases?.length > 0 && html`<div class="muted">${list(node.aliases, bdi, 2)}</div>`],
  Rack: (node) => node.rack && bdi(node.rack),
  Standing: (node) => badge(node.node_action),
  "Out since (UTC)": (node) => since(node.out_since),
  Why: reasons,
};

function worstFirst(a, b) {
  const began = (node) => Date.parse(node.out_since ?? node.targets[0]?.since) || 0;
  // A faulty node that still takes work is the most urgent.
  const rank = (node) => (node.held_back ? -1 : WORST_FIRST.indexOf(node.node_action));
  return rank(a) - rank(b) || began(b) - began(a);
}

/** The nodes on the map, the rows of the table, and a line that counts them. */
function select(nodes, aliases, { q = "", rack, standing }) {
  const text = q.trim().toLowerCase();
  const matches = (name) => name?.toLowerCase().includes(text);
  const filter = FILTERS.get(standing);
  const isFiltered = Boolean(text || rack || filter);
  const shown = nodes.filter(
    (node) =>
      (!filter || filter.test(node)) &&
      (!rack || node.rack?.toLowerCase() === rack.toLowerCase()) &&
      (!text || matches(node.node) || matches(node.rack) || aliases?.get(node.node)?.some(matches)),
  );
  const rows = shown.filter((node) => isFiltered || node.node_action !== "release" || node.only_down).sort(worstFirst);
  const racks = new Set(nodes.map((node) => node.rack).filter(Boolean)).size;
  const all = plural(nodes.length, "node");
  return {
    shown,
    isFiltered,
    rows: text ? rows.map((node) => ({ ...node, aliases: aliases?.get(node.node)?.filter(matches) })) : rows,
    summary: !nodes.length ? "No nodes yet: they appear with their first report or inventory entry."
      : isFiltered ? `${count(shown.length)} of ${all}` : all + (racks ? ` in ${plural(racks, "rack")}` : ""),
  };
}

const guardTile = (guard) => html`
  <div class="tile" title="Nodes that faults have taken out, and the most that the guard allows">
    <b>${!guard ? "–" : guard.cap == null ? "off" : [count(guard.out), muted(` of ${count(guard.cap)}`)]}</b>
    <span>${guard?.cap == null ? "guard" : guard.tripped ? "guard: tripped" : "guard limit used"}</span>
  </div>`;

export function Page({ query, status }) {
  const [notice, setNotice] = useState();
  useLayoutEffect(() => setNotice(null), [query]);
  const nodes = useLive(async () => (await read(["nodes"])).items.sort(inMapOrder));
  // Only for a search, since a large fleet has many.
  const aliases = useLive(async () => (query.q ? new Map(Object.entries(await read(["aliases"]))) : undefined), Boolean(query.q));
  const { shown, rows, isFiltered, summary } = useMemo(() => (nodes ? select(nodes, aliases, query) : {}), [nodes, aliases, query]);

  /** Only an exact name, alias or rack: the one node that contains the text may not be the one that was meant. */
  async function open(input) {
    const text = input.value.trim();
    if (!text) return;
    const found = (await readOrNull(["nodes", text])) ?? (await readOrNull(["nodes", text, "explain"], { limit: 1 }));
    if (!input.isConnected || text !== input.value.trim()) return;
    const rack = nodes?.find((node) => node.rack?.toLowerCase() === text.toLowerCase())?.rack;
    if (found) location.hash = href("node", found.node);
    else if (rack) changeQuery({ q: null, rack });
    else setNotice(html`No node, alias or rack is named exactly ${bdi(text)}.`);
  }

  const onKeyDown = (event) => event.key === "Enter" && open(event.target).catch((error) => setNotice(error.message));
  const tile = (standing) => html`
    <button class="tile ${standing}" aria-pressed=${query.standing === standing} onClick=${() => changeQuery({ standing: query.standing === standing ? null : standing })}>
      <b>${status?.fleet ? count(status.fleet.nodes[standing]) : "–"}</b><span><i class="key ${standing}" />${STANDINGS[standing]}</span>
    </button>`;
  const chip = (key, label) =>
    label && html`<button class="chip" key=${key} title="Remove this filter" onClick=${() => changeQuery({ [key]: null })}>${bdi(label)} ×</button>`;
  return html`
    <div class="tiles">${WORST_FIRST.map(tile)}${guardTile(status?.fleet?.guard)}</div>
    <section class="card">
      <h2>
        Fleet
        <span class="fields">${muted(summary)}${chip("rack", query.rack && `rack ${query.rack}`)}${chip("standing", FILTERS.get(query.standing)?.label)}</span>
        ${searchBox("Find a node, alias or rack", query, onKeyDown)}
        ${orderButtons(["silence", "window"], { rack: query.rack })}
      </h2>
      ${errorLine(notice)}
      ${nodes && html`<${FleetMap} nodes=${shown} />`}
    </section>
    ${nodes && card(
      [isFiltered ? "Matching nodes" : "Not in full service", muted(count(rows.length))],
      table(COLUMNS, rows, isFiltered ? "No node matches." : "Every node is in service."),
    )}`;
}
