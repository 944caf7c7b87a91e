// The newest decisions, as they are made.

import { clusterPath, read, request, sleep } from "./api.js";
import { badge, decisionLink, el, fill, link, muted, time } from "./dom.js";

const KEPT = 100;
const RETRY_MS = 2000;
const REST_MS = 250;

export function subject(decision) {
  if (decision.incident != null) return link("incident", decision.incident, `incident ${decision.incident}`);
  if (decision.job != null) return link("job", decision.job);
  if (decision.node == null) return null;
  return [link("node", decision.node), decision.device != null && muted(" / ", el("bdi", decision.device))];
}

function item(decision) {
  return el(
    "li",
    el("div", badge(decision.action), decision.shadow && badge("shadow"), el("span.subject", subject(decision)), time(decision.time, true)),
    el("p", decisionLink(decision.seq), " ", decision.method && `${decision.method}: `, decision.reason),
  );
}

export async function followDecisions(box, onNews, signal) {
  const items = el("ol");
  const empty = el("p.muted", { hidden: true }, "None yet.");
  let paused = false;
  let held = [];
  const draw = () => {
    if (paused) return;
    for (const decision of held.splice(0)) items.prepend(item(decision));
    while (items.children.length > KEPT) items.lastChild.remove();
    empty.hidden = items.children.length > 0;
  };
  const toggle = (event) => {
    paused = !paused;
    fill(event.target, paused ? "Resume" : "Pause");
    draw();
  };
  fill(box, el("h2", "Decisions", muted("UTC"), el("button", { onclick: toggle }, "Pause")), empty, items);

  let after = null;
  while (!signal.aborted) {
    try {
      if (after === null) {
        const { decided } = await read(["status"]);
        after = Math.max(0, decided - KEPT);
        fill(items);
        held = [];
        empty.hidden = decided > 0;
      }
      const page = await request(clusterPath("decisions"), { query: { after, limit: 10 * KEPT, wait: 20 }, signal });
      held = [...held, ...page.items].slice(-KEPT);
      draw();
      // After a full page, leap to the newest rather than read a whole storm.
      after = page.items.length === 10 * KEPT ? null : page.next;
      if (page.items.length) onNews();
      await sleep(REST_MS);
    } catch (error) {
      if (error.status === 409) after = null; // the log was restored
      await sleep(RETRY_MS);
    }
  }
}
