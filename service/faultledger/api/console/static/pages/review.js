// A period's lost GPU-hours. They take a while to count, so this page does not follow each decision.

import { changeQuery } from "../address.js";
import { now, read, session } from "../api.js";
import { useDraft } from "../hooks.js";
import { html, useLayoutEffect, useState } from "../preact.js";
import { bdi, card, count, duration, facts, jobLink, link, muted, note, plural, table, time } from "../ui.js";

export const tab = "Review";

const LINES_SHOWN = 10;
const MORE_LINES = 500;
const DAY_MS = 86_400_000;
const COUNTING_MS = 600_000; // a long period of a large fleet outlasts an ordinary request
const WEEK_MS = 7 * DAY_MS;
const A_MONDAY_MS = 4 * DAY_MS;
const SERIES = [
  { field: "out_gpu_hours", tone: "isolate", name: "Nodes that were out" },
  { field: "stopped_gpu_hours", tone: "degrade", name: "Stopped jobs' healthy nodes" },
  { field: "planned_gpu_hours", tone: "planned", name: "Planned work" },
];
const GROUPINGS = { cause: "By cause", node: "The worst nodes", job: "By job", owner: "By owner", account: "By account" };

const hours = (number) => number.toLocaleString("en-US", { maximumFractionDigits: number < 1 ? 3 : number < 100 ? 1 : 0 });
const sum = (rows, field) => rows.reduce((total, row) => total + row[field], 0);
const bar = (tone, side, share) => share > 0 && html`<i class=${tone} style=${{ [side]: `${100 * share}%` }} />`;

/** Last week is Monday to Monday in UTC. Its address has dates, so a link to it always shows the same figures. */
function periods() {
  const monday = now() - ((now() - A_MONDAY_MS) % WEEK_MS);
  const date = (ms) => new Date(ms).toISOString().slice(0, 10);
  return {
    "24 hours": { since: "24h", until: "" },
    "7 days": { since: "7d", until: "" },
    "Last week": { since: date(monday - WEEK_MS), until: date(monday) },
    "30 days": { since: "30d", until: "" },
    All: { since: "all", until: "" },
  };
}

/** An imported history's present is the end of its log. */
function onItsClock(since) {
  const days = { "24h": 1, "7d": 7, "30d": 30 }[since];
  return since === "all" ? null : session.endedAt && days > 0 ? new Date(session.endedAt - days * DAY_MS).toISOString() : since;
}

function tiles({ gpu_hours, planned_gpu_hours, returns }) {
  const tile = (figure, name) => html`<div class="tile"><b>${figure}</b><span>${name}</span></div>`;
  return html`
    <div class="tiles">
      ${tile(hours(gpu_hours), "GPU-hours lost")}
      ${tile(hours(planned_gpu_hours), "GPU-hours of planned work")}
      ${tile(returns.median_seconds != null ? duration(returns.median_seconds) : "–", "From fault to return, median")}
      ${tile(returns.count ? `${Math.round(100 * returns.no_person_share)}%` : "–", "Ended with no person")}
    </div>`;
}

/** Rounds up to 1, 2, 4, 6, 8, 10, 20 and so on, so that its half is round too. */
function roundTop(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= most);
}

function plot(review) {
  const buckets = review.timeline;
  const most = Math.max(0, ...buckets.map((bucket) => SERIES.reduce((total, { field }) => total + bucket[field], 0)));
  if (!most) return card("Over time", note("Nothing was lost in this period."));
  const top = roundTop(most);
  const length = Math.max(...buckets.map((bucket) => Date.parse(bucket.until) - Date.parse(bucket.since)));
  const moment = (iso) => (length < DAY_MS ? iso.slice(0, 16).replace("T", " ") : iso.slice(0, 10));
  function column(bucket) {
    const label = [moment(bucket.since), ...SERIES.map(({ field, name }) => `${name}: ${hours(bucket[field])}`)].join("\n");
    return html`<div role="img" aria-label=${label} tabindex="0">${SERIES.map(({ field, tone }) => bar(tone, "height", bucket[field] / top))}</div>`;
  }
  return card(["Over time", muted(`GPU-hours in each ${duration(length / 1000)}`)], html`
    <div class="plot">
      <div class="scale">${[top, top / 2, 0].map((mark) => html`<span>${hours(mark)}</span>`)}</div>
      <div class="bars">${buckets.map(column)}</div>
      <div class="dates"><span>${moment(review.since)}</span><span>${moment(review.until)}</span></div>
    </div>
    <div class="fields">${SERIES.map(({ field, tone, name }) => html`<span class="swatch"><i class=${tone} />${name} <b>${hours(review[field])}</b></span>`)}</div>`);
}

