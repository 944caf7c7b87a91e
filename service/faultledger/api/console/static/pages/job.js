// One job, running or ended, with its recoveries.

import { readOrNull } from "../api.js";
import { Diagnosis } from "../diagnosis.js";
import { useLive } from "../hooks.js";
import { html } from "../preact.js";
import { recoveryCard } from "../recovery.js";
import { badge, banner, bdi, card, count, facts, jobLink, link, links, list, notFound, note, time } from "../ui.js";

export const under = "jobs";

const RECOVERIES_SHOWN = 50;

function heading(name, job, past) {
  const { user, account, name: title } = job?.settings ?? past ?? {};
  const known = job ?? past;
  return html`
    <section class="card">
      <h1>${bdi(known?.job ?? name)}${job ? [badge(job.state), badge(job.health)] : badge("ended")}</h1>
      ${known && facts({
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
      })}
    </section>`;
}

/** An id may be used again: `position` or `at` says which of its jobs, and with neither it is the latest. */
async function load(name, { position, at }) {
  const [running, history] = await Promise.all([readOrNull(["jobs", name]), readOrNull(["jobs", name, "recoveries"], { limit: RECOVERIES_SHOWN, position, at })]);
  if (!history) return null;
  return { job: history.job.ended_at ? null : running, past: history.job, recoveries: history.items, earlier: history.earlier, isReused: Boolean(history.job.ended_at && running) };
}

export function Page({ name, query }) {
  const data = useLive(() => load(name, query), `${query.position} ${query.at}`);
  if (!data) return data === null && notFound("job", name);
  const { job, past, recoveries, earlier, isReused } = data;
  return [
    isReused && banner("degrade", "Another job has this id now: ", link("job", name), "."),
    heading(name, job, past),
    html`<${Diagnosis} job=${job ?? past} />`,
    recoveries.length ? recoveries.map((each) => recoveryCard(each, job?.recovery)) : card("Recoveries", note("None so far.")),
    recoveries.length === RECOVERIES_SHOWN && note("Older recoveries are in the SQL view audit.recoveries."),
    earlier != null && note("An earlier job had this id: ", jobLink(name, { position: earlier }), "."),
  ];
}
