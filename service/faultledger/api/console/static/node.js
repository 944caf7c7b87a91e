// One node: where it stands and why, now or at a past time, and all that happened to it.

import { changeQuery, href, place } from "./address.js";
import { now, read, readIfThere } from "./api.js";
import { causes, entryTable, grounds } from "./decision.js";
import { actions, badge, card, count, decisionLink, deviceName, drawer, duration, el, facts, fill, link, links, list, muted, since, table, time } from "./dom.js";
import { PAST_JOBS } from "./jobs.js";
import { orderButton } from "./order-form.js";
import { holdColumns } from "./orders.js";
import { awaitedJobs, callsForPerson, stepColumns } from "./repairs.js";
import { callsFor, isOnlyDown, schedulerSays, severity } from "./standings.js";

const EVENTS_AT_FIRST = 50;
const MOST_EVENTS = 1000;
const DAY_MS = 86_400_000;
const PRINTED_TIME = /^(?:(\d{4}-\d\d-\d\d) )?(\d\d?:\d\d)(:\d\d)?(?: UTC)?(?: \(.*\))?$/i;

const target = (row) => el("bdi", deviceName(row.device));
const isHidden = (fault, at) => fault.hidden_by && (!fault.visible_at || (at && Date.parse(fault.visible_at) > Date.parse(at)));

const faultColumns = (at) => ({
  Target: target,
  Code: (fault) => el("bdi", fault.code),
  Level: (fault) => [el("bdi", fault.level), isHidden(fault, at) && el("div.muted", `hidden by ${fault.hidden_by}`), fault.incident && el("div", link("incident", fault.incident, `incident ${fault.incident}`))],
  "Opened (UTC)": (fault) => time(fault.opened_at),
  Repeats: (fault) => (fault.exact === false ? "at most " : "") + count(fault.repeats),
  Message: (fault) => fault.message,
});
const QUARANTINES = {
  Target: target,
  Rule: (row) => el("bdi", row.rule),
  Why: (row) => row.reason,
  "Since (UTC)": (row) => time(row.since),
  Until: (row) => time(row.until) ?? "no end is set yet",
};
const COUNTS = {
  Target: target,
  Code: (row) => el("bdi", row.code),
  Rule: (row) => el("bdi", row.rule),
  Count: (row) => `${row.count} of ${row.times} within ${duration(row.within)}`,
};

/** A time of day gets its date, so that the address means the same tomorrow. */
function withDate(text) {
  const [, date, minute, second = ""] = PRINTED_TIME.exec(text) ?? [];
  if (!minute) return text;
  const clock = minute.padStart(5, "0") + second;
  const day = (ago) => new Date(now() - ago).toISOString().slice(0, 10);
  return `${date ?? (Date.parse(`${day(0)}T${clock}Z`) > now() + 60_000 ? day(DAY_MS) : day(0))} ${clock}`;
}

/** A printed time has lost its fraction, so it stands for the end of its second: what is shown at that time has happened. */
function exactly(text) {
  const [, date, minute, second] = PRINTED_TIME.exec(withDate(text)) ?? [];
  return second ? `${date}T${minute}${second}.999999Z` : withDate(text);
}

function standing(node, { at, node_action, retired_at }) {
  if (retired_at) return [badge("retired"), muted("at ", time(retired_at))];
  if (!node && !at) return [badge("unknown"), muted("neither listed nor in use")];
  const action = at ? node_action : node.node_action;
  if (!at && isOnlyDown(node)) return [badge(action), badge("down"), muted("in the scheduler")];
  return [badge(action), action === "release" && muted("in service")];
}