/** The first lines of a table, and a button for the rest. `loadAll` brings those that the review has left out. */
function useRows(rows, missing, loadAll) {
  const [shown, setShown] = useState(LINES_SHOWN);
  const left = rows.length + missing - shown;
  function more() {
    setShown(shown + MORE_LINES);
    if (missing) loadAll();
  }
  const label = left > MORE_LINES ? `Show more (${count(left)} left)` : `Show all ${count(rows.length + missing)}`;
  const isLoading = missing > 0 && shown > rows.length;
  return [rows.slice(0, shown), isLoading ? note("Counting…") : left > 0 && html`<button class="more" type="button" onClick=${more}>${label}</button>`];
}

function Ranking({ review, grouping, loadAll }) {
  const all = review.by[grouping];
  const [first, more] = useRows(all.filter((line) => line.name), review.more[grouping], loadAll);
  if (!first.length) return null;
  const lines = [...first, ...all.filter((line) => !line.name)];
  const rest = Object.fromEntries(["gpu_hours", "planned_gpu_hours"].map((field) => [field, Math.max(0, review[field] - sum(lines, field))]));
  const most = Math.max(...first.map((line) => line.gpu_hours + line.planned_gpu_hours));
  function name(line) {
    if (!line.name) return muted(line === rest ? "all others" : `no ${grouping}`);
    if (grouping === "job") return jobLink(line.name, { position: line.position });
    return grouping === "node" ? link("node", line.name) : bdi(line.name);
  }
  const details = (line) => [
    grouping !== "cause" && line.chief_cause && ["mostly ", bdi(line.chief_cause)],
    line.outages > 0 && plural(line.outages, "outage"),
    line.interruptions > 0 && plural(line.interruptions, "interruption"),
    line.unsaved_gpu_hours > 0 && `${hours(line.unsaved_gpu_hours)} GPU-hours unsaved`,
    line.failed_runs > 0 && plural(line.failed_runs, "failed run") + (line.failed_run_gpu_hours > 0 ? ` (up to ${hours(line.failed_run_gpu_hours)} GPU-hours of work)` : ""),
    line.planned_gpu_hours > 0.001 && `${hours(line.planned_gpu_hours)} planned`,
  ].filter(Boolean).map((detail, index) => [index > 0 && " · ", detail]);
  const item = (line) => html`
    <li>
      <span>${name(line)}</span>
      <b>${hours(line.gpu_hours)}</b>
      ${line.name && html`<div class="share">${bar("other", "width", line.gpu_hours / most)}${bar("planned", "width", line.planned_gpu_hours / most)}</div>`}
      <small class="muted">${details(line)}</small>
    </li>`;
  const hasRest = more && rest.gpu_hours + rest.planned_gpu_hours > 0.001;
  return card([GROUPINGS[grouping], muted("GPU-hours lost")], html`<ol class="ranking">${lines.map(item)}${hasRest && item(rest)}</ol>`, more);
}

const NAMED = {
  Node: (row) => link("node", row.node),
  ...Object.fromEntries(["Named", "Accused", "Proved", "Unproved", "Cleared", "Jobs"].map((name) => [name, (row) => count(row[name.toLowerCase()])])),
  "Last (UTC)": (row) => [time(row.last_at), " ", bdi(row.last)],
};

function Named({ review, loadAll }) {
  const [rows, more] = useRows(review.named, review.more_named, loadAll);
  return rows.length > 0 && card("Nodes that jobs named", table(NAMED, rows, "", Infinity), more);
}

