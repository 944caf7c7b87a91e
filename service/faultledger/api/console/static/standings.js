// Where a node stands, in words. Pure functions of the API's views.

export const STANDINGS = { isolate: "isolated", cordon: "cordoned", degrade: "degraded", release: "in service" };
export const WORST_FIRST = Object.keys(STANDINGS);

export const isAtLeast = (standing, other) => WORST_FIRST.indexOf(standing) <= WORST_FIRST.indexOf(other);

/** Faulty, and still taking work. A node that a hold keeps out is not. */
export const heldBack = (node) => !node.out_since && node.targets.some((target) => target.wanted);

/** Nothing of ours keeps it out, yet it takes no work. */
export const isOnlyDown = (node) => !node.out_since && Boolean(node.scheduler?.down) && !node.scheduler.drained;

const severity = (target) => WORST_FIRST.indexOf(target.wanted ?? target.action);
export const worstTargetsFirst = (node) => node.targets.toSorted((a, b) => severity(a) - severity(b));

export function schedulerSays({ scheduler }) {
  const states = ["down", "drained", "off", "rebooting", "busy"].filter((state) => scheduler?.[state]);
  return states.length > 0 && states.join(", ") + (scheduler.message ? `: ${scheduler.message}` : "");
}