function heading(node, explained) {
  const current = explained.at ? null : node;
  const standings = new Map(node?.targets.map((one) => [one.device, one.action]));
  const device = (id) => el(`span.badge.${standings.get(id) ?? "plain"}`, { title: standings.get(id) ?? "in service" }, id);
  const preset = () => ({ node: explained.node, devices: node?.devices });
  return el(
    "section.card",
    el("h1", el("bdi", explained.node), standing(node, explained),
      current && actions(["hold", "release", "silence", "retire"].map((order) => orderButton(order, preset)))),
    facts({
      "Out since (UTC)": explained.at ? time(explained.out_since) : since(explained.out_since),
      Rack: node?.rack && el("a", { href: href("fleet", { rack: node.rack }) }, el("bdi", node.rack)),
      Domains: list(Object.entries(node?.domains ?? {}), (pair) => el("bdi", pair.join("="))),
      Aliases: list(node?.aliases ?? []),
      Jobs: links("job", current?.jobs ?? []),
      Devices: current?.devices.length > 0 && el("span.fields", node.devices.map(device)),
      Driver: current?.driver,
      "The scheduler says": current && schedulerSays(current),
      "Before it returns": current && [current.awaits_check && "it must pass a check", awaitedJobs(current)],
      "Last published live": current && node.live_action !== node.node_action && badge(node.live_action),
      Inventory: current && !node.in_inventory && "not listed",
    }),
  );
}

const standingCard = ({ action, device }, ...children) =>
  el(`section.card.edge.${action}`, { "data-key": `standing ${device}` }, el("h2", badge(action), el("bdi", deviceName(device))), children);

/** What holds it there now. The decision that put it there may name a fault that is long fixed. */
function presentStanding(one, index, node, explained) {
  const own = node.faults.filter((fault) => fault.device === one.device && !fault.hidden_by);
  const positions = new Set([...one.causes, ...own.flatMap((fault) => fault.causes)]);
  const entries = explained.causes.filter((entry) => positions.has(entry.position));
  return standingCard(
    one,
    el("p.lead", one.reason),
    facts({
      "At this standing since (UTC)": [time(one.since), one.seq && [" ", decisionLink(one.seq)]],
      Rule: one.rule,
      Codes: list(one.codes),
      "Held back by the guard": one.wanted && badge(one.wanted),
    }),
    entries.length > 0 && el("details", { open: index === 0 }, el("summary", "Caused by"), entryTable(entries)),
  );
}

/** What held it there at that moment. The decision that put it there may name a hold that was lifted by then. */
function pastStanding(why, { faults, at }) {
  const { action, device, reason } = why.decision;
  const own = faults.filter((fault) => fault.device === (device ?? null) && !isHidden(fault, at));
  const isByFaults = own.some((fault) => callsFor(fault, action));
  const bearing = own.filter((fault) => callsFor(fault, action) || callsFor(fault, "cordon"));
  const told = (fault) => [el("bdi", fault.code), ` (${fault.level})`, fault.message && `: ${fault.message}`];
  return standingCard(
    why.decision,
    isByFaults
      ? el("p.lead", "Open then: ", list(bearing, told, 4))
      : el("p", "No fault that was open then calls for this standing. The timeline has the holds, quarantines and checks up to then."),
    el("details", { open: !isByFaults }, el("summary", "How it got this standing"), el("p", reason), grounds(why), causes(why)),
  );
}

function outage({ outage, seconds_out, retired, drained }) {
  if (!outage) return null;
  if (outage === "began") return el("b.outage.isolate", "The node went out of service. ");
  if (retired) return el("b.outage.other", `The node was retired after ${duration(seconds_out)} out of service. `);
  if (drained) return el("b.outage.other", `The node was drained after ${duration(seconds_out)} out of service. `);
  return el("b.outage.release", `The node came back after ${duration(seconds_out)}. `);
}

