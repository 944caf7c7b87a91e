// What the service says that an order will do, before it is sent.

import { clusterPath, now, request } from "./api.js";
import { ORDERS } from "./order-kinds.js";
import { html } from "./preact.js";
import { badge, banner, bdi, count, duration, list, plural, time } from "./ui.js";

const TIMEOUT_MS = 15_000;
const MOST_ENTRIES = 10_000; // the API's limit for one batch, which is logged whole or not at all
const MOST_REASONS = 3;

const target = ({ node, device }) => bdi(device == null ? node : `${node} / ${device}`);
const holdText = (hold) => html`${target(hold)} by ${bdi(`'${hold.name}'`)} (${hold.reason})`;

/**
 * `typed` has the form's fields, of which `node` and `device` are a host list or an array of names.
 * Unless `replace`, a hold whose name is in use, or may be, is previewed under a free one.
 */
export async function fetchPreview(type, { node, device, ...typed }, replace) {
  const draft = { type, ...(ORDERS[type]?.draft?.(typed) ?? typed), nodes: [node ?? []].flat(), devices: [device ?? []].flat() };
  const ask = (body) => request(clusterPath("orders", "preview"), { body, signal: AbortSignal.timeout(TIMEOUT_MS) });
  const preview = await ask(draft);
  const { entries, replaced, free_name, behind } = preview;
  if (entries.length > MOST_ENTRIES) throw new Error(`That is ${count(entries.length)} targets, and an order takes ${count(MOST_ENTRIES)}. Plan work instead.`);
  const mayReplace = replaced.length > 0 || (behind > 0 && free_name);
  return mayReplace && !replace ? { ...(await ask({ ...draft, name: free_name })), replaced, free_name, renamed: true } : preview;
}

/** What is more likely a slip than meant. Each has a box in the form, which must be ticked before the order is sent. */
export const doubts = ({ unknown, removed, starts_in_past }) =>
  Object.entries({ unknown: unknown.length, removed: removed.length, past: starts_in_past }).filter(([, has]) => has).map(([key]) => key);

/** What the user has agreed to. The end and the decisions' times move with the clock, and the reason is typed last. */
export function fingerprint({ end, behind, free_name, untried, entries, decisions, ...rest }) {
  return JSON.stringify([rest, decisions.map(({ action, node, device, job }) => [action, node, device, job])]);
}

/** Why the order would change nothing, if that is certain. */
export const whyInVain = ({ ignored, ignored_count, entries, decisions_count, behind }) =>
  ignored_count >= entries.length && !decisions_count && !behind && ignored[0];

function decisions(preview) {
  const { decisions: listed, decisions_count: total, decisions_by_action: byAction, behind, untried } = preview;
  const actions = Object.entries(byAction).map(([action, times]) => `${count(times)} ${action}`);
  const aboutFleet = listed.filter((each) => !each.node && !each.job && each.action !== "run_task").slice(0, MOST_REASONS);
  return html`
    ${whyInVain(preview) && banner("degrade", `It would be ignored: ${whyInVain(preview)}.`)}
    <p>${total ? `It leads to ${plural(total, "decision")} at once${listed[0].shadow ? ", in shadow mode" : ""}: ${actions.join(", ")}.` : "No decision follows at once."}</p>
    ${aboutFleet.map((each) => banner("degrade", `${each.action}: ${each.reason}`))}
    ${behind > 0 && banner("degrade", `The workers are behind, and this leaves out the last ${count(behind)} entries of the log.`)}
    ${untried > 0 && banner("degrade", `The order is too large to preview whole: this leaves out ${plural(untried, "target")}.`)}`;
}

function period(type, { start, end }) {
  if (!end) return type === "hold" && html`<p>It has no end: it lasts until it is lifted.</p>`;
  const seconds = (Date.parse(end) - (start ? Date.parse(start) : now())) / 1000;
  const length = duration(seconds > 90 ? 60 * Math.round(seconds / 60) : seconds);
  return html`<p>${start && html`Its start is ${time(start)}. `}It ends at ${time(end)} UTC, after ${length}.</p>`;
}

function jobs(preview) {
  const show = (job) => bdi(job.user ? `${job.job} (${job.user})` : job.job);
  const [stopped, left] = [true, false].map((interrupted) => preview.jobs.filter((job) => job.interrupted === interrupted));
  return [
    stopped.length ? banner("isolate", `It interrupts ${plural(stopped.length, "job")}: `, list(stopped, show)) : html`<p>It interrupts no job.</p>`,
    left.length > 0 && html`<p>Still running there: ${list(left, show)}</p>`,
  ];
}

