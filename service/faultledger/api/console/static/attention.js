// The first page: what needs a person, each with its evidence and next step, and then what is under way.

import { read, readIfThere, session } from "./api.js";
import { actions, badge, card, count, drawer, el, facts, href, link, links, list, muted, since, table, time } from "./dom.js";
import { subject } from "./feed.js";
import { incidentCard } from "./incident.js";
import { orderButton } from "./order-form.js";
import { awaited } from "./recovery.js";
import { awaitedJobs, callsForPerson, stepColumns } from "./repairs.js";
import { STANDINGS, isOnlyDown, schedulerSays, why } from "./standings.js";

const ROWS_AT_FIRST = 10;
const FAILURES_EXPLAINED = 10;

const nodeLink = (node) => link("node", node.node);
const buttons = (orders, more) => (node) => actions(orders.map((order) => orderButton(order, () => ({ node: node.node, devices: node.devices, ...more }))));
const oldestFirst = (a, b) => Date.parse(a.since) - Date.parse(b.since);
const silentSince = (node) => node.faults.find((fault) => fault.code === "node-silent")?.opened_at;

const HELD_BACK = { Node: nodeLink, Why: why, Jobs: (node) => links("job", node.jobs, 3), "": buttons(["hold"]) };
const UNATTENDED = { Node: nodeLink, "Out since (UTC)": (node) => since(node.out_since), Why: (node) => [why(node), awaitedJobs(node)], "": buttons(["hold", "release"]) };
const SILENT = {
  Node: nodeLink,
  Standing: (node) => badge(node.node_action),
  "Silent since (UTC)": (node) => since(silentSince(node)),
  "The scheduler says": schedulerSays,
  Jobs: (node) => links("job", node.jobs, 3),
  "": buttons(["hold", "retire"]),
};
const jobLink = (job) => link("job", job.job);
const FAILED = { Job: jobLink, Why: (job) => job.reason ?? muted("see its page"), "Faulty nodes": (job) => links("node", job.faulty_nodes, 4) };
const RECOVERING = { Job: jobLink, "Since (UTC)": (job) => since(job.recovery.opened_at), Now: (job) => awaited(job.recovery) };
const PAST_INCIDENTS = {
  Incident: (row) => link("incident", row.incident),
  Domain: (row) => el("bdi", row.domain),
  Codes: (row) => list(row.codes),
  Nodes: (row) => count(row.nodes.length),
  "Closed (UTC)": (row) => time(row.closed_at),
};

function escalation(node) {
  const fault = (each) => [el("bdi", each.code), each.device != null && muted(` on ${each.device}`), each.message && muted(` (${each.message})`)];
  return [
    el("h3", nodeLink(node), badge(isOnlyDown(node) ? "down" : node.node_action), node.rack && muted(el("bdi", node.rack))),
    facts({
      "Out since (UTC)": since(node.out_since),
      "Open faults": list(node.faults.filter((each) => each.open), fault, 4) ?? "none",
      Holds: list(node.holds, (hold) => `${hold.name}: ${hold.reason}`, 2),
      Jobs: links("job", node.jobs, 3),
      "The scheduler says": schedulerSays(node),
    }),
    callsForPerson(node),
  ];
}

function section(title, { items, total = items.length }, columns, advice, query = {}) {
  return total > 0 && card(
    [title, muted(count(total))],
    advice && el("p.next", advice),
    table(columns, items, "", ROWS_AT_FIRST),
    total > items.length && el("p.muted", `These are the first ${count(items.length)}. `, el("a", { href: href("fleet", query) }, "The fleet has them all.")),
  );
}

function drawAll({ found, closed, problems }) {
  const jobs = (state) => ({ items: found.jobs.filter((job) => job.state === state) });
  const urgent = [
    found.suspect_checks && card("The check is suspect", el("p", found.suspect_checks), actions(orderButton("resume_checks"))),
    ...found.incidents.map(incidentCard),
    section("Escalations", found.escalated, { "": (node) => el("div.stack", escalation(node)) }, null, { standing: "person" }),
    section("Faulty, but kept in service by the guard", found.held_back, HELD_BACK,
      "The guard takes no more nodes out. If the faults are real, hold these nodes, or raise the guard's limit in the policy. If they are a false alarm, release the nodes that share it, with force to skip their checks.",
      { standing: "held-back" }),
    section("Failed jobs", jobs("failed"), FAILED, "No further recovery is tried. Fix the cause, and have the job's owner submit it again."),
  ].filter(Boolean);
  const calm = problems
    ? el("p.banner.degrade", "The problem above needs a person. There is no escalation, open incident, node held back or failed job.")
    : el("p.banner.release", "Nothing needs a person: no escalation, open incident, node held back or failed job.");
  return [
    urgent.length ? urgent : calm,
    section("Silent nodes", found.silent, SILENT, "Their agents send no heartbeats, and each returns when it speaks again. Retire one that is gone for good."),
    section("Out, with no repair under way", found.unattended, UNATTENDED, "Each returns only when what keeps it out ends."),
    section("Repairs and checks under way", { items: [...found.repairs, ...found.checks].sort(oldestFirst) }, stepColumns({ Target: subject })),
    section("Jobs in recovery", jobs("recovering"), RECOVERING),
    closed.length > 0 && card("Earlier incidents", table(PAST_INCIDENTS, closed, "", 3)),
  ];
}

export function attentionPage() {
  const [tiles, body] = [el("div.tiles"), el("div.stack")];
  const draw = drawer(body, drawAll);
  const drawTiles = drawer(tiles, (nodes) =>
    Object.entries(STANDINGS).map(([standing, words]) =>
      el(`a.tile.${standing}`, { href: href("fleet", { standing }) }, el("b", nodes ? count(nodes[standing]) : "–"), el("span", el(`i.key.${standing}`), words))));
  const reasons = new Map(); // a failure's reason does not change
  let shown = null;

  async function explain(job) {
    const key = `${job.started_at} ${job.recoveries} ${job.job}`;
    if (!reasons.has(key)) reasons.set(key, (await readIfThere(["jobs", job.job, "recoveries"], { limit: 1 }))?.items[0]?.reasons.at(-1));
    job.reason = reasons.get(key);
  }

  async function refresh() {
    const [found, history] = await Promise.all([read(["attention"]), read(["incidents", "history"], { limit: 20 })]);
    await Promise.all(found.jobs.filter((job) => job.state === "failed").slice(0, FAILURES_EXPLAINED).map(explain));
    shown = { found, closed: history.items.filter((incident) => incident.closed_at) };
    showStatus();
  }
  function showStatus() {
    drawTiles(session.status?.fleet?.nodes ?? null);
    if (shown) draw({ ...shown, problems: session.status?.problems.length > 0 });
  }
  showStatus();
  return { element: el("div.stack", tiles, body), refresh, showStatus };
}
