// A period's lost GPU-hours. They take a while to count, so this page does not follow each decision.

import { changeQuery, place } from "./address.js";
import { read } from "./api.js";
import { card, count, drawer, duration, el, facts, fill, link, muted, plural, time } from "./dom.js";

const LINES_SHOWN = 10;
const DAY_MS = 86_400_000;
const COUNTING_MS = 600_000; // a long period of a large fleet outlasts an ordinary request
const PERIODS = {
  "24 hours": { since: "24h", until: "" },
  "7 days": { since: "7d", until: "" },
  "The week before": { since: "14d", until: "7d" },
  "30 days": { since: "30d", until: "" },
  All: { since: "all", until: "" },
};
const SERIES = [
  { field: "out_gpu_hours", tone: "isolate", name: "Nodes that were out" },
  { field: "stopped_gpu_hours", tone: "degrade", name: "Stopped jobs' sound nodes" },
  { field: "planned_gpu_hours", tone: "planned", name: "Planned work" },
];
const GROUPINGS = { cause: "By cause", node: "The worst nodes", job: "By job", owner: "By owner" };

const hours = (number) => number.toLocaleString("en-US", { maximumFractionDigits: number < 1 ? 3 : number < 100 ? 1 : 0 });
const sum = (rows, field) => rows.reduce((total, row) => total + row[field], 0);
const period = ({ since, until = "" } = place().query) => ({ since: since ?? (until ? "all" : "7d"), until });

function bar(tone, side, share) {
  const element = el(`i.${tone}`);
  element.style[side] = `${100 * share}%`;
  return share > 0 && element;
}

function tiles({ gpu_hours, planned_gpu_hours, returns }) {
  const tile = (figure, name) => el("div.tile", el("b", figure), el("span", name));
  return el(
    "div.tiles",
    tile(hours(gpu_hours), "GPU-hours lost"),
    tile(hours(planned_gpu_hours), "Planned, apart"),
    tile(returns.median_seconds != null ? duration(returns.median_seconds) : "–", "From fault to return, median"),
    tile(returns.count ? `${Math.round(100 * returns.no_person_share)}%` : "–", "Ended with no person"),
  );
}

/** The least of 1, 2, 4, 6, 8, 10, 20 and so on that is no less, so that its half is round too. */
function roundTop(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= most);
}

function plot(review) {
  const buckets = review.timeline;
  const most = Math.max(0, ...buckets.map((bucket) => SERIES.reduce((total, { field }) => total + bucket[field], 0)));
  if (!most) return card("Over time", el("p.muted", "Nothing was lost in this period."));
  const top = roundTop(most);
  const length = Math.max(...buckets.map((bucket) => Date.parse(bucket.until) - Date.parse(bucket.since)));
  const moment = (iso) => (length < DAY_MS ? iso.slice(0, 16).replace("T", " ") : iso.slice(0, 10));
  function column(bucket) {
    const words = [moment(bucket.since), ...SERIES.map(({ field, name }) => `${name}: ${hours(bucket[field])}`)].join("\n");
    const bars = SERIES.map(({ field, tone }) => bar(tone, "height", bucket[field] / top));
    return el("div", { role: "img", "aria-label": words, tabindex: 0 }, bars);
  }
  return card(
    ["Over time", muted(`GPU-hours in each ${duration(length / 1000)}`)],
    el(
      "div.plot",
      el("div.scale", [top, top / 2, 0].map((mark) => el("span", hours(mark)))),
      el("div.bars", buckets.map(column)),
      el("div.dates", el("span", moment(review.since)), el("span", moment(review.until))),
    ),
    el("div.fields", SERIES.map(({ field, tone, name }) => el("span.swatch", el(`i.${tone}`), `${name} `, el("b", hours(review[field]))))),
  );
}