export function nodePage(name) {
  let limit = EVENTS_AT_FIRST;
  let drawn = null; // the past that is on the page, which does not change
  let jobsSeen = null;
  const asOf = () => place().query.at ?? "";
  const [top, events, jobs, problem] = [el("div.stack"), el("div"), el("div.stack"), el("p.error", { role: "alert" })];
  const onchange = () => changeQuery({ at: withDate(when.value.trim()) });
  const when = el("input", { size: 26, placeholder: "now; or YYYY-MM-DD hh:mm:ss", value: asOf(), onchange });
  const timeline = card(["Timeline", el("label.actions", muted("As of (UTC)"), when)], problem, events);

  const drawTop = drawer(top, ({ node, explained }) => {
    if (!explained) return card("Not found", el("p", "This cluster knows no node or alias ", el("bdi", name), "."));
    const current = explained.at ? null : node;
    const section = (title, columns, rows) => rows?.length > 0 && card(title, table(columns, rows));
    const messages = new Map(explained.faults.map((fault) => [fault.position, fault.message]));
    const faults = current?.faults.filter((fault) => fault.open).map((fault) => ({ ...fault, message: messages.get(fault.position) ?? fault.message }));
    return [
      explained.at && el("p.banner.degrade", "As it was at ", time(explained.at), " UTC. ", el("button", { onclick: () => changeQuery({ at: null }) }, "Back to now")),
      heading(node, explained),
      current?.escalations.length > 0 && card("Needs a person", callsForPerson(current)),
      current
        ? current.targets.toSorted((a, b) => severity(a) - severity(b)).map((one, index) => presentStanding(one, index, current, explained))
        : explained.standings.map((why) => pastStanding(why, explained)),
      section("Open faults", faultColumns(explained.at), faults ?? explained.faults),
      section("Holds", holdColumns({ Target: target }), current?.holds),
      section("Quarantines", QUARANTINES, current?.quarantines),
      section("Repairs and checks under way", stepColumns({ Target: target }), current && [...current.repairs, current.check].filter(Boolean)),
      section("Counted toward quarantine", COUNTS, current?.counts),
    ];
  });
  const event = (one) =>
    el("li", { "data-key": `${one.time} ${one.kind} ${one.seq ?? one.position}` },
      el("a", { href: href("node", name, { at: one.time }), title: "Show the node as it was then" }, time(one.time)),
      el("span", one.action ? badge(one.retired ? "retired" : one.action) : one.kind === "order" ? badge("order") : muted(one.kind.replaceAll("_", " "))),
      el("span", outage(one), one.device != null && muted("device ", el("bdi", one.device), ": "), one.text, one.seq != null && [" ", decisionLink(one.seq)]));
  const older = () => ((limit = Math.min(4 * limit, MOST_EVENTS)), changeQuery({}));
  const drawEvents = drawer(events, ({ items, more, limit }) => [
    items.length ? el("ol.timeline", items.map(event)) : el("p.muted", "Nothing has happened to this node."),
    more && (limit < MOST_EVENTS ? el("button.more", { onclick: older }, "Show older") : el("p.muted", "For older events, set an earlier time.")),
  ]);
  const drawJobs = drawer(jobs, (items) => items.length > 0 && card("Jobs that ran here", table(PAST_JOBS, items, "", 5)));

  async function refresh() {
    const wish = () => `${limit} ${asOf()}`;
    const asked = wish();
    if (asked === drawn) return;
    const explain = (at) => readIfThere(["nodes", name, "explain"], { at, limit });
    let badTime = null;
    const [node, explained] = await Promise.all([
      readIfThere(["nodes", name]),
      explain(asOf() ? exactly(asOf()) : null).catch((error) => (error.status === 400 && asOf() ? ((badTime = error.message), explain(null)) : Promise.reject(error))),
    ]);
    if (asked !== wish()) return;
    drawn = explained?.at && Date.parse(explained.at) < now() - 60_000 ? asked : null;
    fill(problem, badTime);
    drawTop({ node, explained });
    drawEvents({ items: explained?.timeline ?? [], more: explained?.more, limit });
    timeline.hidden = !explained;
    const running = JSON.stringify(node?.jobs ?? []);
    if (explained && running !== jobsSeen) drawJobs((await read(["job-history"], { node: name })).items);
    jobsSeen = explained ? running : null;
  }
  function follow(reload) {
    when.value = asOf();
    reload();
  }
  timeline.hidden = true;
  return { element: el("div.stack", top, timeline, jobs), refresh, follow };
}