function faultBanner(tone, title, faults, total) {
  const line = (fault) => html`
    <li>${target(fault)}: ${fault.code && html`${bdi(fault.code)} is still open, `}${fault.text}${fault.standing && fault.standing !== "release" && [" ", badge(fault.standing)]}</li>`;
  return html`<div class="banner ${tone}">${title}<ul>${faults.map(line)}${total > faults.length && html`<li>and ${count(total - faults.length)} more</li>`}</ul></div>`;
}

const overruled = (type, preview) => [
  preview.overruled_count
    ? faultBanner("isolate", "It overrules these. Send it only if each is fixed:", preview.overruled, preview.overruled_count)
    : html`<p>No fault is open there, and no quarantine.</p>`,
  preview.checked.length > 0 && html`<p>Must then pass a check before returning to service: ${list(preview.checked, bdi, 8)}</p>`,
  preview.unchecked.length > 0 && banner("degrade", "No check follows on ", list(preview.unchecked, bdi, 8)),
  preview.still_escalated.length > 0 && banner("degrade", "Still escalated afterwards, until the whole node is released: ", list(preview.still_escalated, bdi, 8)),
  preview.holds.length > 0 && html`<p>${type === "release" ? "Still held afterwards" : "It drops these holds"}: ${list(preview.holds, holdText, 4)}</p>`,
];

/** For an order whose subject is given: a hold, a silence or a window to end, or an incident. */
export function OutcomePreview({ preview }) {
  const { overruled_count, uncovered, uncovered_count, decisions_by_action: byAction } = preview;
  if (whyInVain(preview)) return decisions(preview);
  const takesOut = byAction.cordon || byAction.isolate;
  const willShow = `${plural(uncovered_count, "hidden fault")} will show${takesOut ? ", and take nodes out of service" : ""}:`;
  return [
    preview.names.length > 1 && html`<p><b>It matches ${plural(preview.names.length, "node")}</b>: ${list(preview.names, bdi, 8)}</p>`,
    overruled_count > 0 && faultBanner("isolate", `It discards ${plural(overruled_count, "open fault")}:`, preview.overruled, overruled_count),
    uncovered_count > 0 && faultBanner(takesOut ? "isolate" : "degrade", willShow, uncovered, uncovered_count),
    !overruled_count && !uncovered_count && html`<p>No fault is discarded, and none will show.</p>`,
    (uncovered_count > 0 || preview.jobs.length > 0) && jobs(preview),
    decisions(preview),
  ];
}

/** `chosen` has the ticked boxes, and `choose` gets a changed copy. */
export function Preview({ type, preview, chosen, choose }) {
  const unknown = (each) => [bdi(each.name), each.similar && html` (did you mean ${bdi(each.similar)}?)`];
  const choice = (key, text) => html`
    <label class="choice"><input type="checkbox" checked=${Boolean(chosen[key])} onChange=${(event) => choose({ ...chosen, [key]: event.target.checked })} />${text}</label>`;
  return html`
    <p>
      <b>It matches ${plural(preview.nodes.length, "node")}</b>
      ${preview.nodes.length > 0 && [": ", list(preview.nodes, bdi, 8)]}
      ${preview.devices.length > 0 && ["; device ", list(preview.devices, bdi)]}
    </p>
    ${preview.unknown.length > 0 && html`
      <div class="banner isolate" key="unknown">This cluster does not know ${list(preview.unknown, unknown, 4)}${choice("unknown", "Send it all the same")}</div>`}
    ${preview.removed.length > 0 && html`
      <div class="banner isolate" key="removed">
        This retires ${preview.removed.length > 1 ? "whole nodes" : "the whole node"}, with every device and hold, and removes ${preview.removed.length > 1 ? "them" : "it"} from the inventory.
        ${" "}After a swap, give the device instead.${choice("removed", "The whole node is gone or replaced")}
      </div>`}
    ${preview.starts_in_past && html`
      <div class="banner isolate" key="past">
        Its start has passed (times are UTC). It takes effect only now, and hides no fault that is already open.${choice("past", "Start it now, with that end")}
      </div>`}
    ${period(type, preview)}
    ${["hold", "window", "test", "rollout"].includes(type) && jobs(preview)}
    ${(type === "release" || type === "retire") && overruled(type, preview)}
    ${decisions(preview)}
    ${(preview.replaced.length > 0 || preview.renamed || chosen.replace) && html`
      <div class="banner degrade" key="replaced">
        ${preview.replaced.length ? html`Held under this name already: ${list(preview.replaced, holdText, 4)}.` : "A hold of this name may be among the entries left out."}
        ${chosen.replace ? " That hold will be lost." : html` That hold stays, and this one is named ${bdi(`'${preview.free_name}'`)}.`}
        ${choice("replace", "Replace the earlier hold instead")}
      </div>`}`;
}
