// One incident: a cause that many nodes share.

import { read, readIfThere } from "./api.js";
import { actions, badge, card, count, decisionLink, drawer, duration, el, facts, link, links, list, muted, since, time } from "./dom.js";
import { orderButton } from "./order-form.js";

const name = (text) => el("bdi", text);

/** `incident` is open if it has `still_faulty`. */
export function incidentBody(incident) {
  const { still_faulty: faulty, closed_at: closed, suspects } = incident;
  const preset = () => ({ incident: incident.incident });
  return [
    el("p.lead", list(incident.codes, name), ` on ${count(incident.nodes.length)} nodes of `, name(incident.domain), " at once."),
    facts({
      "Began (UTC)": closed ? time(incident.began_at) : since(incident.began_at),
      "Closed (UTC)": closed && [time(closed), muted(` (after ${duration((Date.parse(closed) - Date.parse(incident.began_at)) / 1000)})`)],
      Decision: incident.decision && decisionLink(incident.decision),
      Suspects: links("node", suspects),
      Jobs: links("job", incident.jobs),
      "Still faulty": faulty && links("node", faulty),
      Nodes: faulty?.length !== incident.nodes.length && links("node", incident.nodes),
    }),
    faulty && [
      el("p.next", incident.repairing ? "Its repairs go ahead. " : "No repair is ordered for these faults. ", "Look at what ", name(incident.domain),
        ` shares${suspects.length ? ", and at the suspects, which had another fault at the time" : ""}. Once that is fixed, close its faults.`),
      actions(!incident.repairing && orderButton("repair_incident", preset), orderButton("close_incident", preset)),
    ],
  ];
}

export const incidentCard = (incident) =>
  el("section.card.edge.isolate", { "data-key": `incident ${incident.incident}` },
    el("h2", link("incident", incident.incident, `Incident ${incident.incident}`), incident.shadow && badge("shadow")), incidentBody(incident));

export function incidentPage(number) {
  const element = el("div.stack");
  const draw = drawer(element, (incident) =>
    incident
      ? el("section.card", el("h1", `Incident ${incident.incident}`, badge(incident.still_faulty ? "open" : "closed"), incident.shadow && badge("shadow")), incidentBody(incident))
      : card("Not found", el("p", "This cluster has no incident ", name(number), ".")));
  async function refresh() {
    if (!/^\d{1,15}$/.test(number)) return draw(null);
    const open = (await read(["incidents"])).items.find((incident) => incident.incident === Number(number));
    draw(open ?? (await readIfThere(["incidents", number])));
  }
  return { element, refresh };
}
