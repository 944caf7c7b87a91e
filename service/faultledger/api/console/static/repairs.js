// Repairs, checks and calls for a person, on the first page and on a node's.

import { actions, badge, decisionLink, deviceName, el, links, muted, since } from "./dom.js";
import { orderButton } from "./order-form.js";

function progress(step) {
  if (step.shadow) return badge("shadow");
  if (!step.method) return "awaits the check's answer";
  if (step.claimed_by) return ["being carried out by ", el("bdi", step.claimed_by)];
  return step.waits_for_jobs ? "waits for jobs to leave" : "nobody has claimed it";
}

/** For repairs and checks alike. */
export const stepColumns = (first) => ({
  ...first,
  Step: (step) => [step.method ?? "check", " ", decisionLink(step.decision)],
  Progress: (step) => [progress(step), step.reason && el("div.muted", step.reason)],
  "Ordered (UTC)": (step) => since(step.since),
  "": ({ node, decision, method }) =>
    actions(orderButton(method ? "repair" : "check", () => ({ node, decision })), orderButton("hold", () => ({ node }))),
});

export const awaitedJobs = (node) =>
  node.waits_for_jobs && el("div", "Its repair or check follows once jobs have left", node.jobs.length ? [": ", links("job", node.jobs, 3)] : ".");

function nextStep(node, { action, device }) {
  if (action === "overdue" && node.waits_for_jobs) {
    return "Its repair or check waits for jobs. End or move them, or hold it at isolate, which interrupts them, and then lift the hold.";
  }
  if (action === "overdue") return "Nothing automatic will bring it back. Mend the fault, or hold the node while someone works on it.";
  const part = device == null ? "the node" : `device ${device}`;
  return `Automation has given up on ${part}. Mend it and release it; after a swap, retire the old part. Hold it while someone has hands on it.`;
}

export const callsForPerson = (node) =>
  node.escalations.map((call) =>
    el(
      "div.call",
      { "data-key": call.decision },
      el("p", badge(call.action), call.shadow && badge("shadow"), " ", el("b", deviceName(call.device)), muted(" since ", since(call.since)), " ", decisionLink(call.decision)),
      el("p", call.reason),
      el("p.next", nextStep(node, call)),
      actions(["hold", "release", "retire"].map((order) => orderButton(order, () => ({ node: node.node, device: call.device, devices: node.devices })))),
    ));
