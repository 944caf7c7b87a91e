// The running and the ended jobs, and one job with its recoveries.

import { changeQuery, place } from "./address.js";
import { read, readIfThere } from "./api.js";
import { badge, byName, card, count, drawer, el, facts, link, links, list, muted, table, time } from "./dom.js";
import { recoveryCard } from "./recovery.js";

const RECOVERIES_SHOWN = 50;
const ENDED_SHOWN = 200;
const WORST_FIRST = ["UnHealthy", "SubHealthy", "Healthy"];

const WHOSE = {
  Job: (job) => [link("job", job.job), job.name && muted(" ", el("bdi", job.name))],
  User: (job) => job.user && el("bdi", job.user),
};
const JOBS = {
  ...WHOSE,
  State: (job) => badge(job.state),
  Health: (job) => badge(job.health),
  Pods: (job) => count(job.pods),
  Ranks: (job) => count(job.ranks),
  Recoveries: (job) => count(job.recoveries),
  "Started (UTC)": (job) => time(job.started_at),
  "Faulty nodes": (job) => links("node", job.faulty_nodes, 4),
};
export const PAST_JOBS = {
  ...WHOSE,
  Pods: (job) => count(job.pods),
  Recoveries: (job) => count(job.recoveries),
  "Started (UTC)": (job) => time(job.started_at),
  "Ended (UTC)": (job) => time(job.ended_at) ?? badge(job.state),
};

export function jobsPage() {
  const [running, ended] = [el("div"), el("section.card")];
  const wanted = () => (place().query.q ?? "").trim();
  const search = el("input", {
    type: "search",
    placeholder: "Find a job",
    "aria-label": "Find a job",
    value: place().query.q,
    oninput: () => changeQuery({ q: search.value }, Boolean(place().query.q)),
  });
  const drawRunning = drawer(running, ([jobs, text]) => table(JOBS, jobs, text ? "No running job matches." : "No job is registered."));
  const drawEnded = drawer(ended, ([jobs, text]) => [
    el("h2", "Ended"),
    table(PAST_JOBS, jobs, text ? "No ended job matches." : "No job has ended.", 20),
    jobs.length === ENDED_SHOWN && el("p.muted", "For older ones, search by id, name, user or account."),
  ]);
  const worstFirst = (a, b) => WORST_FIRST.indexOf(a.health) - WORST_FIRST.indexOf(b.health) || byName(a.job, b.job);
  async function refresh() {
    const text = wanted();
    const [jobs, history] = await Promise.all([read(["jobs"]), read(["job-history"], { search: text, limit: ENDED_SHOWN })]);
    if (text !== wanted()) return;
    const matches = ({ job, name, user, account }) => [job, name, user, account].some((each) => each?.toLowerCase().includes(text.toLowerCase()));
    drawRunning([jobs.items.filter(matches).sort(worstFirst), text]);
    drawEnded([history.items, text]);
  }
  function follow(reload) {
    search.value = place().query.q ?? "";
    reload();
  }
  return { element: el("div.stack", card(["Jobs", search], running), ended), refresh, follow };
}

function heading(name, job, past) {
  const { user, account, name: title } = job?.settings ?? past ?? {};
  const known = job ?? past;
  return el(
    "section.card",
    el("h1", el("bdi", known?.job ?? name), job ? [badge(job.state), badge(job.health)] : badge("ended")),
    known && facts({
      Name: title,
      User: user,
      Account: account,
      "Started (UTC)": time(known.started_at),
      "Ended (UTC)": !job && time(past.ended_at),
      Pods: count(known.pods),
      Ranks: count(known.ranks),
      Strategies: job && (list(job.settings.strategies) ?? "none"),
      Reschedule: job?.settings.reschedule,
      "Faulty ranks": job && list(job.faulty_ranks),
      "Faulty nodes": links("node", known.faulty_nodes),
      Nodes: job && links("node", job.nodes.map((pod) => pod.node), 8),
      Standby: job && links("node", job.standby, 8),
    }),
  );
}

export function jobPage(name) {
  const element = el("div.stack");
  const draw = drawer(element, ({ job, past, recoveries }) => {
    if (!job && !recoveries) return card("Not found", el("p", "This cluster knows no job ", el("bdi", name), "."));
    return [
      heading(name, job, past),
      recoveries?.length ? recoveries.map((each) => recoveryCard(each, job?.recovery)) : card("Recoveries", el("p.muted", "None so far.")),
      recoveries?.length === RECOVERIES_SHOWN && el("p.muted", "Older recoveries are in the SQL view audit.recoveries."),
    ];
  });
  async function refresh() {
    const [job, history] = await Promise.all([
      readIfThere(["jobs", name]),
      readIfThere(["jobs", name, "recoveries"], { limit: RECOVERIES_SHOWN }),
    ]);
    const past = job || !history ? null : (await read(["job-history"], { job: name, limit: 1 })).items[0];
    draw({ job, past, recoveries: history?.items });
  }
  return { element, refresh };
}
