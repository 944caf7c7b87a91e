// The holds, silences and planned windows in force, and the faults that they hide.

import { read } from "./api.js";
import { actions, badge, card, drawer, el, links, muted, plural, table, time } from "./dom.js";
import { subject } from "./feed.js";
import { orderButton } from "./order-form.js";

const HIDDEN_SHOWN = 50;

const name = (row) => el("bdi", row.name);

export const holdColumns = (first) => ({
  ...first,
  Standing: (hold) => badge(hold.action),
  Name: (hold) => [name(hold), hold.actor && hold.actor !== hold.name && muted(` by ${hold.actor}`), hold.on_behalf_of && muted(` for ${hold.on_behalf_of}`)],
  Reason: (hold) => hold.reason,
  "Since (UTC)": (hold) => time(hold.since, true),
  Until: (hold) => time(hold.until, true) ?? "it is lifted",
  "": ({ node, device, name }) => actions(orderButton("unhold", () => ({ node, device, name }))),
});

function given(row, fields) {
  const present = fields.filter((field) => row[field] != null);
  return present.length > 0 && el("div.fields", present.map((field) => el("span", muted(`${field} `), el("bdi", row[field]))));
}

function hiding({ hides, discard }) {
  if (!hides.length) return muted("nothing");
  const line = (fault) => el("li", subject(fault), " ", el("bdi", fault.code), muted(` ${fault.level}${fault.message ? `: ${fault.message}` : ""}`));
  return el(
    "details",
    el("summary", plural(hides.length, "fault"), discard && ", to be discarded"),
    el("ul", hides.slice(0, HIDDEN_SHOWN).map(line), hides.length > HIDDEN_SHOWN && el("li", "and more, on ", links("node", [...new Set(hides.slice(HIDDEN_SHOWN).map((fault) => fault.node))], 4))),
  );
}

const period = (order) => ({
  Hiding: hiding,
  Reason: (row) => [row.reason, row.actor && muted(` (${row.actor})`)],
  "From (UTC)": (row) => time(row.since, true),
  Until: (row) => time(row.until, true),
  "": ({ name }) => actions(orderButton(order, () => ({ name }))),
});
const SILENCES = { Matches: (silence) => given(silence, ["node", "rack", "device", "code"]) || "everything", ...period("unsilence") };
const WINDOWS = {
  Name: (row) => [name(row), " ", badge(row.begun ? "under way" : "booked")],
  Nodes: (row) => [given(row, ["rack", "domain"]), links("node", row.nodes, 3)],
  ...period("end_window"),
};

function withHidden(holds, silences, windows, hidden) {
  const ofSilence = Map.groupBy(hidden.flatMap((fault) => fault.silences.map((silence) => [silence, fault])), ([silence]) => silence);
  const ofNode = Map.groupBy(hidden.filter((fault) => fault.hidden_by === "window"), (fault) => fault.node.toLowerCase());
  const byWindow = new Set(windows.map((row) => `window ${row.name}`));
  const heldBy = Map.groupBy(holds, (hold) => hold.name);
  const hiddenIn = (row) => (heldBy.get(`window ${row.name}`) ?? []).flatMap((hold) => ofNode.get(hold.node.toLowerCase()) ?? []);
  return [
    holds.filter((hold) => !byWindow.has(hold.name)),
    silences.map((row) => ({ ...row, hides: (ofSilence.get(row.name) ?? []).map(([, fault]) => fault) })),
    windows.map((row) => ({ ...row, hides: hiddenIn(row) })),
  ];
}

export function ordersPage() {
  const element = el("div.stack");
  const draw = drawer(element, ([holds, silences, windows]) => [
    card(["Holds", actions(orderButton("hold"))], table(holdColumns({ Target: subject }), holds, `No node is held${windows.some((row) => row.begun) ? ", except for planned work" : ""}.`, 25)),
    card(["Silences", actions(orderButton("silence"))], table(SILENCES, silences, "Nothing is silenced.", 25)),
    card(["Planned work", actions(orderButton("window"))], table(WINDOWS, windows, "No window is booked.")),
  ]);
  const items = async (route) => (await read([route])).items;
  return { element, refresh: async () => draw(withHidden(...(await Promise.all(["holds", "silences", "windows", "hidden-faults"].map(items))))) };
}
