// What needs a person, and what they should do. Pure functions of the API's views, which never read the words of a reason.


const ADVICE_FOR_PROBLEM = {
  apply: "Its repair or check waits until apply has taken it out of the scheduler. See that apply runs, and read its log.",
  checks: "The check is suspect, so this node may be healthy. Fix the check first: the node is then checked again.",
  silence: "Many nodes are silent at once, so this node may be healthy. Look at the power, and at the network to this service, first.",
};

export function escalationAdvice(node, { action, device, explained_by: problem }) {
  if (Object.hasOwn(ADVICE_FOR_PROBLEM, problem)) return ADVICE_FOR_PROBLEM[problem];
  if (action !== "overdue") {
    const part = device == null ? "the node" : `device ${device}`;
    const check = node.checks ? " After a release, or a device's retirement, it must pass a check." : "";
    return `Automation has given up on ${part}. Fix it and release it; after a swap, retire the old part.${check} Hold it while someone works on it.`;
  }
  if (node.only_down) {
    return "Only the scheduler has it down, so a release changes nothing. Fix it and resume it there. Hold it while someone works on it, or retire it if it is gone.";
  }
  if (node.scheduler?.drained) return "Someone's drain in the scheduler blocks its repair and its check. Lift that drain, or hold the node.";
  if (node.waits_for_jobs) return "Its repair or check waits for jobs. End or move them, or hold it at isolate, which interrupts them, and then lift the hold.";
  return "Nothing automatic will bring it back. Fix the fault, or hold the node while someone works on it.";
}

/** In parts, because a page sets the domain's name apart from the text around it. */
export const incidentAdvice = ({ repairing, suspects }, domain) => [
  `${repairing ? "Its repairs go ahead" : "No repair is ordered for these faults"}. Look at what `,
  domain,
  ` shares${suspects.length ? ", and at the suspects, which had another fault at the time" : ""}. Once that is fixed, close its faults.`,
];

function section(kind, title, { items, total = items.length }, advice = null) {
  return total > 0 && { kind, title, items, total, advice };
}

/**
 * The first page, from `GET attention` and the status's `problems`. `urgent` has the sections that need a person, and
 * `other` the rest; empty ones are left out. `summary` is the banner that shows when nothing is urgent.
 */
export function triage(attention, problems) {
  const jobs = (state) => ({ items: attention.jobs.filter((job) => job.state === state) });
  const tasks = [...attention.repairs, ...attention.checks].sort((a, b) => Date.parse(a.since) - Date.parse(b.since));
  const urgent = [
    section("suspect_checks", "The check is suspect", { items: attention.suspect_checks ? [attention.suspect_checks] : [] }),
    section("incidents", "Incidents", { items: attention.incidents }),
    section("halted_campaigns", "Halted campaigns", { items: attention.halted_campaigns }),
    section("escalated", "Escalations", attention.escalated),
    section("held_back", "Faulty, but kept in service by the guard", attention.held_back,
      "The guard takes no more nodes out. If the faults are real, hold these nodes, or raise the guard's limit in the policy. If they are a false alarm, release the nodes that share it, with force to skip their checks."),
    section("failed", "Failed jobs", jobs("failed"), "No further recovery is tried. Fix the cause, and have the job's owner submit it again."),
  ].filter(Boolean);
  const other = [
    section("silent", "Silent nodes", attention.silent, "Their agents send no heartbeats. Each returns when its heartbeats do. Retire one that is gone for good."),
    section("unattended", "Out, with no repair under way", attention.unattended, "Each returns only when what keeps it out ends."),
    section("tasks", "Repairs and checks under way", { items: tasks }),
    section("recovering", "Jobs in recovery", jobs("recovering")),
  ].filter(Boolean);
  const summary = problems.length
    ? { tone: "degrade", text: "The problem above needs a person. There is no escalation, open incident, node held back or failed job." }
    : { tone: "release", text: "Nothing needs a person: no escalation, open incident, node held back or failed job." };
  return { urgent, other, summary: urgent.length ? null : summary };
}
