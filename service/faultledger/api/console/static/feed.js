// The newest decisions, as they are made.

import { read, sleep } from "./api.js";
import { refreshPage } from "./hooks.js";
import { html, useLayoutEffect, useState } from "./preact.js";
import { actionBadge, badge, decisionLink, muted, note, subject, time } from "./ui.js";

const KEPT = 100;
const PAGE_SIZE = 1000;
const RETRY_MS = 2000;
const PAUSE_MS = 250;

const item = (decision) => html`
  <li key=${decision.seq}>
    <div>${actionBadge(decision)}${decision.shadow && badge("shadow")}<span class="subject">${subject(decision)}</span>${time(decision.time, true)}</div>
    <p>${decisionLink(decision.seq)} ${decision.method && `${decision.method}: `}${decision.reason}</p>
  </li>`;

/** Calls `show` with the newest decisions, newest first, until `signal` aborts. */
async function follow(show, signal) {
  let after = null;
  let newest = [];
  while (!signal.aborted) {
    try {
      if (after === null) {
        const { decided } = await read(["status"], {}, { signal });
        after = Math.max(0, decided - KEPT);
        newest = [];
        if (!decided) show(newest);
      }
      const { items, next } = await read(["decisions"], { after, limit: PAGE_SIZE, wait: 20 }, { signal });
      // After a full page, skip to the newest rather than read a whole storm.
      after = items.length === PAGE_SIZE ? null : next;
      if (items.length) {
        newest = [...items.toReversed(), ...newest].slice(0, KEPT);
        show(newest);
        refreshPage();
      }
      await sleep(PAUSE_MS);
    } catch (error) {
      if (error.status === 409) after = null; // the log was restored
      await sleep(RETRY_MS);
    }
  }
}

export function Feed() {
  const [newest, setNewest] = useState();
  const [paused, setPaused] = useState(null); // what was shown when the user paused
  useLayoutEffect(() => {
    const following = new AbortController();
    follow(setNewest, following.signal);
    return () => following.abort();
  }, []);
  const shown = paused ?? newest;
  return html`
    <aside id="feed" class="card" aria-label="Decisions">
      <h2>Decisions${muted("UTC")}<button onClick=${() => setPaused(paused ? null : (newest ?? []))}>${paused ? "Resume" : "Pause"}</button></h2>
      ${shown?.length === 0 && note("None yet.")}
      <ol>${shown?.map(item)}</ol>
    </aside>`;
}
