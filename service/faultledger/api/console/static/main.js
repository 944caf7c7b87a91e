// Sign-in, the header, and the choice of page from the address.

import { href, place } from "./address.js";
import { forgetToken, request, saveToken, savedToken, session, sleep } from "./api.js";
import { attentionPage } from "./attention.js";
import { decisionPage } from "./decision.js";
import { el, fill } from "./dom.js";
import { followDecisions } from "./feed.js";
import { fleetPage } from "./fleet.js";
import { incidentPage } from "./incident.js";
import { jobPage, jobsPage } from "./jobs.js";
import { nodePage } from "./node.js";
import { ordersPage } from "./orders.js";
import { reviewPage } from "./review.js";
import { checkStatus, showConnecting } from "./status.js";

// `open(name)` gives {element, refresh()}, and may add follow(reload), for a change of the address's query, and showStatus().
// A page with a `tab` is in the header. One that is `under` a tab needs a name.
const PAGES = new Map([
  ["attention", { open: attentionPage, tab: "Needs a person" }],
  ["fleet", { open: fleetPage, tab: "Fleet" }],
  ["jobs", { open: jobsPage, tab: "Jobs" }],
  ["orders", { open: ordersPage, tab: "Holds and silences" }],
  ["review", { open: reviewPage, tab: "Review" }],
  ["node", { open: nodePage, under: "fleet" }],
  ["job", { open: jobPage, under: "jobs" }],
  ["incident", { open: incidentPage, under: "attention" }],
  ["decision", { open: decisionPage, under: null }],
]);
const [FIRST_PAGE] = PAGES.keys();
const STATUS_MS = 2000;
const CLUSTERS_TRIED = 5;
const NOTICE_KEY = "faultledger-notice";

const byId = (id) => document.getElementById(id);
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
    if (!document.hidden) await followStatus();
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

function route() {
  const { path, cluster: named, page: wanted, name } = place();
  if (path === current?.path) return current.page.follow ? current.page.follow(refresh) : refresh();
  const cluster = named || home;
  if (cluster !== session.cluster) {
    Object.assign(session, { cluster, status: null });
    showConnecting();
    following?.abort();
    following = new AbortController();
    followDecisions(byId("feed"), refresh, following.signal);
  }
  const kind = PAGES.has(wanted) && (name || PAGES.get(wanted).tab) ? wanted : FIRST_PAGE;
  if (!named || kind !== wanted) history.replaceState(null, "", href(kind));
  const { open, tab, under = kind } = PAGES.get(kind);
  const options = [...new Set([...clusters, cluster])].map((one) => el("option", { selected: one === cluster }, one));
  fill(byId("cluster"), options);
  const tabs = [...PAGES].filter(([, page]) => page.tab);
  fill(byId("tabs"), tabs.map(([key, page]) => el("a", { href: href(key), "aria-current": key === under && "page" }, page.tab)));
  document.title = `${tab ?? `${kind} ${name}`} · ${cluster} · faultledger`;
  current = { path: place().path, under, page: open(name), error: el("p.error", { role: "alert" }), busy: false, stale: false };
  fill(byId("page"), current.error, current.page.element);
  scrollTo(0, 0);
  followStatus();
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

async function followStatus() {
  if (await checkStatus()) refresh();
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
byId("cluster").addEventListener("change", (event) => (location.hash = `#/${encodeURIComponent(event.target.value)}/${current.under ?? FIRST_PAGE}`));
document.addEventListener("visibilitychange", () => current && !document.hidden && (followStatus(), refresh()));
document.addEventListener("ordered", refresh);
session.onExpiry = () => signOut("The token is no longer valid.");

if (savedToken()) signIn();
else askForToken(sessionStorage.getItem(NOTICE_KEY));
sessionStorage.removeItem(NOTICE_KEY);
