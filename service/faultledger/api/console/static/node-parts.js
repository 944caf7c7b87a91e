// What several pages show of a node: why it is out, its repairs and checks, and its escalations.

import { orderButton } from "./order-form.js";
import { html } from "./preact.js";
import { schedulerSays, worstTargetsFirst } from "./standings.js";
import { escalationAdvice } from "./triage.js";
import { actions, badge, bdi, count, decisionLink, deviceName, links, muted, since } from "./ui.js";

const TARGETS_SHOWN = 3;

export const orderButtons = (types, preset) => actions(types.map((type) => orderButton(type, preset)));

/** The reasons that hold now, worst first. */
export function reasons(node) {
  const line = ({ wanted, device, reason }) => html`
    <div>${wanted && [badge(`guard holds back ${wanted}`), " "]}${device != null && muted(`device ${device}: `)}${reason}</div>`;
  return [
    node.needs_person && html`<div><span class="badge isolate">needs a person</span></div>`,
    node.only_down && html`<div>the scheduler says ${schedulerSays(node)}</div>`,
    worstTargetsFirst(node).slice(0, TARGETS_SHOWN).map(line),
    node.targets.length > TARGETS_SHOWN && muted(`and ${count(node.targets.length - TARGETS_SHOWN)} more`),
  ];
}

function progress(task) {
  if (task.shadow) return badge("shadow");
  if (!task.method) return "awaits the check's answer";
  if (task.claimed_by) return ["being carried out by ", bdi(task.claimed_by)];
  return task.waits_for_jobs ? "waits for jobs to leave" : "nobody has claimed it";
}

/** For repairs and checks alike. */
export const TASK_COLUMNS = {
  Step: (task) => [task.method ?? "check", " ", decisionLink(task.decision)],
  Progress: (task) => [progress(task), task.reason && html`<div class="muted">${task.reason}</div>`],
  "Ordered (UTC)": (task) => since(task.since),
  "": ({ node, decision, method }) => actions(orderButton(method ? "repair" : "check", { node, decision }), orderButton("hold", { node })),
};

export const awaitedJobs = (node) =>
  node.waits_for_jobs && html`<div>Its repair or check follows once jobs have left${node.jobs.length ? [": ", links("job", node.jobs, 3)] : "."}</div>`;

export const escalations = (node) =>
  node.escalations.map((each) => html`
    <div class="escalation" key=${each.decision}>
      <p>${badge(each.action)}${each.shadow && badge("shadow")} <b>${deviceName(each.device)}</b>${muted(" since ", since(each.since))} ${decisionLink(each.decision)}</p>
      <p>${each.reason}</p>
      <p class="next">${escalationAdvice(node, each)}</p>
      ${orderButtons(["hold", "release", "retire"], { node: node.node, device: each.device, devices: node.devices })}
    </div>`);
