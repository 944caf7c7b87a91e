// One incident: a cause that many nodes share.

import { read, readOrNull } from "../api.js";
import { useLive } from "../hooks.js";
import { orderButtons } from "../node-parts.js";
import { html } from "../preact.js";
import { STANDINGS } from "../standings.js";
import { incidentAdvice } from "../triage.js";
import { badge, bdi, count, decisionLink, duration, facts, jobLink, link, links, list, muted, notFound, since, time } from "../ui.js";

export const under = "attention";

const WHERE_NOW = { ...STANDINGS, down: "down in the scheduler", retired: "retired" };

/** `incident` is open if it has `still_faulty`. */
function body(incident) {
  const { still_faulty: faulty, began_at: began, closed_at: closed } = incident;
  return html`
    <p class="lead">${list(incident.codes, bdi)} on ${count(incident.nodes.length)} nodes of ${bdi(incident.domain)} at once.</p>
    ${facts({
      "Began (UTC)": closed ? time(began) : since(began),
      "Closed (UTC)": closed && [time(closed), muted(` (after ${duration((Date.parse(closed) - Date.parse(began)) / 1000)})`)],
      "Closed by": closed && (incident.closed_by ? [bdi(incident.closed_by), incident.closing_reason && `: ${incident.closing_reason}`] : "itself: too few of its nodes still had the fault"),
      Decision: incident.decision && decisionLink(incident.decision),
      Suspects: links("node", incident.suspects),
      Jobs: list(incident.jobs, (job) => jobLink(job, { at: incident.opened_at })),
      "Still faulty": faulty && links("node", faulty),
      Nodes: faulty && faulty.length !== incident.nodes.length && links("node", incident.nodes),
    })}
    ${incident.standings && facts(Object.fromEntries(Object.entries(WHERE_NOW).map(([key, label]) => [`Now ${label}`, links("node", incident.standings[key] ?? [])])))}
    ${faulty && html`
      <p class="next">${incidentAdvice(incident, bdi(incident.domain))}</p>
      ${orderButtons(incident.repairing ? ["close_incident"] : ["repair_incident", "close_incident"], { incident: incident.incident })}`}`;
}

export const incidentCard = (incident) => html`
  <section class="card edge isolate" key=${incident.incident}>
    <h2>${link("incident", incident.incident, `Incident ${incident.incident}`)}${incident.shadow && badge("shadow")}</h2>
    ${body(incident)}
  </section>`;

async function load(number) {
  if (!/^\d{1,15}$/.test(number)) return null;
  return (await read(["incidents"])).items.find((open) => open.incident === Number(number)) ?? readOrNull(["incidents", number]);
}

export function Page({ name }) {
  const incident = useLive(() => load(name));
  if (!incident) return incident === null && notFound("incident", name);
  return html`
    <section class="card">
      <h1>${`Incident ${incident.incident}`}${badge(incident.still_faulty ? "open" : "closed")}${incident.shadow && badge("shadow")}</h1>
      ${body(incident)}
    </section>`;
}
