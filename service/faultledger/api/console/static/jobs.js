// The running jobs, and one job's recoveries step by step.

import { read, readIfThere } from "./api.js";
import { badge, byName, card, count, decisionLink, drawer, duration, el, facts, link, list, muted, table, time } from "./dom.js";

const RECOVERIES_SHOWN = 50;
const WORST_FIRST = ["UnHealthy", "SubHealthy", "Healthy"];

const nodeLinks = (nodes, most) => list(nodes, (node) => link("node", node), most);

const JOBS = {
  Job: (job) => link("job", job.job),
  State: (job) => badge(job.state),
  Health: (job) => badge(job.health),
  Pods: (job) => count(job.pods),
  Ranks: (job) => count(job.ranks),
  Recoveries: (job) => count(job.recoveries),
  "Started (UTC)": (job) => time(job.started_at),
  "Faulty nodes": (job) => nodeLinks(job.faulty_nodes, 4),
};

export function jobsPage() {
  const element = el("section.card");
  const draw = drawer(element, (jobs) => [el("h2", "Jobs", muted(count(jobs.length))), table(JOBS, jobs, "No job is registered.")]);
  const worstFirst = (a, b) => WORST_FIRST.indexOf(a.health) - WORST_FIRST.indexOf(b.health) || byName(a.job, b.job);
  return { element, refresh: async () => draw((await read(["jobs"])).items.sort(worstFirst)) };
}

function heading(name, job) {
  if (!job) return el("section.card", el("h1", el("bdi", name), badge("ended")));
  return el(
    "section.card",
    el("h1", el("bdi", job.job), badge(job.state), badge(job.health)),
    facts({
      "Started (UTC)": time(job.started_at),
      Pods: count(job.pods),
      Ranks: count(job.ranks),
      Strategies: job.settings.strategies?.length ? list(job.settings.strategies) : "none",
      Reschedule: job.settings.reschedule,
      "Faulty ranks": list(job.faulty_ranks),
      "Faulty nodes": nodeLinks(job.faulty_nodes),
      Nodes: nodeLinks(job.nodes.map((pod) => pod.node), 8),
    }),
  );
}

function recoveryCard(recovery) {
  const step = (one) =>
    el(
      "li",
      el("time", { title: one.time }, `+${duration((Date.parse(one.time) - Date.parse(recovery.opened_at)) / 1000)}`),
      el("span", badge(one.action)),
      el("span", one.strategy, one.scope && `scope: ${one.scope}`, one.outcome && one.outcome !== one.action && muted(` → ${one.outcome}`), " ", decisionLink(one.seq)),
    );
  return card(
    [`Recovery ${recovery.recovery}`, badge(recovery.outcome ?? "recovering"), recovery.shadow && badge("shadow")],
    facts({
      "Opened (UTC)": time(recovery.opened_at),
      Took: recovery.seconds != null && duration(recovery.seconds),
      Kind: [recovery.kind.replaceAll("_", " "), recovery.kind === "fault" && muted(recovery.hardware ? " (hardware)" : " (software)")],
      Codes: list(recovery.codes),
      Ranks: list(recovery.ranks),
      Nodes: nodeLinks(recovery.nodes),
    }),
    el("ol.timeline.steps", recovery.steps.map(step)),
  );
}

export function jobPage(name) {
  const element = el("div.stack");
  const draw = drawer(element, ({ job, recoveries }) => {
    if (!job && !recoveries) return card("Not found", el("p", "This cluster knows no job ", el("bdi", name), "."));
    return [
      heading(name, job),
      recoveries?.length ? recoveries.map(recoveryCard) : card("Recoveries", el("p.muted", "None so far.")),
      recoveries?.length === RECOVERIES_SHOWN && el("p.muted", "Older recoveries are in the SQL view audit.recoveries."),
    ];
  });
  async function refresh() {
    const [job, history] = await Promise.all([
      readIfThere(["jobs", name]),
      readIfThere(["jobs", name, "recoveries"], { limit: RECOVERIES_SHOWN }),
    ]);
    draw({ job, recoveries: history?.items });
  }
  return { element, refresh };
}
