// What a job's runner found of a hang or a slow node: who waited for whom, the stacks, and each node's step time.

import { read } from "./api.js";
import { useLive } from "./hooks.js";
import { html } from "./preact.js";
import { badge, banner, bdi, card, count, Details, link, muted, note, since, table, time } from "./ui.js";

const SHOWN = 10;
const STEP_TIMES_AT_FIRST = 8;

const seconds = (value) => (value < 1 ? `${(value * 1000).toFixed(0)} ms` : `${value.toFixed(2)} s`);
const leftOut = (number, what) => number > 0 && note(`The runner left out ${count(number)} more ${what}.`);

function againstPeers(ratio) {
  const percent = Math.round(100 * (ratio - 1));
  return percent ? `${Math.abs(percent)}% ${percent > 0 ? "longer" : "shorter"}` : muted("the same");
}

function waits({ waits: rows = [], more_waits }) {
  const columns = {
    Waiting: (row) => html`<span>${bdi(row.who)}</span>`,
    For: (row) => (row.waits_for ? html`<span>${bdi(row.waits_for)}</span>` : muted("nobody who is known to be behind")),
    In: (row) => html`<span>${bdi(row.operation)}${row.group && muted(" of ", bdi(row.group))}</span>`,
  };
  const keyed = rows.map((row, position) => ({ ...row, position }));
  return rows.length > 0 && [html`<h3>Who waited for whom</h3>`, table(columns, keyed), leftOut(more_waits, "waits")];
}

function stacks({ stacks: groups = [], more_stacks }) {
  const stack = ({ who, named, frames = [] }, index) => html`
    <${Details} open=${named || index === 0} summary=${[bdi(who), named && html` <span class="badge isolate">named</span>`]}>
      <pre>${frames.join("\n")}</pre>
    <//>`;
  return groups.length > 0 && [html`<h3>Stacks ${muted("innermost call first")}</h3>`, groups.map(stack), leftOut(more_stacks, "stacks")];
}

function stepTimes({ step_times: rows = [], usual_seconds, more_step_times }, slowNode) {
  const longest = Math.max(...rows.map((row) => row.seconds));
  const columns = {
    Node: (row) => link("node", row.node),
    "Own time": (row) => seconds(row.seconds),
    "Against its peers": (row) => againstPeers(row.ratio),
    "": (row) => html`<progress class=${row.node === slowNode ? "isolate" : "other"} aria-hidden="true" max=${longest || 1} value=${row.seconds} />`,
  };
  return rows.length > 0 && [
    html`<h3>Step time ${muted("of each node's slowest rank, without its waits", usual_seconds != null && `. The median is ${seconds(usual_seconds)}`)}</h3>`,
    table(columns, rows, null, STEP_TIMES_AT_FIRST),
    leftOut(more_step_times, "nodes, none of them slower"),
  ];
}

function finding({ time: at, position, symptom, text, culprit, is_fault, diagnosis }, index) {
  const summary = [time(at, true), " ", badge(symptom), " ", is_fault ? "reported as a fault" : "only noticed"];
  return html`
    <${Details} key=${position} open=${index === 0} summary=${summary}>
      <div class="stack diagnosis">
        <p>${bdi(text)}</p>
        <p>${culprit ? html`The node that may be the cause: ${link("node", culprit)}` : muted("No node is named.")}</p>
        ${waits(diagnosis)}${stacks(diagnosis)}${stepTimes(diagnosis, symptom === "slow" && culprit)}
      </div>
    <//>`;
}

/** `job` is the running job or its record. Its id may have been another job's before. */
export function Diagnosis({ job }) {
  const found = useLive(() => read(["jobs", job.job, "diagnoses"], { limit: SHOWN, at: job.ended_at }), job.started_at);
  const items = found?.items.filter((each) => Date.parse(each.time) >= Date.parse(job.started_at)) ?? [];
  const { notice } = job;
  if (!items.length && !notice) return null;
  return card(
    "Diagnosis",
    notice && banner("degrade", notice.symptom === "hang" ? "It stands still" : "It has a slow node", ", since ", since(notice.since), ". Nothing has been stopped. ", !items.length && bdi(notice.text)),
    items.map(finding),
    found?.more && items.length === SHOWN && note(`These are the last ${SHOWN}.`),
  );
}
