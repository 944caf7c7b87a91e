// Where a node stands, in words. Pure functions of the API's views.

export const STANDINGS = { isolate: "isolated", cordon: "cordoned", degrade: "degraded", release: "in service" };
export const WORST_FIRST = Object.keys(STANDINGS);

export const isAtLeast = (standing, other) => WORST_FIRST.indexOf(standing) <= WORST_FIRST.indexOf(other);

const severity = (target) => WORST_FIRST.indexOf(target.wanted ?? target.action);
export const worstTargetsFirst = (node) => node.targets.toSorted((a, b) => severity(a) - severity(b));

export function schedulerSays({ scheduler }) {
  const states = ["down", "drained", "off", "rebooting", "busy"].filter((state) => scheduler?.[state]);
  return states.length > 0 && states.join(", ") + (scheduler.message ? `: ${scheduler.message}` : "");
}
