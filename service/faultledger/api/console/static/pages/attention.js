// The first page: what needs a person, each with its evidence and next step, and then what is under way.

import { href } from "../address.js";
import { read, readOrNull } from "../api.js";
import { HeldBack } from "../held-back.js";
import { useLive } from "../hooks.js";
import { TASK_COLUMNS, awaitedJobs, escalations, faultName, orderButtons, reasons } from "../node-parts.js";
import { orderButton } from "../order-form.js";
import { html, useState } from "../preact.js";
import { awaited } from "../recovery.js";
import { STANDINGS, schedulerSays } from "../standings.js";
import { triage } from "../triage.js";
import { actions, badge, banner, bdi, card, count, facts, link, links, list, muted, note, since, subject, table, time } from "../ui.js";
import { campaignCard } from "./campaigns.js";
import { incidentCard } from "./incident.js";
import { WINDOWS } from "./orders.js";

export const tab = "Needs a person";

const ROWS_AT_FIRST = 10;
const FAILURES_EXPLAINED = 10;
const FLEET_FILTERS = { escalated: "person", held_back: "held-back" };

const nodeLink = (node) => link("node", node.node);
const jobLink = (job) => link("job", job.job);
const jobsOf = (node) => links("job", node.jobs, 3);
const buttons = (...types) => ({ node, devices }) => orderButtons(types, { node, devices });

/** Of several holds, the node's page lifts each. */
function liftButton({ holds }) {
  const [{ node, device, name }, ...others] = holds.filter((hold) => !hold.planned);
  return !others.length && orderButton("unhold", { node, device, name });
}

// By the kind of section.
const COLUMNS = {
  escalated: { "": (node) => html`<${EscalatedNode} node=${node} />` },
  held: { Node: nodeLink, "Out since (UTC)": (node) => since(node.out_since), Why: reasons, "": (node) => actions(orderButton("release", { node: node.node, devices: node.devices }), liftButton(node)) },
  failed: { Job: jobLink, Why: (job) => job.reason ?? muted("see its page"), "Faulty nodes": (job) => links("node", job.faulty_nodes, 4) },
  silent: {
    Node: nodeLink,
    Standing: (node) => badge(node.node_action),
    "Silent since (UTC)": (node) => since(node.silent_since),
    "The scheduler says": schedulerSays,
    Jobs: jobsOf,
    "": buttons("hold", "retire"),
  },
  unattended: { Node: nodeLink, "Out since (UTC)": (node) => since(node.out_since), Why: (node) => [reasons(node), awaitedJobs(node)], "": buttons("hold", "release") },
  tasks: { Target: subject, ...TASK_COLUMNS },
  recovering: { Job: jobLink, "Since (UTC)": (job) => since(job.recovery.opened_at), Now: (job) => awaited(job.recovery) },
  windows: { Name: WINDOWS.Name, Nodes: WINDOWS.Nodes, Reason: WINDOWS.Reason, "From (UTC)": WINDOWS["From (UTC)"], Until: WINDOWS.Until },
  campaigns: { Campaign: (row) => subject({ campaign: row.name }), Task: (row) => bdi(row.task), Passed: (row) => `${count(row.passed)} of ${count(row.total)}`, "Under way": (row) => links("node", Object.keys(row.active), 4) ?? muted("no node") },
};
const PAST_INCIDENTS = {
  Incident: (row) => link("incident", row.incident),
  Domain: (row) => bdi(row.domain),
  Codes: (row) => list(row.codes),
  Nodes: (row) => count(row.nodes.length),
  "Closed (UTC)": (row) => time(row.closed_at),
};

/** Its history is read again only when what it waits for has changed. */
function EscalatedNode({ node }) {
  const key = JSON.stringify([node.escalations, node.repairs, node.power_cycle, node.check].flat().map((task) => task?.decision));
  const explained = useLive(async (previous) => (previous?.key === key ? previous : { key, ...(await read(["nodes", node.node, "explain"], { limit: 1 })) }), key);
  return html`
    <div class="stack">
      <h3>${nodeLink(node)}${badge(node.only_down ? "down" : node.node_action)}${node.rack && muted(bdi(node.rack))}</h3>
      ${facts({
        "Out since (UTC)": since(node.out_since),
        "Open faults": list(node.faults.filter((each) => each.open), faultName, 4) ?? "none",
        Holds: list(node.holds, (hold) => `${hold.name}: ${hold.reason}`, 2),
        Jobs: jobsOf(node),
        "The scheduler says": schedulerSays(node),
      })}
      ${escalations(node, explained)}
    </div>`;
}

const gatheringCard = (title, { codes, nodes, domains }) => card(
  title,
  html`<p>${list(codes, bdi)} on ${count(nodes.length)} nodes of ${list(domains, bdi, 4)} at once. No repair is ordered for these faults, while others may still join.</p>`,
  facts({ Nodes: links("node", nodes) }),
);

function section({ kind, title, items, total, advice }, attention) {
  if (kind === "gathering") return gatheringCard(title, items[0]);
  if (kind === "incidents") return items.map(incidentCard);
  if (kind === "halted_campaigns") return items.map(campaignCard);
  if (kind === "suspect_checks") return card(title, html`<p>${items}</p>`, orderButtons(["resume_checks"]));
  return card(
    [title, muted(count(total))],
    advice && html`<p class="next">${advice}</p>`,
    kind === "held_back" ? html`<${HeldBack} nodes=${items} byCause=${attention.held_back_by_cause} first=${ROWS_AT_FIRST} />` : table(COLUMNS[kind], items, "", ROWS_AT_FIRST),
    total > items.length && note(`These are the first ${count(items.length)}. `, html`<a href=${href("fleet", { standing: FLEET_FILTERS[kind] })}>The fleet has them all.</a>`),
  );
}

/** `failures` keeps the reason of each failed job, which does not change. */
async function load(failures) {
  async function addReason(job) {
    const key = `${job.started_at} ${job.recoveries} ${job.job}`;
    if (!failures.has(key)) failures.set(key, (await readOrNull(["jobs", job.job, "recoveries"], { limit: 1 }))?.items[0]?.reasons.at(-1));
    job.reason = failures.get(key);
  }
  const [attention, history] = await Promise.all([read(["attention"]), read(["incidents", "history"], { limit: 20 })]);
  await Promise.all(attention.jobs.filter((job) => job.state === "failed").slice(0, FAILURES_EXPLAINED).map(addReason));
  return { attention, closed: history.items.filter((incident) => incident.closed_at) };
}

export function Page({ status, isStale }) {
  const [failures] = useState(new Map());
  const { attention, closed = [] } = useLive(() => load(failures)) ?? {};
  const { urgent = [], other = [], summary } = attention ? triage(attention, status, isStale) : {};
  const tile = ([standing, label]) => html`
    <a class="tile ${standing}" href=${href("fleet", { standing })}>
      <b>${status?.fleet ? count(status.fleet.nodes[standing]) : "–"}</b><span><i class="key ${standing}" />${label}</span>
    </a>`;
  return html`
    <div class="tiles">${Object.entries(STANDINGS).map(tile)}</div>
    ${summary && banner(summary.tone, summary.text)}
    ${[...urgent, ...other].flatMap((each) => section(each, attention))}
    ${closed.length > 0 && card("Earlier incidents", table(PAST_INCIDENTS, closed, "", 3))}`;
}
