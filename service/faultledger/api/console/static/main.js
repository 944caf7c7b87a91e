// Sign-in, the header, and the choice of page from the address: #/CLUSTER/PAGE/NAME.

import { forgetToken, read, request, saveToken, savedToken, session, sleep } from "./api.js";
import { decisionPage } from "./decision.js";
import { count, drawer, duration, el, fill, href, plural } from "./dom.js";
import { followDecisions } from "./feed.js";
import { fleetPage } from "./fleet.js";
import { jobPage, jobsPage } from "./jobs.js";
import { nodePage } from "./node.js";
import { ordersPage } from "./orders.js";

// A page is {element, refresh()}.
const PAGES = new Map([
  ["fleet", fleetPage], ["node", nodePage], ["decision", decisionPage],
  ["jobs", jobsPage], ["job", jobPage], ["orders", ordersPage],
]);
const TABS = { fleet: "Fleet", jobs: "Jobs", orders: "Holds and silences" };
const STATUS_MS = 3000;
const CLUSTERS_TRIED = 5;
const NOTICE_KEY = "faultledger-notice";

const byId = (id) => document.getElementById(id);
const drawBanners = drawer(byId("banners"), (banners) => banners.map(([tone, text]) => el(`p.banner.${tone}`, text)));
let clusters = [];
let home = null;
let current = null;
let following = null;

async function signIn() {
  try {
    const caller = await request("/v1/whoami");
    if (caller.role === "reporter") throw new Error("A reporter's token cannot read. Use a reader's or an operator's.");
    clusters = caller.cluster ? [caller.cluster] : (await request("/v1/clusters")).items.map((item) => item.name);
    home = (await firstWithNodes()) ?? clusters[0];
    session.caller = caller;
  } catch (error) {
    if (error.status !== 0 && error.status !== 503) forgetToken();
    return askForToken(error.message);
  }
  byId("sign-in").hidden = true;
  byId("token").value = "";
  byId("app").hidden = false;
  fill(byId("caller"), `${session.caller.name} · ${session.caller.role}`);
  addEventListener("hashchange", route);
  route();
  for (;;) {
    await sleep(STATUS_MS);
    if (!document.hidden) await checkStatus();
  }
}

async function firstWithNodes() {
  for (const cluster of clusters.slice(0, CLUSTERS_TRIED)) {
    const status = await request(`/v1/clusters/${encodeURIComponent(cluster)}/status`).catch(() => null);
    if (Object.values(status?.fleet?.nodes ?? {}).some(Boolean)) return cluster;
  }
}

function askForToken(notice) {
  byId("sign-in").hidden = false;
  fill(byId("sign-in-error"), notice);
  byId("token").focus();
}

function signOut(notice = "") {
  forgetToken();
  sessionStorage.setItem(NOTICE_KEY, notice);
  location.reload();
}

function addressParts() {
  try {
    return location.hash.split("/").slice(1).map(decodeURIComponent);
  } catch {
    return [];
  }
}

function route() {
  const [named, wanted, name] = addressParts();
  const cluster = named || home;
  const kind = PAGES.has(wanted) && (name || wanted in TABS) ? wanted : "fleet";
  if (cluster !== session.cluster) {
    Object.assign(session, { cluster, status: null });
    following?.abort();
    following = new AbortController();
    followDecisions(byId("feed"), refresh, following.signal);
  }
  const options = [...new Set([...clusters, cluster])].map((one) => el("option", { selected: one === cluster }, one));
  fill(byId("cluster"), options);
  const tab = { job: "jobs", node: "fleet" }[kind] ?? kind;
  fill(byId("tabs"), Object.entries(TABS).map(([key, text]) => el("a", { href: href(key), "aria-current": key === tab && "page" }, text)));
  document.title = `${name ?? TABS[kind]} · ${cluster} · faultledger`;
  current = { page: PAGES.get(kind)(name), error: el("p.error", { role: "alert" }), busy: false, stale: false };
  fill(byId("page"), current.error, current.page.element);
  scrollTo(0, 0);
  checkStatus();
  refresh();
}

/** One load at a time, with a rest that grows with its cost, so that open consoles add little to a storm. */
async function refresh() {
  const shown = current;
  shown.stale = true;
  if (shown.busy) return;
  shown.busy = true;
  while (shown.stale && shown === current && !document.hidden) {
    const started = performance.now();
    try {
      shown.stale = false;
      await shown.page.refresh();
      fill(shown.error);
    } catch (error) {
      shown.stale = error.status === 0 || error.status >= 429;
      fill(shown.error, error.message);
    }
    await sleep(Math.min(10_000, Math.max(700, 5 * (performance.now() - started))));
  }
  shown.busy = false;
}

async function checkStatus() {
  const cluster = session.cluster;
  const [status, error] = await read(["status"]).then((answer) => [answer], (failure) => [null, failure]);
  if (cluster !== session.cluster) return;
  const pulse = byId("pulse");
  if (error) {
    pulse.className = "isolate";
    fill(pulse, "offline");
    return drawBanners([["isolate", `${error.message} What you see may be out of date.`]]);
  }
  const moved = session.status && session.status.folded !== status.folded;
  session.status = status;
  if (moved) refresh();
  const late = status.lag_seconds >= 5;
  pulse.className = status.problem ? "isolate" : late ? "degrade" : "release";
  pulse.title = `Log position ${count(status.position)}, folded to ${count(status.folded)}. Times are UTC.`;
  fill(pulse, late ? `${duration(status.lag_seconds)} behind` : status.problem ? "trouble" : "live");
  const { guard, shadow } = status.fleet ?? {};
  drawBanners([
    status.problem && ["isolate", status.problem],
    guard?.tripped && ["isolate", `The guard has tripped with ${plural(guard.out, "node")} out. Faulty but still in service: ${plural(guard.waiting, "node")}.`],
    shadow && ["degrade", "Shadow mode: these standings are what the policy would do. No scheduler acts on them."],
  ].filter(Boolean));
  current.page.showStatus?.();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const token = byId("token").value.trim().replace(/^Bearer\s+/i, "");
  if (!/^[!-~]+$/.test(token)) return askForToken("That is not a token.");
  saveToken(token);
  signIn();
});
byId("sign-out").addEventListener("click", () => signOut());
byId("cluster").addEventListener("change", (event) => (location.hash = `#/${encodeURIComponent(event.target.value)}`));
document.addEventListener("visibilitychange", () => current && refresh());
document.addEventListener("ordered", refresh);
session.onExpiry = () => signOut("The token is no longer valid.");

if (savedToken()) signIn();
else askForToken(sessionStorage.getItem(NOTICE_KEY));
sessionStorage.removeItem(NOTICE_KEY);
