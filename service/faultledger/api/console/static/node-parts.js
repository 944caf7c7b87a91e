// What several pages show of a node: why it is out, its repairs and checks, and its escalations.

import { orderButton } from "./order-form.js";
import { html } from "./preact.js";
import { schedulerSays, worstTargetsFirst } from "./standings.js";
import { escalationAdvice } from "./triage.js";
import { actions, badge, bdi, count, decisionLink, deviceName, facts, links, list, muted, since, time } from "./ui.js";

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
  if (task.claimed_by) return ["being carried out by ", bdi(task.claimed_by)];
  if (!task.method) return "awaits the check's answer";
  if (task.jobs.length) return ["waits for jobs to leave: ", links("job", task.jobs, 3)];
  if (task.waits_for_apply) return "waits for apply to take the node out of the scheduler";
  return task.waits_for_jobs ? "waits for jobs to leave, which only the scheduler knows of" : "nobody has claimed it";
}

/** For repairs and checks alike. */
export const TASK_COLUMNS = {
  Step: (task) => [task.method?.replaceAll("_", " ") ?? "check", " ", decisionLink(task.decision)],
  Progress: (task) => [progress(task), task.reason && html`<div class="muted">${task.reason}</div>`],
  "Ordered (UTC)": (task) => since(task.since),
  Deadline: (task) => time(task.deadline, true) ?? muted("none runs"),
  "": ({ node, decision, method }) => actions(orderButton(method ? "repair" : "check", { node, decision }), orderButton("hold", { node })),
};

export function awaitedJobs({ waits_for: awaited, jobs }) {
  if (awaited === "apply") return html`<div>Its repair or check follows once apply has taken it out of the scheduler.</div>`;
  return awaited === "jobs" && html`<div>Its repair or check follows once jobs have left${jobs.length ? [": ", links("job", jobs, 3)] : "."}</div>`;
}

export const faultName = (fault) => [bdi(fault.code), fault.device != null && muted(` on device ${fault.device}`), fault.message && muted(` (${fault.message})`)];

function whatLedHere({ began_with: faults, tried }) {
  const step = ({ step: name, device, outcome, message, ordered_at, decision }) => html`
    <li key=${decision}>
      ${time(ordered_at, true)} ${name === "verify" ? "check" : name.replaceAll("_", " ")}${device != null && [" of device ", bdi(device)]}:
      ${" "}${outcome?.replaceAll("_", " ") ?? "under way"}${message && muted(` (${message})`)} ${decisionLink(decision)}
    </li>`;
  return facts({
    "It began with": list(faults, (fault) => [faultName(fault), " at ", time(fault.opened_at, true)]),
    Tried: tried.length ? html`<ol class="tried">${tried.map(step)}</ol>` : "no repair or check",
  });
}

/** The part that is most likely swapped: the escalation's own, or else the only one whose fault began it. */
function suspectDevice(escalation, explained) {
  const devices = new Set(explained?.began_with.map((fault) => fault.device).filter((device) => device != null));
  return escalation.device ?? (devices.size === 1 ? [...devices][0] : null);
}

/** `explained` is the node's explanation, once that has loaded. */
export function escalations(node, explained) {
  const preset = (device) => ({ node: node.node, device, devices: node.devices });
  const one = (each) => html`
    <div class="escalation" key=${each.decision}>
      <p>${badge(each.action)}${each.shadow && badge("shadow")} <b>${deviceName(each.device)}</b>${muted(" since ", since(each.since))} ${decisionLink(each.decision)}</p>
      <p>${each.reason}</p>
      <p class="next">${escalationAdvice(node, each)}</p>
      ${actions(
        ["hold", "release"].map((type) => orderButton(type, preset(each.device))),
        node.waits_for !== "planned" && orderButton("retire", preset(suspectDevice(each, explained))),
      )}
    </div>`;
  return [explained && whatLedHere(explained), node.escalations.map(one)];
}
