// A job's recovery, in sentences.

import { html } from "./preact.js";
import { badge, banner, card, decisionLink, duration, elapsed, facts, links, list, muted, time } from "./ui.js";

const STRATEGIES = {
  retry: "retry the step",
  "recover-in-place": "restart its processes where they are",
  recover: "restart on new pods for the faulty ones",
  downgrade: "go on without the faulty pods",
  upgrade: "return to its full size",
  dump: "save a checkpoint",
  exit: "exit",
  migration: "move to the new pod",
  continue: "go on training",
};
const STEPS = {
  stop_train: () => "The job was told to stop training",
  global_fault: () => "The job was told which ranks are faulty, and asked what it can do",
  change_strategy: ({ strategy }) => `The job was told to ${STRATEGIES[strategy] ?? strategy}`,
  save_and_exit: () => "The job was told to save a checkpoint and exit",
  reschedule: ({ scope }) => `A new placement was asked for ${scope === "pod" ? "the faulty pods" : "the whole job"}`,
  kill_master: () => "The job was ordered killed",
  hot_switch: () => "A new pod was asked for, to take over while the job runs",
  stop_switch: () => "The switch was called off",
  pause_train: () => "The job was told to pause",
  stress_test: () => "The job was told to test its nodes",
  recovered: () => "The job recovered",
  job_failed: () => "The job was given up",
};
const OUTCOMES = {
  stopped: "It stopped.",
  offered: "It answered.",
  ok: "That worked.",
  failed: "That failed.",
  placed: "The placement came.",
  not_placed: "No placement came in time.",
  timed_out: "No answer came in time.",
  job_ended: "The job ended first.",
  overtaken: "A new fault took over.",
  tested: "The results came.",
};
const AWAITED = {
  stopping: "the job agent to say that training has stopped",
  gathering: "related faults to join",
  choosing: "the job agent to offer its strategies",
  trying: "the job agent to say whether the strategy worked",
  saving: "the job agent to save a checkpoint",
  placing: "the scheduler to place the job again",
  switching: "the scheduler to place the new pod",
  pausing: "the job agent to pause",
  testing: "the results of the stress test",
};

/** What a job's open recovery is waiting for. */
export function awaited({ state, steps, awaiting, deadline, opened_at }) {
  const placement = steps.some((step) => step.action === "reschedule" && !step.outcome);
  const spares = placement ? awaiting.flatMap((decision) => decision.spares ?? []) : [];
  return [
    html`It has waited ${elapsed(steps.at(-1)?.time ?? opened_at)} for ${AWAITED[state === "trying" && placement ? "placing" : state] ?? state}. `,
    deadline ? html`It takes the next step at ${time(deadline, true)} UTC at the latest.` : "No deadline is running.",
    spares.some(Boolean) && html` Spares: ${links("node", spares.filter(Boolean), 4)}.`,
    spares.includes(null) && " For some pods no spare fits.",
  ];
}

export function recoveryCard(recovery, open) {
  const item = (step, index) => html`
    <li key=${step.seq}>
      ${time(step.time, true)}
      <span>${badge(step.action)}</span>
      <span>${STEPS[step.action]?.(step) ?? step.action}${recovery.reasons[index] && `: ${recovery.reasons[index]}`}. ${OUTCOMES[step.outcome]} ${decisionLink(step.seq)}</span>
    </li>`;
  return card(
    [`Recovery ${recovery.recovery}`, badge(recovery.outcome ?? "recovering"), recovery.shadow && badge("shadow")],
    facts({
      "Opened (UTC)": time(recovery.opened_at),
      Took: recovery.seconds != null && duration(recovery.seconds),
      Kind: [recovery.kind.replaceAll("_", " "), recovery.kind === "fault" && muted(recovery.hardware ? " (hardware)" : " (software)")],
      Codes: list(recovery.codes),
      Ranks: list(recovery.ranks),
      Nodes: links("node", recovery.nodes),
    }),
    html`<ol class="timeline">${recovery.steps.map(item)}</ol>`,
    !recovery.ended_at && open?.recovery === recovery.recovery && banner("cordon", awaited(open)),
  );
}
