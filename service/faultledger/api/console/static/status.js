// The cluster's status: the header's indicator of whether the page is live, and the banners.

import { read, sleep } from "./api.js";
import { refreshPage } from "./hooks.js";
import { html, useLayoutEffect, useState } from "./preact.js";
import { banner, count, duration, plural, time } from "./ui.js";

const POLL_MS = 2000;
const NO_ANSWER_MS = 3000;
const LATE_SECONDS = 5;
const REFUSALS = { 403: "forbidden", 404: "no such cluster" };
const STALE = "What you see may be out of date.";

const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? html`<code>${part}</code>` : part));
const indicator = (tone, text, title = "") => html`<span id="pulse" class=${tone} title=${title}>${text}</span>`;
const failure = (text, message) => ({ indicator: indicator("isolate", text), alarms: banner("isolate", withCode(message)), isStale: true });

function guardBanner({ guard, nodes, held_back_in_service: inService }) {
  const [out, held] = [nodes.isolate + nodes.cordon, guard.waiting - inService];
  return banner(
    "isolate",
    `The guard has tripped with ${plural(out, "node")} out (isolated or cordoned)`,
    out > guard.all_out && `, of which it counts the ${count(guard.all_out)} that faults took out`,
    guard.bound ? `. Its limit is ${guard.bound}.` : ".",
    ` Faulty but still in service: ${plural(inService, "node")}${inService ? ", counted as degraded" : ""}.`,
    held > 0 && ` Faulty, and out only by a hold: ${plural(held, "node")}.`,
  );
}

function describe({ status, error, isSlow }) {
  if (isSlow) return failure("no answer", `The service is not answering. ${STALE}`);
  if (error && REFUSALS[error.status]) return failure(REFUSALS[error.status], error.message);
  if (error) return failure(error.status ? "trouble" : "offline", `${error.message} ${STALE}`);
  if (!status) return { indicator: indicator("plain", "connecting"), isStale: true };
  const late = status.lag_seconds >= LATE_SECONDS;
  return {
    indicator: indicator(
      status.problem ? "isolate" : late ? "degrade" : status.imported ? "plain" : "release",
      late ? `${duration(status.lag_seconds)} behind` : status.problem ? "trouble" : status.imported ? "imported" : "live",
      `Log position ${count(status.position)}, folded to ${count(status.folded)}. Times are UTC.`,
    ),
    isStale: late,
    alarms: [
      status.problems.map(({ detail }) => banner("isolate", withCode(detail))),
      late && !status.problem && banner("degrade", `The service is ${duration(status.lag_seconds)} behind its log. ${STALE}`),
    ],
    banners: [
      status.imported && banner("degrade", "This is an imported history. It shows the fleet as its log ended", status.fleet && [", at ", time(status.fleet.folded_at), " UTC"], ", and takes no orders."),
      status.fleet?.guard.tripped && guardBanner(status.fleet),
      status.fleet?.shadow && banner("degrade", "Shadow mode: these standings are what the policy would do. No scheduler acts on them."),
    ],
  };
}

/** Polls while the tab is visible, and refreshes the page whenever more of the log has been folded. */
async function poll(show, signal) {
  let status;
  while (!signal.aborted) {
    const timer = setTimeout(() => show({ status, isSlow: true }), NO_ANSWER_MS);
    try {
      const before = status;
      status = await read(["status"], {}, { signal });
      if (before && before.folded !== status.folded) refreshPage();
      show({ status });
    } catch (error) {
      if (!signal.aborted) show({ status, error });
    }
    clearTimeout(timer);
    await sleep(POLL_MS);
    if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

/** `status` is the last answer, which stays while the service cannot be reached. `alarms` stay in view as the page scrolls. */
export function useStatus(cluster) {
  const [latest, setLatest] = useState({});
  useLayoutEffect(() => {
    const polling = new AbortController();
    poll((result) => setLatest({ cluster, ...result }), polling.signal);
    return () => polling.abort();
  }, [cluster]);
  const result = latest.cluster === cluster ? latest : {};
  return { status: result.status, ...describe(result) };
}
