// The running and the ended jobs.

import { read } from "../api.js";
import { useLive } from "../hooks.js";
import { badge, bdi, byName, card, count, jobLink, links, muted, note, searchBox, table, time } from "../ui.js";

export const tab = "Jobs";

const ENDED_SHOWN = 200;
const WORST_FIRST = ["UnHealthy", "SubHealthy", "Healthy"];

const JOB_AND_USER = {
  Job: (job) => [jobLink(job.job, { position: job.position }), job.name && muted(" ", bdi(job.name))],
  User: (job) => job.user && bdi(job.user),
};
const JOBS = {
  ...JOB_AND_USER,
  State: (job) => badge(job.state),
  Health: (job) => badge(job.health),
  Pods: (job) => count(job.pods),
  Ranks: (job) => count(job.ranks),
  Recoveries: (job) => count(job.recoveries),
  "Started (UTC)": (job) => time(job.started_at),
  "Faulty nodes": (job) => links("node", job.faulty_nodes, 4),
};
export const PAST_JOBS = {
  ...JOB_AND_USER,
  Pods: (job) => count(job.pods),
  Recoveries: (job) => count(job.recoveries),
  "Started (UTC)": (job) => time(job.started_at),
  "Ended (UTC)": (job) => time(job.ended_at) ?? badge(job.state),
};

async function load(text) {
  const [jobs, history] = await Promise.all([read(["jobs"]), read(["job-history"], { search: text, limit: ENDED_SHOWN })]);
  const matches = ({ job, name, user, account }) => [job, name, user, account].some((each) => each?.toLowerCase().includes(text.toLowerCase()));
  const worstFirst = (a, b) => WORST_FIRST.indexOf(a.health) - WORST_FIRST.indexOf(b.health) || byName(a.job, b.job);
  return { text, running: jobs.items.filter(matches).sort(worstFirst), ended: history.items };
}

export function Page({ query }) {
  const search = (query.q ?? "").trim();
  const { text, running, ended } = useLive(() => load(search), search) ?? {};
  return [
    card(["Jobs", searchBox("Find a job", query)], running && table(JOBS, running, text ? "No running job matches." : "No job is registered.")),
    ended && card(
      "Ended",
      table(PAST_JOBS, ended, text ? "No ended job matches." : "No job has ended.", 20),
      ended.length === ENDED_SHOWN && note("For older ones, search by id, name, user or account."),
    ),
  ];
}
