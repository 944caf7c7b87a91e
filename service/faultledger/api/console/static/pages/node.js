// One node: where it stands and why, now or at a past time, and everything that happened to it.

import { Accusations } from "../accusations.js";
import { changeQuery, href } from "../address.js";
import { now, read, readOrNull, request } from "../api.js";
import { Figures } from "../figures.js";
import { refreshPage, useDraft, useLive } from "../hooks.js";
import { TASK_COLUMNS, awaitedJobs, escalations, orderButtons } from "../node-parts.js";
import { useKept } from "../place.js";
import { html, useLayoutEffect } from "../preact.js";
import { isAtLeast, schedulerSays, worstTargetsFirst } from "../standings.js";
import {
  Details, badge, banner, bdi, card, count, decisionLink, deviceName, duration, errorLine, facts, links, list, muted, notFound, note, since, subject, table, time,
} from "../ui.js";
import { ENTRY_COLUMNS, causes, decisionFacts, json, policyName } from "./decision.js";
import { PAST_JOBS } from "./jobs.js";
import { HOLD_COLUMNS } from "./orders.js";

export const under = "fleet";

const EVENTS_AT_FIRST = 50;
const MOST_EVENTS = 1000;
const DAY_MS = 86_400_000;
const PRINTED_TIME = /^(?:(\d{4}-\d\d-\d\d) )?(\d\d?:\d\d)(:\d\d)?(?: UTC)?(?: \(.*\))?$/i;

const target = (row) => bdi(deviceName(row.device));
const isHidden = (fault, at) => fault.hidden_by && (!fault.visible_at || (at && Date.parse(fault.visible_at) > Date.parse(at)));

