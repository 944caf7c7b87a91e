// The first page: what needs a person, each with its evidence and next step, and then what is under way.

import { href } from "../address.js";
import { read, readOrNull } from "../api.js";
import { useLive } from "../hooks.js";
import { TASK_COLUMNS, awaitedJobs, escalations, orderButtons, reasons } from "../node-parts.js";
import { html, useState } from "../preact.js";
import { awaited } from "../recovery.js";
import { STANDINGS, schedulerSays } from "../standings.js";
import { triage } from "../triage.js";
import { badge, banner, bdi, card, count, facts, link, links, list, muted, note, since, subject, table, time } from "../ui.js";
import { campaignCard } from "./campaigns.js";
import { incidentCard } from "./incident.js";

export const tab = "Needs a person";

const ROWS_AT_FIRST = 10;
const FAILURES_EXPLAINED = 10;
const FLEET_FILTERS = { escalated: "person", held_back: "held-back" };

const nodeLink = (node) => link("node", node.node);
const jobLink = (job) => link("job", job.job);
const jobsOf = (node) => links("job", node.jobs, 3);
const buttons = (...types) => ({ node, devices }) => orderButtons(types, { node, devices });

// By the kind of section.
const COLUMNS = {
  escalated: { "": escalatedNode },
  held_back: { Node: nodeLink, Why: reasons, Jobs: jobsOf, "": buttons("hold") },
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
};
const PAST_INCIDENTS = {
  Incident: (row) => link("incident", row.incident),
  Domain: (row) => bdi(row.domain),
  Codes: (row) => list(row.codes),
  Nodes: (row) => count(row.nodes.length),
  "Closed (UTC)": (row) => time(row.closed_at),
};

function escalatedNode(node) {
  const fault = (each) => [bdi(each.code), each.device != null && muted(` on ${each.device}`), each.message && muted(` (${each.message})`)];
  return html`
    <div class="stack">
      <h3>${nodeLink(node)}${badge(node.only_down ? "down" : node.node_action)}${node.rack && muted(bdi(node.rack))}</h3>
      ${facts({
        "Out since (UTC)": since(node.out_since),
        "Open faults": list(node.faults.filter((each) => each.open), fault, 4) ?? "none",
        Holds: list(node.holds, (hold) => `${hold.name}: ${hold.reason}`, 2),
        Jobs: jobsOf(node),
        "The scheduler says": schedulerSays(node),
      })}
      ${escalations(node)}
    </div>`;
}

function section({ kind, title, items, total, advice }) {
  if (kind === "incidents") return items.map(incidentCard);
  if (kind === "halted_campaigns") return items.map(campaignCard);
  if (kind === "suspect_checks") return card(title, html`<p>${items}</p>`, orderButtons(["resume_checks"]));
  return card(
    [title, muted(count(total))],
    advice && html`<p class="next">${advice}</p>`,
    table(COLUMNS[kind], items, "", ROWS_AT_FIRST),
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

export function Page({ status }) {
  const [failures] = useState(new Map());
  const { attention, closed = [] } = useLive(() => load(failures)) ?? {};
  const { urgent = [], other = [], summary } = attention ? triage(attention, status?.problems ?? []) : {};
  const tile = ([standing, label]) => html`
    <a class="tile ${standing}" href=${href("fleet", { standing })}>
      <b>${status?.fleet ? count(status.fleet.nodes[standing]) : "–"}</b><span><i class="key ${standing}" />${label}</span>
    </a>`;
  return html`
    <div class="tiles">${Object.entries(STANDINGS).map(tile)}</div>
    ${summary && banner(summary.tone, summary.text)}
    ${[...urgent, ...other].flatMap(section)}
    ${closed.length > 0 && card("Earlier incidents", table(PAST_INCIDENTS, closed, "", 3))}`;
}