function lostWork(review) {
  const failed = review.failed_run_gpu_hours > 0 ? `, which lost up to ${hours(review.failed_run_gpu_hours)} GPU-hours where no checkpoint is known` : "";
  return review.unsaved_known + review.failed_runs > 0 && card(["Work lost", muted("apart from the idle GPU-hours above")], facts({
    "Since the last checkpoint": review.unsaved_known > 0 && `${hours(review.unsaved_gpu_hours)} GPU-hours, in the ${plural(review.unsaved_known, "interruption")} where that is known`,
    "Failed runs": review.failed_runs > 0 && count(review.failed_runs) + failed,
  }));
}

function figures(review) {
  const { returns } = review;
  return card(
    "In this period",
    facts({
      "From (UTC)": time(review.since),
      Until: time(review.until),
      Faults: `${count(review.faults)} on ${plural(review.nodes_with_faults, "node")}`,
      "Outages begun": count(review.outages),
      "Node-days out": review.node_days_out.toLocaleString("en-US", { maximumFractionDigits: 2 }),
      "Most nodes out at once": count(review.peak_nodes_out),
      "Job interruptions": count(review.interruptions),
      "In hangs, until they were found": review.hung_gpu_hours > 0 && `${hours(review.hung_gpu_hours)} GPU-hours`,
      "While requeued jobs waited": review.queued_gpu_hours > 0 && `${hours(review.queued_gpu_hours)} GPU-hours`,
      "From fault to return": returns.median_seconds != null && `mean ${duration(returns.mean_seconds)}, 9 in 10 within ${duration(returns.p90_seconds)}`,
      "Ended with no person": returns.count > 0 && `${count(returns.no_person)} of ${count(returns.count)}, ${count(returns.repaired)} after a reset or reboot`,
    }),
    review.assumed_gpu_hours > 0 &&
      note(`${hours(review.assumed_gpu_hours)} GPU-hours are assumed: a node whose devices are not known counts as ${plural(review.gpus_per_node, "GPU")}.`),
    review.shadow_decisions > 0 && note(`Not counted: ${plural(review.shadow_decisions, "decision")} in shadow mode.`),
  );
}

export function Page({ query }) {
  const { until = "", since = until ? "all" : "7d" } = query;
  const [sinceField, untilField] = [useDraft(since, query), useDraft(until, query)];
  const [{ review, error, loadAll }, setResult] = useState({});
  // `query` is a new object after each Show, so the same period is counted again too.
  useLayoutEffect(() => {
    const counting = new AbortController();
    const show = (result) => counting.signal.aborted || setResult(result);
    const load = (limit) =>
      read(["review"], { since: onItsClock(since), until: until || null, limit }, { signal: counting.signal, timeoutMs: COUNTING_MS })
        .then((answer) => show({ review: answer, loadAll: () => load(null) }), (failure) => show({ error: failure.message }));
    setResult({});
    load(LINES_SHOWN);
    return () => counting.abort();
  }, [query, session.endedAt]);

  function submit(event) {
    event.preventDefault();
    changeQuery({ since: sinceField.value.trim() || "all", until: untilField.value.trim() });
  }
  const preset = ([name, period]) => html`
    <button type="button" aria-pressed=${period.since === since && period.until === until} onClick=${() => changeQuery(period)}>${name}</button>`;
  return html`
    <section class="card">
      <h1>Review</h1>
      <div class="choices">
        <div class="fields">${Object.entries(periods()).map(preset)}</div>
        <form class="period" onSubmit=${submit}>
          <label>Since<input placeholder="7d or 2026-03-09" ...${sinceField} /></label>
          <label>Until<input placeholder="now" ...${untilField} /></label>
          <button>Show</button>
        </form>
      </div>
      <p role="status">${error ? html`<span class="error">${error}</span>` : !review && muted("Counting…")}</p>
    </section>
    ${review && html`
      ${tiles(review)}${plot(review)}${figures(review)}${lostWork(review)}
      <div class="rankings">${Object.keys(GROUPINGS).map((grouping) => html`<${Ranking} ...${{ review, grouping, loadAll }} />`)}</div>
      <${Named} ...${{ review, loadAll }} />`}`;
}