function ranking(review, grouping) {
  const lines = review.by[grouping];
  if (!lines.some((line) => line.name)) return null;
  const rest = Object.fromEntries(["gpu_hours", "planned_gpu_hours"].map((field) => [field, Math.max(0, review[field] - sum(lines, field))]));
  const most = Math.max(...lines.filter((line) => line.name).map((line) => line.gpu_hours + line.planned_gpu_hours));
  function name(line) {
    if (!line.name) return muted(line === rest ? "all others" : `no ${grouping}`);
    return ["node", "job"].includes(grouping) ? link(grouping, line.name) : el("bdi", line.name);
  }
  const details = (line) => [
    grouping !== "cause" && line.chief_cause && ["mostly ", el("bdi", line.chief_cause)],
    line.outages > 0 && plural(line.outages, "outage"),
    line.interruptions > 0 && plural(line.interruptions, "interruption"),
    line.planned_gpu_hours > 0.001 && `${hours(line.planned_gpu_hours)} planned`,
  ].filter(Boolean).map((detail, index) => [index > 0 && " · ", detail]);
  const item = (line) =>
    el(
      "li",
      el("span", name(line)),
      el("b", hours(line.gpu_hours)),
      line.name && el("div.share", bar("other", "width", line.gpu_hours / most), bar("planned", "width", line.planned_gpu_hours / most)),
      el("small.muted", details(line)),
    );
  const hasRest = lines.length >= LINES_SHOWN && rest.gpu_hours + rest.planned_gpu_hours > 0.001;
  return card([GROUPINGS[grouping], muted("GPU-hours lost")], el("ol.ranking", lines.map(item), hasRest && item(rest)));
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
      "From fault to return": returns.median_seconds != null && `mean ${duration(returns.mean_seconds)}, 9 in 10 within ${duration(returns.p90_seconds)}`,
      "Ended with no person": returns.count > 0 && `${count(returns.no_person)} of ${count(returns.count)}, ${count(returns.repaired)} after a reset or reboot`,
    }),
    review.assumed_gpu_hours > 0 &&
      el("p.muted", `${hours(review.assumed_gpu_hours)} GPU-hours are assumed: a node whose devices are not known counts as ${plural(review.gpus_per_node, "GPU")}.`),
    review.shadow_decisions > 0 && el("p.muted", `Not counted: ${plural(review.shadow_decisions, "decision")} in shadow mode.`),
  );
}

export function reviewPage() {
  const inputs = { since: el("input", { placeholder: "7d or 2026-03-09" }), until: el("input", { placeholder: "now" }) };
  const [presets, notice, body] = [el("div.fields"), el("p", { role: "status" }), el("div.stack")];
  const drawPresets = drawer(presets, (now) =>
    Object.entries(PERIODS).map(([name, each]) =>
      el("button", { type: "button", "aria-pressed": String(each.since === now.since && each.until === now.until), onclick: () => changeQuery(each) }, name)));
  const draw = drawer(body, (review) =>
    review && [tiles(review), plot(review), figures(review), el("div.rankings", Object.keys(GROUPINGS).map((grouping) => ranking(review, grouping)))]);
  let counting = null;

  async function load() {
    const wanted = period();
    counting?.abort();
    const { signal } = (counting = new AbortController());
    for (const [name, input] of Object.entries(inputs)) input.value = wanted[name];
    drawPresets(wanted);
    draw(null);
    fill(notice, muted("Counting…"));
    const query = { since: wanted.since === "all" ? null : wanted.since, until: wanted.until || null, limit: LINES_SHOWN };
    const answer = await read(["review"], query, { signal, timeoutMs: COUNTING_MS }).catch((error) => error);
    if (signal.aborted) return;
    fill(notice, answer instanceof Error && el("span.error", answer.message));
    if (!(answer instanceof Error)) draw(answer);
  }

  function onsubmit(event) {
    event.preventDefault();
    changeQuery({ since: inputs.since.value.trim() || "all", until: inputs.until.value.trim() });
  }

  const form = el("form.period", { onsubmit }, el("label", "Since", inputs.since), el("label", "Until", inputs.until), el("button", "Show"));
  const element = el("div.stack.review", el("section.card", el("h1", "Review"), el("div.choices", presets, form), notice), body);
  return { element, follow: load, refresh: async () => void (counting ?? load()) };
}
