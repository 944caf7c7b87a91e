// The holds, silences and planned windows in force, and the faults that they hide.

import { read } from "../api.js";
import { useLive } from "../hooks.js";
import { orderButtons } from "../node-parts.js";
import { html } from "../preact.js";
import { Details, badge, bdi, card, fields, links, list, muted, plural, subject, table, time } from "../ui.js";

export const tab = "Holds and silences";

const HIDDEN_SHOWN = 50;

export const HOLD_COLUMNS = {
  Standing: (hold) => badge(hold.action),
  Name: (hold) => [bdi(hold.name), hold.actor && hold.actor !== hold.name && muted(` by ${hold.actor}`), hold.on_behalf_of && muted(` for ${hold.on_behalf_of}`)],
  Reason: (hold) => hold.reason,
  "Since (UTC)": (hold) => time(hold.since, true),
  Ends: (hold) => time(hold.until, true) ?? "when it is lifted",
  "": ({ node, device, name, nodes = [node], devices = device == null ? [] : [device] }) => orderButtons(["unhold"], { node: nodes, device: devices, name }),
};

const distinct = (rows, field) => [...new Set(rows.map((row) => row[field]).filter((value) => value != null))];

/** An order is logged as one entry for each node and device, all at one instant. This gives one row for each order. */
function byOrder(rows, alike) {
  const groups = Map.groupBy(rows, (row) => JSON.stringify(["since", "until", "actor", "reason", ...alike].map((field) => row[field])));
  return [...groups.values()].map((parts) => ({ ...parts[0], parts, nodes: distinct(parts, "node"), devices: distinct(parts, "device") }));
}

/** `unhold` takes nodes times devices. Where some of those are not held, each device gets a row. */
const holdsByOrder = (holds) =>
  byOrder(holds, ["name", "action"]).flatMap((row) => {
    const isEveryPair = row.parts.length === row.nodes.length * (row.devices.length || 1);
    return isEveryPair && row.parts.every((part) => (part.device == null) === !row.devices.length) ? [row] : byOrder(row.parts, ["device"]);
  });

const heldTargets = ({ nodes, devices }) => [links("node", nodes, 4), devices.length > 0 && muted(" / ", list(devices, bdi, 4))];

function givenFields(row, names) {
  const given = names.filter((name) => row[name] != null);
  return given.length > 0 && fields(given.map((name) => [name, row[name]]));
}

function hiddenFaults({ hides, discard }) {
  if (!hides.length) return muted("nothing");
  const line = (fault) => html`<li>${subject(fault)} ${bdi(fault.code)}${muted(` ${fault.level}`, fault.message && `: ${fault.message}`)}</li>`;
  const otherNodes = [...new Set(hides.slice(HIDDEN_SHOWN).map((fault) => fault.node))];
  return html`
    <${Details} summary=${[plural(hides.length, "fault"), discard && ", to be discarded"]}>
      <ul>${hides.slice(0, HIDDEN_SHOWN).map(line)}${otherNodes.length > 0 && html`<li>and more, on ${links("node", otherNodes, 4)}</li>`}</ul>
    <//>`;
}

const periodColumns = (endButton) => ({
  Hiding: hiddenFaults,
  Reason: (row) => [row.reason, row.actor && muted(` (${row.actor})`)],
  "From (UTC)": (row) => time(row.since, true),
  Until: (row) => time(row.until, true),
  "": endButton,
});
const SILENCES = {
  Matches: (row) => givenFields({ ...row, node: list(row.nodes, bdi, 4), device: list(row.devices, bdi, 4) }, ["node", "rack", "device", "code"]) || "everything",
  ...periodColumns(({ name, parts }) => orderButtons(["unsilence"], parts.length > 1 ? { names: distinct(parts, "name") } : { name })),
};
export const WINDOWS = {
  Name: (row) => [bdi(row.name), " ", badge(row.begun ? "under way" : "booked")],
  Nodes: (row) => [givenFields(row, ["rack", "domain"]), links("node", row.nodes, 3)],
  ...periodColumns(({ name }) => orderButtons(["end_window"], { name })),
};

async function load() {
  const [holds, silences, windows, hidden] = await Promise.all(["holds", "silences", "windows", "hidden-faults"].map(async (route) => (await read([route])).items));
  function withHidden(rows, field) {
    const byName = Map.groupBy(hidden.flatMap((fault) => fault[field].map((name) => ({ name, fault }))), ({ name }) => name);
    return rows.map((row) => ({ ...row, hides: distinct((row.parts ?? [row]).flatMap(({ name }) => byName.get(name) ?? []), "fault") }));
  }
  return {
    holds: holdsByOrder(holds.filter((hold) => !hold.planned)),
    silences: withHidden(byOrder(silences, ["rack", "code", "discard"]), "silences"),
    windows: withHidden(windows, "windows"),
  };
}

export function Page() {
  const { holds, silences, windows } = useLive(load) ?? {};
  if (!holds) return null;
  const noHolds = `No node is held${windows.some((row) => row.begun) ? ", except for planned work" : ""}.`;
  return [
    card(["Holds", orderButtons(["hold"])], table({ Target: heldTargets, ...HOLD_COLUMNS }, holds, noHolds, 25)),
    card(["Silences", orderButtons(["silence"])], table(SILENCES, silences, "Nothing is silenced.", 25)),
    card(["Planned work", orderButtons(["window"])], table(WINDOWS, windows, "No window is booked.")),
  ];
}