const faultColumns = (at) => ({
  Target: target,
  Code: (fault) => bdi(fault.code),
  Level: (fault) => [bdi(fault.level), isHidden(fault, at) && html`<div class="muted">hidden by ${fault.hidden_by}</div>`, fault.incident && html`<div>${subject(fault)}</div>`],
  "Opened (UTC)": (fault) => time(fault.opened_at),
  Repeats: (fault) => (fault.exact === false ? "at most " : "") + count(fault.repeats),
  Message: (fault) => fault.message,
});
const QUARANTINES = {
  Target: target,
  Rule: (row) => bdi(row.rule),
  Why: (row) => row.reason,
  "Since (UTC)": (row) => time(row.since),
  Until: (row) => time(row.until) ?? "no end is set yet",
};
const COUNTS = {
  Target: target,
  Code: (row) => bdi(row.code),
  Rule: (row) => bdi(row.rule),
  Count: (row) => `${row.count} of ${row.times} within ${duration(row.within)}`,
  "Falls by one at (UTC)": (row) => time(row.expires[0]),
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
function endOfSecond(text) {
  const [, date, minute, second] = PRINTED_TIME.exec(withDate(text)) ?? [];
  return second ? `${date}T${minute}${second}.999999Z` : withDate(text);
}

function standing(node, { at, node_action, retired_at }) {
  if (retired_at) return [badge("retired"), muted("at ", time(retired_at))];
  if (!node && !at) return [badge("unknown"), muted("neither listed nor in use")];
  const action = at ? node_action : node.node_action;
  if (!at && node.only_down) return [badge(action), badge("down"), muted("in the scheduler")];
  return [badge(action), action === "release" && muted("in service")];
}

function heading(node, explained) {
  const current = explained.at ? null : node;
  const standings = new Map(node?.targets.map((one) => [one.device, one.action]));
  const device = (id) => html`<span class="badge ${standings.get(id) ?? "plain"}" title=${standings.get(id) ?? "in service"}>${id}</span>`;
  return html`
    <section class="card">
      <h1>
        ${bdi(explained.node)}${standing(node, explained)}${explained.shadow && badge("shadow")}
        ${current && orderButtons(["hold", "release", "silence", "retire"], { node: explained.node, devices: node.devices })}
      </h1>
      ${facts({
        "Out since (UTC)": explained.at ? time(explained.out_since) : since(explained.out_since),
        Rack: node?.rack && html`<a href=${href("fleet", { rack: node.rack })}>${bdi(node.rack)}</a>`,
        Domains: list(Object.entries(node?.domains ?? {}), (pair) => bdi(pair.join("="))),
        Aliases: list(node?.aliases ?? []),
        Jobs: links("job", current?.jobs ?? []),
        Devices: current?.devices.length > 0 && html`<span class="fields">${node.devices.map(device)}</span>`,
        Driver: current?.driver,
        "The scheduler says": current && schedulerSays(current),
        "Before it returns": current && [current.awaits_check && "it must pass a check", awaitedJobs(current)],
        "Last published live": current && node.live_action !== node.node_action && badge(node.live_action),
        Inventory: current && !node.in_inventory && "not listed",
      })}
    </section>`;
}

const standingCard = ({ action, device }, ...children) => html`
  <section class="card edge ${action}" key=${deviceName(device)}><h2>${badge(action)}${bdi(deviceName(device))}</h2>${children}</section>`;

/** What keeps it there now. The decision that put it there may name a fault that was fixed long ago. */
function presentStanding(one, isFirst, node, explained) {
  const own = node.faults.filter((fault) => fault.device === one.device && !fault.hidden_by);
  const positions = new Set([...one.causes, ...own.flatMap((fault) => fault.causes)]);
  const policy = explained.policies[explained.targets.findIndex((each) => each.device === one.device)];
  const entries = explained.causes.filter((entry) => positions.has(entry.position));
  return standingCard(
    one,
    html`<p class="lead">${one.reason}</p>`,
    facts({
      "At this standing since (UTC)": [time(one.since), one.seq && [" ", decisionLink(one.seq)]],
      Rule: one.rule,
      Policy: policyName(policy),
      Codes: list(one.codes),
      "Held back by the guard": one.wanted && badge(one.wanted),
    }),
    entries.length > 0 && html`<${Details} summary="Caused by" open=${isFirst}>${table(ENTRY_COLUMNS, entries)}<//>`,
    Object.keys(policy?.settings ?? {}).length > 0 && json("What the policy says", policy.settings),
  );
}

/** What kept it there at that moment. The decision that put it there may name a hold that was lifted by then. */
function pastStanding(why, { faults, holds, at }, levels) {
  const { action, device, reason } = why.decision;
  const own = faults.filter((fault) => fault.device === (device ?? null) && !isHidden(fault, at));
  const callsFor = (fault, least) => isAtLeast(levels[fault.level] ?? "release", least);
  const isByFaults = own.some((fault) => callsFor(fault, action));
  const relevant = own.filter((fault) => callsFor(fault, action) || callsFor(fault, "cordon"));
  const describe = (fault) => [bdi(fault.code), ` (${fault.level})`, fault.message && `: ${fault.message}`];
  const held = holds.filter((hold) => hold.device === (device ?? null));
  const isExplained = isByFaults || held.some((hold) => hold.action === action);
  return standingCard(
    why.decision,
    isByFaults && html`<p class="lead">Open then: ${list(relevant, describe, 4)}</p>`,
    held.length > 0 && html`<p class="lead">Held then: ${list(held, (hold) => [bdi(`'${hold.name}'`), hold.reason && ` (${hold.reason})`], 4)}</p>`,
    !isExplained && html`<p>No fault or hold of that time calls for this standing. The timeline has the quarantines and checks up to then.</p>`,
    html`<${Details} key=${isExplained} summary="How it got this standing" open=${!isExplained}><p>${reason}</p>${decisionFacts(why)}${causes(why)}<//>`,
  );
}

function state({ node, explained, levels }) {
  const current = explained.at ? null : node;
  const section = (title, columns, rows) => rows?.length > 0 && card(title, table(columns, rows));
  const messages = new Map(explained.faults.map((fault) => [fault.position, fault.message]));
  const faults = current?.faults.filter((fault) => fault.open).map((fault) => ({ ...fault, message: messages.get(fault.position) ?? fault.message }));
  return [
    explained.at && banner("degrade", html`As it was at ${time(explained.at)} UTC${explained.shadow && ", in shadow mode: no scheduler acted on these standings"}. <button onClick=${() => changeQuery({ at: null })}>Back to now</button>`),
    heading(node, explained),
    current?.escalations.length > 0 && card("Needs a person", escalations(current, explained)),
    current
      ? worstTargetsFirst(current).map((one, index) => presentStanding(one, index === 0, current, explained))
      : explained.standings.map((why) => pastStanding(why, explained, levels)),
    section("Open faults", faultColumns(explained.at), faults ?? explained.faults),
    section("Holds", { Target: target, ...HOLD_COLUMNS, ...(!current && { "": () => null }) }, current?.holds ?? explained.holds),
    section("Quarantines", QUARANTINES, current?.quarantines),
    section("Repairs and checks under way", { Target: target, ...TASK_COLUMNS }, current && [...current.repairs, current.power_cycle, current.check].filter(Boolean)),
    section("Counted toward quarantine", COUNTS, current?.counts),
  ];
}

function outageMark({ outage, seconds_out, retired, drained }) {
  if (!outage) return null;
  if (outage === "began") return html`<b class="outage isolate">The node went out of service. </b>`;
  if (retired || drained) return html`<b class="outage other">The node was ${retired ? "retired" : "drained"} after ${duration(seconds_out)} out of service. </b>`;
  return html`<b class="outage release">The node came back after ${duration(seconds_out)}. </b>`;
}

const timelineItem = (name, event) => html`
  <li key=${`${event.time} ${event.kind} ${event.seq ?? event.position}`}>
    <a href=${href("node", name, { at: event.time })} title="Show the node as it was then">${time(event.time)}</a>
    <span>${event.action ? badge(event.retired ? "retired" : event.renamed ? "renamed" : event.action) : event.kind === "order" ? badge("order") : muted(event.kind.replaceAll("_", " "))}</span>
    <span>${outageMark(event)}${event.device != null && muted("device ", bdi(event.device), ": ")}${event.text}${event.seq != null && [" ", decisionLink(event.seq)]}</span>
  </li>`;

async function load(name, at, limit, previous) {
  if (previous?.isFinal && previous.at === at && previous.limit === limit) return previous;
  const explain = (moment) => readOrNull(["nodes", name, "explain"], { at: moment, limit });
  let badTime = null;
  function fallBackToNow(error) {
    if (error.status !== 400 || !at) throw error;
    badTime = error.message;
    return explain(null);
  }
  const [node, explained] = await Promise.all([readOrNull(["nodes", name]), explain(at ? endOfSecond(at) : null).catch(fallBackToNow)]);
  if (!explained) return null;
  const levels = explained.at && (await request("/console/levels.json"));
  // A past that is over a minute old no longer changes.
  return { at, limit, node, explained, badTime, levels, isFinal: Date.parse(explained.at) < now() - 60_000 };
}

/** The rest of the page does not wait for the history, which is read again only when `running` changes. */
function PastJobs({ name, running }) {
  const jobs = useLive(async (previous) => (previous?.running === running ? previous : { running, ...(await read(["job-history"], { node: name })) }), running);
  return jobs?.items.length > 0 && card(
    "Jobs that ran here",
    table(PAST_JOBS, jobs.items, "", 5),
    jobs.next != null && note(`These are the newest ${count(jobs.items.length)}. The REST route job-history has them all.`),
  );
}

export function Page({ name, query }) {
  const { at = "" } = query;
  const [limit, setLimit] = useKept("events", EVENTS_AT_FIRST);
  const draft = useDraft(at, query);
  const data = useLive((previous) => load(name, at, limit, previous), `${limit} ${at}`);
  useLayoutEffect(() => {
    // A count falls with no entry in the log, and so with nothing else to refresh the page.
    const falls = (data?.node?.counts ?? []).map((each) => Date.parse(each.expires[0]) - now());
    const timer = falls.length > 0 && setTimeout(refreshPage, 1000 + Math.max(0, Math.min(DAY_MS, ...falls)));
    return () => clearTimeout(timer);
  }, [data]);
  if (!data) return data === null && notFound("node or alias", name);
  const { node, explained, badTime } = data;
  const asOf = html`
    <label class="actions">
      ${muted("As of (UTC)")}
      <input size="26" placeholder="now; or YYYY-MM-DD hh:mm:ss" ...${draft} onChange=${(event) => changeQuery({ at: withDate(event.target.value.trim()) })} />
    </label>`;
  return [
    state(data),
    !explained.at && html`<${Figures} name=${name} version=${`${name} ${node?.task?.decision} ${node?.check?.decision} ${node?.live_seq}`} />`,
    html`<${Accusations} name=${name} node=${node} at=${explained.at} />`,
    card(
      ["Timeline", asOf],
      errorLine(badTime),
      explained.filling_in && note("Orders and answers from before the upgrade may be missing until faultledger migrate has ended."),
      html`<div>
        ${explained.timeline.length ? html`<ol class="timeline">${explained.timeline.map((event) => timelineItem(name, event))}</ol>` : note("Nothing has happened to this node.")}
        ${explained.more && (data.limit < MOST_EVENTS
          ? html`<button class="more" onClick=${() => setLimit(Math.min(4 * data.limit, MOST_EVENTS))}>Show older</button>`
          : note("For older events, set an earlier time."))}
      </div>`,
    ),
    html`<${PastJobs} name=${name} running=${JSON.stringify(node?.jobs ?? [])} />`,
  ];
}
