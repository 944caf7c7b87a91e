// The header's word on whether the page is live, and the banners.

import { read, session } from "./api.js";
import { count, drawer, duration, el, fill, plural } from "./dom.js";

const PATIENCE_MS = 3000;
const LATE_SECONDS = 5;
const REFUSALS = { 403: "forbidden", 404: "no such cluster" };
const STALE = "What you see may be out of date.";

const withCode = (text) => text && text.split("`").map((part, index) => (index % 2 ? el("code", part) : part));
const drawBanners = drawer(document.getElementById("banners"), (banners) => banners.map(([tone, text]) => el(`p.banner.${tone}`, [text].flat().map(withCode))));

function show(tone, word, banners, title = "") {
  fill(Object.assign(document.getElementById("pulse"), { className: tone, title }), word);
  drawBanners(banners.filter(Boolean));
}

function guardBanner({ guard, held_back_in_service: inService }) {
  const held = guard.waiting - inService;
  return [
    `The guard has tripped with ${plural(guard.out, "node")} out. Faulty but still in service: ${plural(inService, "node")}.`,
    held > 0 && ` Faulty, and out only by a hold: ${plural(held, "node")}.`,
  ];
}

export const showConnecting = () => show("plain", "connecting", []);

/** Asks once, and says whether the log has been folded further since the last answer. */
export async function checkStatus() {
  const cluster = session.cluster;
  const isCurrent = () => cluster === session.cluster;
  const waiting = setTimeout(() => isCurrent() && show("isolate", "no answer", [["isolate", `The service is not answering. ${STALE}`]]), PATIENCE_MS);
  const [status, error] = await read(["status"]).then((answer) => [answer], (failure) => [null, failure]);
  clearTimeout(waiting);
  if (!isCurrent()) return false;
  if (error) {
    const refusal = REFUSALS[error.status];
    show("isolate", refusal ?? (error.status ? "trouble" : "offline"), [["isolate", refusal ? error.message : `${error.message} ${STALE}`]]);
    return false;
  }
  const moved = Boolean(session.status) && session.status.folded !== status.folded;
  session.status = status;
  const late = status.lag_seconds >= LATE_SECONDS;
  show(
    status.problem ? "isolate" : late ? "degrade" : status.imported ? "plain" : "release",
    late ? `${duration(status.lag_seconds)} behind` : status.problem ? "trouble" : status.imported ? "imported" : "live",
    [
      ...status.problems.map(({ detail }) => ["isolate", detail]),
      status.imported && ["degrade", "This is an imported history. It shows the fleet as its log ended, and takes no orders."],
      status.fleet?.guard.tripped && ["isolate", guardBanner(status.fleet)],
      status.fleet?.shadow && ["degrade", "Shadow mode: these standings are what the policy would do. No scheduler acts on them."],
    ],
    `Log position ${count(status.position)}, folded to ${count(status.folded)}. Times are UTC.`,
  );
  return moved;
}
