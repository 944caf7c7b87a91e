// Sends an order's entries, and finds out whether they are in force, however slow or broken the way there is.

import { request, sleep } from "./api.js";
import { count, plural } from "./dom.js";

const WAIT_SECONDS = 5;
const SLOW_MS = 2000;
const TRY_MS = 12_000;
const RETRY_MS = 1500;
const GIVE_UP_MS = 120_000; // so that a forgotten tab does not give its order hours later

export const UNKNOWN = "It is not known whether the order is in force. Sending it again is safe, and will tell.";
const LOGGED = "The order is logged, and not in force yet: it takes effect when the workers reach it.";

function effect({ decisions, duplicates }) {
  if (duplicates) return "An earlier try had gone through.";
  if (!decisions.length) return "No standing changed.";
  return `${plural(decisions.length, "decision")}: ${[...new Set(decisions.map((decision) => decision.action))].join(", ")}.`;
}

/**
 * Gives `{state, text}`, where the state is "in force", "logged", "refused" or "unknown". `say` hears of any delay.
 * Each entry has an id, so no try adds to an earlier one. `inDoubt` says that an earlier one had no answer.
 */
export async function deliver(cluster, entries, { say, signal, inDoubt }) {
  const started = Date.now();
  const goesOn = () => !signal.aborted && Date.now() - started < GIVE_UP_MS;
  const limited = () => AbortSignal.any([signal, AbortSignal.timeout(TRY_MS)]);
  const slow = setTimeout(() => say("Sent, and no answer yet. The order may be in force already."), SLOW_MS);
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
      if (goesOn()) say(`${error.message} The order may be in force already. Asking again, which cannot log it twice.`);
      if (goesOn()) await sleep(RETRY_MS);
      if (!goesOn()) return { state: "unknown", text: UNKNOWN };
    } finally {
      clearTimeout(slow);
    }
  }
  const [refusal] = receipt.rejected;
  const part = refusal ? ` But ${count(receipt.rejected.length)} of its ${count(entries.length)} entries were refused: ${refusal.reason}` : "";
  if (refusal) say(part);
  if (receipt.folded) return { state: "in force", text: `In force. ${effect(receipt)}${part}` };
  while (goesOn()) {
    say(LOGGED + part);
    const status = await request(`${cluster}/status`, { signal: limited() }).catch(() => null);
    if (status?.folded >= receipt.position) return { state: "in force", text: `In force.${part}` };
    if (goesOn()) await sleep(RETRY_MS);
  }
  return { state: "logged", text: LOGGED + part };
}
