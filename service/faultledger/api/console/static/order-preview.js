// What an order will reach, before it is sent, and the entries that it stands for.

import { clusterPath, now, request } from "./api.js";
import { badge, count, duration, el, list, plural, time } from "./dom.js";

const TIMEOUT_MS = 15_000;
const MOST_ENTRIES = 10_000; // the API's limit for one batch, which is logged whole or not at all

const target = ({ node, device }) => el("bdi", device == null ? node : `${node} / ${device}`);
const name = (text) => el("bdi", text);
const choice = (key, text, chosen) => el("label.choice", el("input", { type: "checkbox", "data-choice": key, checked: chosen }), text);

export async function askPreview(type, typed) {
  const { node, device, code, rack, domain, action, name, from, force } = typed;
  const body = { type, nodes: node ? [node] : [], devices: device ? [device] : [], code, rack, domain, action, name, from, for: typed.for, force: Boolean(force) };
  const preview = await request(clusterPath("orders", "preview"), { body, signal: AbortSignal.timeout(TIMEOUT_MS) });
  const entries = type === "window" ? 1 : (preview.names.length || 1) * (preview.devices.length || 1);
  if (entries > MOST_ENTRIES) throw new Error(`That is ${count(entries)} targets, and an order takes ${count(MOST_ENTRIES)}. Plan work instead.`);
  return preview;
}

/** What the user has agreed to. The end moves with the clock. */
export const substance = (preview) => JSON.stringify({ ...preview, end: null });

function period(type, { start, end }) {
  if (!end) return type === "hold" && el("p", "It has no end: it lasts until it is lifted.");
  const seconds = (Date.parse(end) - (start ? Date.parse(start) : now())) / 1000;
  const length = duration(seconds > 90 ? 60 * Math.round(seconds / 60) : seconds);
  return el("p", start && ["It begins at ", time(start), ". "], "It ends at ", time(end), ` UTC, after ${length}.`);
}

function jobs(preview) {
  const show = (job) => name(job.user ? `${job.job} (${job.user})` : job.job);
  const [stopped, left] = [true, false].map((interrupted) => preview.jobs.filter((job) => job.interrupted === interrupted));
  return [
    stopped.length ? el("p.banner.isolate", `It interrupts ${plural(stopped.length, "job")}: `, list(stopped, show)) : el("p", "It interrupts no job."),
    left.length > 0 && el("p", "Still running there: ", list(left, show)),
  ];
}

function faultList(faults, total) {
  const line = (each) =>
    el("li", target(each), ": ", each.code && [name(each.code), " is still open, "], each.text, each.standing && each.standing !== "release" && [" ", badge(each.standing)]);
  return el("ul", faults.map(line), total > faults.length && el("li", `and ${count(total - faults.length)} more`));
}

function overruled(type, preview) {
  if (type !== "release" && type !== "retire") return null;
  return [
    preview.overruled_count
      ? el("div.banner.isolate", "It overrules these. Send it only if each is fixed:", faultList(preview.overruled, preview.overruled_count))
      : el("p", "No fault is open there, and no quarantine."),
    preview.checked.length > 0 && el("p", "Must then pass a check before returning to service: ", list(preview.checked, name, 8)),
    preview.unchecked.length > 0 && el("p.banner.degrade", "No check follows on ", list(preview.unchecked, name, 8)),
    preview.holds.length > 0 && el("p", type === "release" ? "Still held afterwards: " : "It drops these holds: ", list(preview.holds, holdText, 4)),
  ];
}

const holdText = (hold) => [target(hold), " by ", name(`'${hold.name}'`), ` (${hold.reason})`];

export function drawEnding(type, preview) {
  const { unknown, overruled, overruled_count, uncovered, uncovered_count } = preview;
  if (unknown.length) return el("p.banner.degrade", "There is nothing to end: ", name(unknown[0].name), " is no longer in force.");
  const takesOut = uncovered.some(({ standing }) => standing === "cordon" || standing === "isolate");
  return [
    overruled_count > 0 && el("div.banner.isolate", `It discards ${plural(overruled_count, "open fault")}:`, faultList(overruled, overruled_count)),
    uncovered_count > 0 && el(`div.banner.${takesOut ? "isolate" : "degrade"}`,
      `${plural(uncovered_count, "hidden fault")} will show${takesOut ? ", and take nodes out of service" : ""}:`, faultList(uncovered, uncovered_count)),
    uncovered_count > 0 && jobs(preview),
    !overruled_count && !uncovered_count && type !== "unhold" && el("p", "No fault is discarded, and none will show."),
  ];
}

export function drawPreview(type, preview, chosen) {
  const unknown = (each) => [name(each.name), each.similar && [" (did you mean ", name(each.similar), "?)"]];
  return [
    el("p", el("b", `It matches ${plural(preview.nodes.length, "node")}`), preview.nodes.length > 0 && [": ", list(preview.nodes, name, 8)],
      preview.devices.length > 0 && ["; device ", list(preview.devices, name)]),
    preview.unknown.length > 0 && el("div.banner.isolate", { "data-key": "unknown" }, "This cluster does not know ", list(preview.unknown, unknown, 4),
      choice("unknown", "Send it all the same", chosen.unknown)),
    period(type, preview),
    (type === "hold" || type === "window") && jobs(preview),
    overruled(type, preview),
    preview.replaced.length > 0 && el("div.banner.degrade", { "data-key": "replaced" }, "Held under this name already: ", list(preview.replaced, holdText, 4), ". ",
      chosen.replace ? "That hold will be lost." : ["That hold stays, and this one is named ", name(`'${preview.free_name}'`), "."],
      choice("replace", "Replace the earlier hold instead", chosen.replace)),
  ];
}

export function entriesOf(type, { node, ...order }, preview, chosen) {
  if (type === "window") return [{ ...order, nodes: preview.names }];
  if (order.force) order.force = true;
  if (preview.replaced.length && !chosen.replace) order.name = preview.free_name;
  const [nodes, devices] = [preview.names, preview.devices].map((given) => (given.length ? given : [undefined]));
  return nodes.flatMap((each) => devices.map((device) => ({ ...order, node: each, device })));
}
