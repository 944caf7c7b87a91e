// The holds, silences and planned windows in force, and the faults that they hide.

import { read } from "../api.js";
import { useLive } from "../hooks.js";
import { orderButtons } from "../node-parts.js";
import { html } from "../preact.js";
import { Details, badge, bdi, card, fields, links, muted, plural, subject, table, time } from "../ui.js";

export const tab = "Holds and silences";

const HIDDEN_SHOWN = 50;

export const HOLD_COLUMNS = {
  Standing: (hold) => badge(hold.action),
  Name: (hold) => [bdi(hold.name), hold.actor && hold.actor !== hold.name && muted(` by ${hold.actor}`), hold.on_behalf_of && muted(` for ${hold.on_behalf_of}`)],
  Reason: (hold) => hold.reason,
  "Since (UTC)": (hold) => time(hold.since, true),
  Until: (hold) => time(hold.until, true) ?? "it is lifted",
  "": ({ node, device, name }) => orderButtons(["unhold"], { node, device, name }),
};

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

const periodColumns = (endedBy) => ({
  Hiding: hiddenFaults,
  Reason: (row) => [row.reason, row.actor && muted(` (${row.actor})`)],
  "From (UTC)": (row) => time(row.since, true),
  Until: (row) => time(row.until, true),
  "": ({ name }) => orderButtons([endedBy], { name }),
});
const SILENCES = { Matches: (silence) => givenFields(silence, ["node", "rack", "device", "code"]) || "everything", ...periodColumns("unsilence") };
const WINDOWS = {
  Name: (row) => [bdi(row.name), " ", badge(row.begun ? "under way" : "booked")],
  Nodes: (row) => [givenFields(row, ["rack", "domain"]), links("node", row.nodes, 3)],
  ...periodColumns("end_window"),
};

async function load() {
  const [holds, silences, windows, hidden] = await Promise.all(["holds", "silences", "windows", "hidden-faults"].map(async (route) => (await read([route])).items));
  const ofSilence = Map.groupBy(hidden.flatMap((fault) => fault.silences.map((silence) => [silence, fault])), ([silence]) => silence);
  const ofNode = Map.groupBy(hidden.filter((fault) => fault.hidden_by === "window"), (fault) => fault.node.toLowerCase());
  const byWindow = new Set(windows.map((row) => `window ${row.name}`));
  const heldBy = Map.groupBy(holds, (hold) => hold.name);
  const hiddenIn = (row) => (heldBy.get(`window ${row.name}`) ?? []).flatMap((hold) => ofNode.get(hold.node.toLowerCase()) ?? []);
  return {
    holds: holds.filter((hold) => !byWindow.has(hold.name)),
    silences: silences.map((row) => ({ ...row, hides: (ofSilence.get(row.name) ?? []).map(([, fault]) => fault) })),
    windows: windows.map((row) => ({ ...row, hides: hiddenIn(row) })),
  };
}

export function Page() {
  const { holds, silences, windows } = useLive(load) ?? {};
  if (!holds) return null;
  const noHolds = `No node is held${windows.some((row) => row.begun) ? ", except for planned work" : ""}.`;
  return [
    card(["Holds", orderButtons(["hold"])], table({ Target: subject, ...HOLD_COLUMNS }, holds, noHolds, 25)),
    card(["Silences", orderButtons(["silence"])], table(SILENCES, silences, "Nothing is silenced.", 25)),
    card(["Planned work", orderButtons(["window"])], table(WINDOWS, windows, "No window is booked.")),
  ];
}
