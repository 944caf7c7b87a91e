// The cluster's status: the header's indicator of whether the page is live, and the banners.

import { read, sleep } from "./api.js";
import { refreshPage } from "./hooks.js";
import { html, useLayoutEffect, useState } from "./preact.js";
import { banner, count, duration, plural } from "./ui.js";

const POLL_MS = 2000;
const NO_ANSWER_MS = 3000;
const LATE_SECONDS = 5;
const REFUSALS = { 403: "forbidden", 404: "no such cluster" };
const STALE = "What you see may be out of date.";

const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? html`<code>${part}</code>` : part));
const indicator = (tone, text, title = "") => html`<span id="pulse" class=${tone} title=${title}>${text}</span>`;
const failure = (text, message) => ({ indicator: indicator("isolate", text), banners: banner("isolate", withCode(message)) });

function guardBanner({ guard, held_back_in_service: inService }) {
  const held = guard.waiting - inService;
  return banner(
    "isolate",
    `The guard has tripped with ${plural(guard.out, "node")} out. Faulty but still in service: ${plural(inService, "node")}.`,
    held > 0 && ` Faulty, and out only by a hold: ${plural(held, "node")}.`,
  );
}

function describe({ status, error, isSlow }) {
  if (isSlow) return failure("no answer", `The service is not answering. ${STALE}`);
  if (error && REFUSALS[error.status]) return failure(REFUSALS[error.status], error.message);
  if (error) return failure(error.status ? "trouble" : "offline", `${error.message} ${STALE}`);
  if (!status) return { indicator: indicator("plain", "connecting") };
  const late = status.lag_seconds >= LATE_SECONDS;
  return {
    indicator: indicator(
      status.problem ? "isolate" : late ? "degrade" : status.imported ? "plain" : "release",
      late ? `${duration(status.lag_seconds)} behind` : status.problem ? "trouble" : status.imported ? "imported" : "live",
      `Log position ${count(status.position)}, folded to ${count(status.folded)}. Times are UTC.`,
    ),
    banners: [
      status.problems.map(({ detail }) => banner("isolate", withCode(detail))),
      status.imported && banner("degrade", "This is an imported history. It shows the fleet as its log ended, and takes no orders."),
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

/** `status` is the last answer, which stays while the service cannot be reached. */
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
