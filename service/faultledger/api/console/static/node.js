// One node: where it stands and why, now or at a past time, and all that happened to it.

import { readIfThere } from "./api.js";
import { causes, grounds } from "./decision.js";
import { badge, card, decisionLink, deviceName, drawer, duration, el, facts, fill, link, list, muted, table, time } from "./dom.js";
import { orderButton } from "./order-form.js";
import { holdColumns } from "./orders.js";

const EVENTS_AT_FIRST = 50;
const MOST_EVENTS = 1000;

const target = (row) => el("bdi", deviceName(row.device));

const FAULTS = {
  Target: target,
  Code: (fault) => el("bdi", fault.code),
  Level: (fault) => [el("bdi", fault.level), fault.hidden_by && !fault.visible_at && el("div.muted", `hidden by ${fault.hidden_by}`)],
  "Opened (UTC)": (fault) => time(fault.opened_at),
  Repeats: (fault) => String(fault.repeats),
  Message: (fault) => fault.message,
};
const QUARANTINES = {
  Target: target,
  Rule: (row) => el("bdi", row.rule),
  Why: (row) => row.reason,
  "Since (UTC)": (row) => time(row.since),
  Until: (row) => time(row.until) ?? "no end is set yet",
};
const REPAIRS = {
  Target: target,
  Method: (row) => row.method,
  "Ordered (UTC)": (row) => time(row.since),
  Decision: (row) => decisionLink(row.decision),
};
const COUNTS = {
  Target: target,
  Code: (row) => el("bdi", row.code),
  Rule: (row) => el("bdi", row.rule),
  Count: (row) => `${row.count} of ${row.times} within ${duration(row.within)}`,
};

function heading(name, node, explained) {
  const standing = explained?.at ? explained.node_action : (node?.node_action ?? "release");
  const actions = new Map(node?.targets.map((one) => [one.device, one.action]));
  const device = (id) => el(`span.badge.${actions.get(id) ?? "plain"}`, { title: actions.get(id) ?? "in service" }, id);
  const preset = () => ({ node: name, devices: node?.devices });
  return el(
    "section.card",
    el("h1", el("bdi", name), badge(standing), standing === "release" && muted("in service"),
      el("span.actions", ["hold", "release", "silence"].map((order) => orderButton(order, preset)))),
    facts({
      Rack: node?.rack,
      Aliases: list(node?.aliases ?? []),
      Jobs: !explained?.at && list(node?.jobs ?? [], (job) => link("job", job)),
      Devices: !explained?.at && node?.devices.length > 0 && el("span.fields", node.devices.map(device)),
      "Last published live": node && node.live_action !== node.node_action && badge(node.live_action),
      Inventory: !node?.in_inventory && "not listed",
    }),
  );
}

function explanation(why, index) {
  const { action, device, reason } = why.decision;
  return el(
    `section.card.edge.${action}`,
    el("h2", badge(action), el("bdi", deviceName(device))),
    el("p.lead", reason),
    grounds(why),
    el("details", { open: index === 0 }, el("summary", "Caused by"), causes(why)),
  );
}

const event = (one) =>
  el("li", time(one.time), el("span", one.action ? badge(one.action) : muted(one.kind.replaceAll("_", " "))),
    el("span", one.device != null && muted("device ", el("bdi", one.device), ": "), one.text, one.seq != null && [" ", decisionLink(one.seq)]));

export function nodePage(name) {
  let at = null;
  let limit = EVENTS_AT_FIRST;
  const [top, events, problem] = [el("div.stack"), el("div"), el("p.error", { role: "alert" })];
  const reload = () => refresh().then(() => fill(problem), (error) => fill(problem, error.message));
  const onchange = ({ target: { value } }) => ((at = value.trim() || null), reload());
  const when = el("input", { size: 26, placeholder: "now; or YYYY-MM-DD hh:mm", onchange });
  const timeline = card(["Timeline", el("label.actions", muted("As of (UTC)"), when)], problem, events);

  const drawTop = drawer(top, ({ node, explained }) => {
    if (!node && !explained) return card("Not found", el("p", "This cluster knows no node or alias ", el("bdi", name), "."));
    const now = explained?.at ? null : node;
    const section = (title, columns, rows) => rows?.length > 0 && card(title, table(columns, rows));
    const toNow = () => ((when.value = ""), (at = null), reload());
    return [
      explained?.at && el("p.banner.degrade", "As it was at ", time(explained.at), " UTC. ", el("button", { onclick: toNow }, "Back to now")),
      heading(node?.node ?? explained.node, node, explained),
      explained?.standings.map(explanation),
      section("Holds", holdColumns({ Target: target }), now?.holds),
      section("Quarantines", QUARANTINES, now?.quarantines),
      section("Repairs awaited", REPAIRS, now?.repairs),
      section("Open faults", FAULTS, explained?.faults),
      section("Counted toward quarantine", COUNTS, now?.counts),
    ];
  });
  const older = () => ((limit = Math.min(4 * limit, MOST_EVENTS)), reload());
  const drawEvents = drawer(events, ({ items, more }) => [
    items.length ? el("ol.timeline", items.map(event)) : el("p.muted", "Nothing has happened to this node."),
    more && (limit < MOST_EVENTS ? el("button.more", { onclick: older }, "Show older") : el("p.muted", "For older events, set an earlier time.")),
  ]);

  async function refresh() {
    const asked = { at, limit };
    const [node, explained] = await Promise.all([readIfThere(["nodes", name]), readIfThere(["nodes", name, "explain"], asked)]);
    if (asked.at !== at || asked.limit !== limit) return;
    drawTop({ node, explained });
    drawEvents({ items: explained?.timeline ?? [], more: explained?.more });
    timeline.hidden = !node && !explained;
  }
  timeline.hidden = true;
  return { element: el("div.stack", top, timeline), refresh };
}
