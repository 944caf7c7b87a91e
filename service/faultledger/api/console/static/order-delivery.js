// Sends an order's entries, and finds out whether they are in force, even over a slow or broken connection.

import { request, sleep } from "./api.js";
import { count, plural } from "./ui.js";

const WAIT_SECONDS = 5;
const SLOW_MS = 2000;
const TRY_MS = 12_000;
const RETRY_MS = 1500;
const GIVE_UP_MS = 120_000; // so that a forgotten tab does not give its order hours later
const MAY_BE_IGNORED = ["repair", "check", "unhold"]; // and the node's timeline says so
const EVENTS_SEARCHED = 200;
const NOTES_TRIED = 3;

export const UNKNOWN = "It is not known whether the order is in force. Sending it again is safe, and will show whether it is.";
const LOGGED = "The order is logged, and not in force yet: it takes effect when the workers reach it.";

function effect({ decisions, duplicates }) {
  if (duplicates) return "An earlier try had gone through.";
  if (!decisions.length) return "No standing changed.";
  return `${plural(decisions.length, "decision")}: ${[...new Set(decisions.map((decision) => decision.action))].join(", ")}.`;
}

/** The fold's note on why it ignored the entry. A repeated try's receipt does not give the entry's position, so it is found by its id. */
async function whyIgnored(cluster, { node, id }, receipt, signal) {
  const { timeline } = await request(`${cluster}/nodes/${encodeURIComponent(node)}/explain`, { query: { limit: EVENTS_SEARCHED }, signal });
  const notes = timeline.filter((event) => event.kind === "ignored" && event.position <= receipt.position);
  if (!receipt.duplicates) return notes.find((note) => note.position === receipt.position)?.text;
  for (const note of notes.slice(0, NOTES_TRIED)) {
    const { items } = await request(`${cluster}/entries`, { query: { after: note.position - 1, limit: 1 }, signal });
    if (items[0]?.id === id) return note.text;
  }
  return null;
}

/** Once the workers have reached it. `text` is what to say if they applied it. */
async function outcome(cluster, [entry, ...others], receipt, signal, text) {
  if (!MAY_BE_IGNORED.includes(entry.type) || others.length || receipt.decisions.length) return { state: "in force", text };
  try {
    const why = await whyIgnored(cluster, entry, receipt, signal);
    return why ? { state: "ignored", text: `It was logged, but ignored, and changed nothing: ${why}.` } : { state: "in force", text };
  } catch (error) {
    return { state: "unknown", text: `${error.message} ${UNKNOWN}` };
  }
}

/**
 * Gives `{state, text}`, where the state is "in force", "ignored", "logged", "refused" or "unknown". `onProgress` is told of any delay.
 * Each entry has an id, so no try adds to an earlier one. `inDoubt` says that an earlier one had no answer.
 */
export async function deliver(cluster, entries, { onProgress, signal, inDoubt }) {
  const started = Date.now();
  const keepTrying = () => !signal.aborted && Date.now() - started < GIVE_UP_MS;
  const limited = () => AbortSignal.any([signal, AbortSignal.timeout(TRY_MS)]);
  const slow = setTimeout(() => onProgress("Sent, and no answer yet. The order may be in force already."), SLOW_MS);
  let receipt = null;
  while (!receipt) {
    try {
      receipt = await request(`${cluster}/entries`, { query: { wait: WAIT_SECONDS }, body: entries, signal: limited() });
    } catch (error) {
      // Only a 4xx says that nothing was stored.
      if (error.status >= 400 && error.status < 500) {
        return inDoubt ? { state: "unknown", text: `${error.message} ${UNKNOWN}` } : { state: "refused", text: `Not in force. ${error.message}` };
      }
      inDoubt = true;
      if (keepTrying()) onProgress(`${error.message} The order may be in force already. Asking again, which cannot log it twice.`);
      if (keepTrying()) await sleep(RETRY_MS);
      if (!keepTrying()) return { state: "unknown", text: UNKNOWN };
    } finally {
      clearTimeout(slow);
    }
  }
  const [refusal] = receipt.rejected;
  const part = refusal ? ` But ${count(receipt.rejected.length)} of its ${count(entries.length)} entries were refused: ${refusal.reason}` : "";
  if (refusal) onProgress(part);
  if (receipt.folded) return outcome(cluster, entries, receipt, limited(), `In force. ${effect(receipt)}${part}`);
  while (keepTrying()) {
    onProgress(LOGGED + part);
    const status = await request(`${cluster}/status`, { signal: limited() }).catch(() => null);
    if (status?.folded >= receipt.position) return outcome(cluster, entries, receipt, limited(), `In force.${part}`);
    if (keepTrying()) await sleep(RETRY_MS);
  }
  return { state: "logged", text: LOGGED + part };
}
