// The words for where a node stands and why, which several pages share.

import { badge, count, el, muted } from "./dom.js";

const TARGETS_SHOWN = 3;

export const STANDINGS = { isolate: "isolated", cordon: "cordoned", degrade: "degraded", release: "in service" };
export const WORST_FIRST = Object.keys(STANDINGS);

const STANDING_OF_LEVEL = {
  SubHealthFault: "degrade", RestartRequest: "degrade", RestartBusiness: "degrade",
  FreeRestartNPU: "cordon", PreSeparateNPU: "cordon",
  RestartNPU: "isolate", SeparateNPU: "isolate", ManuallySeparateNPU: "isolate",
};

/** Whether the fault's level calls for this standing, or a worse one. */
export const callsFor = (fault, action) => WORST_FIRST.indexOf(STANDING_OF_LEVEL[fault.level] ?? "release") <= WORST_FIRST.indexOf(action);

/** Faulty, and still taking work. A node that a hold keeps out is not. */
export const heldBack = (node) => !node.out_since && node.targets.some((target) => target.wanted);

/** Nothing of ours keeps it out, yet it takes no work. */
export const isOnlyDown = (node) => !node.out_since && Boolean(node.scheduler?.down) && !node.scheduler.drained;

export const severity = (target) => WORST_FIRST.indexOf(target.wanted ?? target.action);

/** The reasons that hold now, worst first. */
export function why(node) {
  const targets = node.targets.toSorted((a, b) => severity(a) - severity(b));
  const line = (target) =>
    el("div", target.wanted && [badge(`guard holds back ${target.wanted}`), " "], target.device != null && muted(`device ${target.device}: `), target.reason);
  return [
    node.needs_person && el("div", el("span.badge.isolate", "needs a person")),
    isOnlyDown(node) && el("div", "the scheduler says ", schedulerSays(node)),
    targets.slice(0, TARGETS_SHOWN).map(line),
    targets.length > TARGETS_SHOWN && muted(`and ${count(targets.length - TARGETS_SHOWN)} more`),
  ];
}

export function schedulerSays({ scheduler }) {
  const states = ["down", "drained", "off", "rebooting", "busy"].filter((state) => scheduler?.[state]);
  return states.length > 0 && states.join(", ") + (scheduler.message ? `: ${scheduler.message}` : "");
}
