// What needs a person, and what they should do. Pure functions of the API's views, which never read the words of a reason.

const ADVICE_FOR_PROBLEM = {
  apply: "Its repair or check waits until apply has taken it out of the scheduler. See that apply runs, and read its log.",
  checks: "The check is suspect, so this node may be healthy. Fix the check first: the node is then checked again.",
  silence: "Many nodes are silent at once, so this node may be healthy. Look at the power, and at the network to this service, first.",
};

// By the node's `waits_for`.
const ADVICE_FOR_OVERDUE = {
  planned: "It is in planned work now. Nothing is needed until that ends.",
  hold: "It is held, which bars its repair and its check. Lift the hold once the work on it is done.",
  person: "It has been escalated since: follow that advice.",
  incident: "Its fault is part of an incident, which bars its repair. Start from the incident.",
  scheduler: "Someone has drained it in the scheduler, or that has powered it down. Resume it there, or hold the node.",
  drain: "Someone's drain in the scheduler blocks its repair and its check. Lift that drain, or hold the node.",
  apply: ADVICE_FOR_PROBLEM.apply,
  jobs: "Its repair or check waits for jobs. End or move them, or hold it at isolate, which interrupts them, and then lift the hold.",
  executor: "Its repair is ordered, and nothing has taken it on. Start its agent, or carry out the repair yourself and answer it.",
  repair: "Its repair is under way now. Wait for that: if it fails or runs out of time, the next step follows by itself.",
  check: "Its check is under way now. Wait for that: a pass returns it to service.",
  timer: "It now waits for a timer, after which the next step follows by itself.",
};

export function escalationAdvice(node, { action, device, explained_by: problem }) {
  if (Object.hasOwn(ADVICE_FOR_PROBLEM, problem)) return ADVICE_FOR_PROBLEM[problem];
  if (action !== "overdue") {
    const next = device == null
      ? "the node. Fix it and release it; if you swap a device, retire that device first."
      : `device ${device}. Fix it and release it; after a swap, retire it instead.`;
    const check = node.checks ? " After a release, or a device's retirement, it must pass a check." : "";
    const hold = { hold: "It returns only once its hold is lifted too.", planned: "It stays out until its planned work ends." }[node.waits_for];
    return `Automation has given up on ${next}${check} ${hold ?? "Hold it while someone works on it."}`;
  }
  if (Object.hasOwn(ADVICE_FOR_OVERDUE, node.waits_for)) return ADVICE_FOR_OVERDUE[node.waits_for];
  if (node.only_down) {
    return "Only the scheduler has it down, so a release changes nothing. Fix it and resume it there. Hold it while someone works on it, or retire it if it is gone.";
  }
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

function summary({ gathering, silent, stuck }, { problems, fleet }, isStale) {
  const warning = (text) => ({ tone: "degrade", text });
  if (problems.length || fleet?.guard.tripped) return warning("The problem above needs a person.");
  if (isStale) return warning("This page is not up to date, so it cannot tell whether anything needs a person.");
  if (gathering) return warning("An incident is about to open, and will need a person.");
  if (silent.total || stuck) return warning("Nothing is escalated yet, but some of the nodes below may not come back without a person.");
  return { tone: "release", text: "Nothing needs a person." };
}

/**
 * The first page, from `GET attention` and the cluster's status. `urgent` has the sections that need a person, and
 * `other` the rest; empty ones are left out. `summary` is the banner that shows when nothing is urgent.
 */
export function triage(attention, status, isStale) {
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
    section("held", "Held, with open faults", attention.held, "A hold bars repairs and checks. Lift it to let them go ahead, or release the node first if you have fixed it."),
  ].filter(Boolean);
  const other = [
    section("gathering", "An incident is gathering", { items: attention.gathering ? [attention.gathering] : [] }),
    section("silent", "Silent nodes", attention.silent, "Their agents send no heartbeats. Each returns when its heartbeats do. Retire one that is gone for good."),
    section("unattended", "Out, with no repair under way", attention.unattended, "Each returns only when what keeps it out ends."),
    section("tasks", "Repairs and checks under way", { items: tasks }),
    section("recovering", "Jobs in recovery", jobs("recovering")),
    section("windows", "Planned work", { items: attention.windows }),
    section("campaigns", "Campaigns under way", { items: attention.campaigns }),
  ].filter(Boolean);
  return { urgent, other, summary: urgent.length || !status ? null : summary(attention, status, isStale) };
}
