// Sign-in, the header, and the choice of page from the address.

import { href, readAddress } from "./address.js";
import { forgetToken, request, saveToken, savedToken, session } from "./api.js";
import { Feed } from "./feed.js";
import { ShowError, useWindowEvent } from "./hooks.js";
import { changePlace } from "./place.js";
import { html, render, useLayoutEffect, useRef, useState } from "./preact.js";
import { useStatus } from "./status.js";
import { errorLine } from "./ui.js";

// The files in pages/, in the order of their tabs. Each exports `Page({name, query, status, isStale})`.
// One that exports a `tab` title is in the header. Any other needs a name, and may export the tab that it is `under`.
const PAGE_NAMES = ["attention", "fleet", "jobs", "orders", "campaigns", "review", "node", "job", "incident", "decision"];

const PAGES = new Map(await Promise.all(PAGE_NAMES.map(async (name) => [name, await import(`./pages/${name}.js`)])));
const CLUSTERS_TRIED = 5;
const NOTICE_KEY = "faultledger-notice";

const brand = html`<img src="/console/icon.svg" alt="" />faultledger`;
const show = (screen) => render(screen, document.getElementById("app"));
const askForToken = (notice) => show(html`<${SignIn} notice=${notice} />`);

async function signIn() {
  try {
    const caller = await request("/v1/whoami");
    if (["reporter", "enroller"].includes(caller.role)) throw new Error(`This ${caller.role}'s token cannot read. Use a reader's or an operator's.`);
    const clusters = caller.cluster ? [caller.cluster] : (await request("/v1/clusters")).items.map((item) => item.name);
    const home = (await firstWithNodes(clusters)) ?? clusters[0];
    session.caller = caller;
    show(html`<${Console} clusters=${clusters} home=${home} />`);
  } catch (error) {
    if (error.status !== 0 && error.status !== 503) forgetToken();
    askForToken(error.message);
  }
}

async function firstWithNodes(clusters) {
  for (const cluster of clusters.slice(0, CLUSTERS_TRIED)) {
    const status = await request(`/v1/clusters/${encodeURIComponent(cluster)}/status`).catch(() => null);
    if (Object.values(status?.fleet?.nodes ?? {}).some(Boolean)) return cluster;
  }
}

function signOut(notice = "") {
  forgetToken();
  sessionStorage.setItem(NOTICE_KEY, notice);
  location.reload();
}

function SignIn({ notice }) {
  const input = useRef();
  useLayoutEffect(() => input.current.focus());
  function submit(event) {
    event.preventDefault();
    const token = input.current.value.trim().replace(/^Bearer\s+/i, "");
    if (!/^[!-~]+$/.test(token)) return askForToken("That is not a token.");
    saveToken(token);
    signIn();
  }
  return html`
    <form id="sign-in" class="card" onSubmit=${submit}>
      <h1 class="brand">${brand}</h1>
      <label>Token <input ref=${input} type="password" autocomplete="off" required /></label>
      ${errorLine(notice)}
      <button class="primary">Sign in</button>
      <p class="muted"><code>faultledger up</code> keeps one in <code>connection.json</code>, in its data folder. It is remembered until this tab closes.</p>
    </form>`;
}

/** Reads the address, and completes one that lacks a cluster or a valid page. */
function route(home) {
  const { cluster, page, name } = readAddress();
  const isValid = PAGES.has(page) && (name || PAGES.get(page).tab);
  session.cluster = cluster || home;
  if (!cluster || !isValid) history.replaceState(null, "", href(isValid ? page : PAGE_NAMES[0]));
  changePlace(readAddress().path);
  return readAddress();
}

function Main({ cluster, page, name, query, status, isStale }) {
  const { Page, tab } = PAGES.get(page);
  const [error, setError] = useState();
  useLayoutEffect(() => {
    document.title = `${tab ?? `${page} ${name}`} · ${cluster} · faultledger`;
  }, []);
  return html`
    <main id="page">
      ${errorLine(error)}
      <div class="stack ${page}"><${ShowError.Provider} value=${setError}><${Page} ...${{ name, query, status }} isStale=${isStale || Boolean(error)} /><//></div>
    </main>`;
}

function Console({ clusters, home }) {
  const [address, setAddress] = useState(() => route(home));
  useWindowEvent("hashchange", () => setAddress(route(home)));
  const { cluster, page, path } = address;
  const { status, indicator, alarms, banners, isStale } = useStatus(cluster);
  session.endedAt = status?.imported && status.fleet ? Date.parse(status.fleet.folded_at) : null;
  const activeTab = PAGES.get(page).tab ? page : PAGES.get(page).under;
  const changeCluster = (event) => location.assign(`#/${encodeURIComponent(event.target.value)}/${activeTab ?? PAGE_NAMES[0]}`);
  return html`
    <header>
      <span class="brand">${brand}</span>
      <select aria-label="Cluster" value=${cluster} onChange=${changeCluster}>
        ${[...new Set([...clusters, cluster])].map((name) => html`<option value=${name}>${name}</option>`)}
      </select>
      <nav>${[...PAGES].map(([name, { tab }]) => tab && html`<a href=${href(name)} aria-current=${name === activeTab ? "page" : null}>${tab}</a>`)}</nav>
      ${indicator}
      <span class="muted">${session.caller.name} · ${session.caller.role}</span>
      <button id="sign-out" onClick=${() => signOut()}>Sign out</button>
    </header>
    <div id="banners" role="status"><div class="alarms">${alarms}</div><div>${banners}</div></div>
    <div id="columns">
      <${Main} key=${path} ...${address} ...${{ status, isStale }} />
      <${Feed} key=${cluster} />
    </div>`;
}

session.onExpiry = () => signOut("The token is no longer valid.");
if (savedToken()) signIn();
else askForToken(sessionStorage.getItem(NOTICE_KEY));
sessionStorage.removeItem(NOTICE_KEY);
