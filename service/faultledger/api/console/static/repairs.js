// Repairs, checks and calls for a person, on the first page and on a node's.

import { actions, badge, decisionLink, deviceName, el, links, muted, since } from "./dom.js";
import { orderButton } from "./order-form.js";
import { isOnlyDown } from "./standings.js";

const BEHIND_A_PROBLEM = {
  apply: "Its repair or check waits until apply has taken it out of the scheduler. See that apply runs, and read its log.",
  checks: "The test is suspect, so this node may be healthy. Fix the test first: the node is then checked again.",
  silence: "Many nodes are silent at once, so this node may be healthy. Look at the power, and at the network to this service, first.",
};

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

function nextStep(node, { action, device, explained_by: problem }) {
  if (Object.hasOwn(BEHIND_A_PROBLEM, problem)) return BEHIND_A_PROBLEM[problem];
  if (action === "overdue" && isOnlyDown(node)) {
    return "Only the scheduler has it down, so a release changes nothing. Fix it and resume it there. Hold it while someone works on it, or retire it if it is gone.";
  }
  if (action === "overdue" && node.scheduler?.drained) return "Someone's drain in the scheduler bars its repair and its check. Lift that drain, or hold the node.";
  if (action === "overdue" && node.waits_for_jobs) {
    return "Its repair or check waits for jobs. End or move them, or hold it at isolate, which interrupts them, and then lift the hold.";
  }
  if (action === "overdue") return "Nothing automatic will bring it back. Fix the fault, or hold the node while someone works on it.";
  const part = device == null ? "the node" : `device ${device}`;
  const check = node.checks ? " After a release, or a device's retirement, it must pass a check." : "";
  return `Automation has given up on ${part}. Fix it and release it; after a swap, retire the old part.${check} Hold it while someone has hands on it.`;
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
