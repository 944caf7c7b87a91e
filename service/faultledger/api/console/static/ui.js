// The small parts that pages are built from.

import { changeQuery, href } from "./address.js";
import { now, session } from "./api.js";
import { useKept } from "./place.js";
import { html, useLayoutEffect, useState } from "./preact.js";

const ROWS_AT_FIRST = 100;
const ROW_KEY = ["node", "device", "name", "job", "code", "rule", "decision", "position", "incident", "since"];
const TONES = {
  release: "release", recovered: "release", guard_cleared: "release", Healthy: "release", running: "release",
  incident_closed: "release", node_up: "release",
  degrade: "degrade", SubHealthy: "degrade", downgraded: "degrade", overdue: "degrade",
  cordon: "cordon", recovering: "cordon",
  isolate: "isolate", guard_tripped: "isolate", job_failed: "isolate", failed: "isolate", UnHealthy: "isolate",
  escalate: "isolate", incident_opened: "isolate", open: "isolate", node_down: "isolate", down: "isolate",
  campaign_halted: "isolate", halted: "isolate",
};

export const count = (number) => number.toLocaleString("en-US");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const deviceName = (device) => (device == null ? "whole node" : `device ${device}`);
export const byName = new Intl.Collator("en", { numeric: true }).compare;

/** A name that a user chose. Right-to-left characters in it cannot reorder the text around it. */
export const bdi = (text) => html`<bdi>${text}</bdi>`;
export const link = (page, name, text = name) => html`<a key=${name} href=${href(page, name)}>${bdi(text)}</a>`;
/** An id may be used again, so `which` has the job's `position`, or a time `at` which it had the id. */
export const jobLink = (job, which) => html`<a key=${job} href=${href("job", job, which)}>${bdi(job)}</a>`;
export const decisionLink = (seq) => link("decision", seq, `#${seq}`);
/** A name that becomes an alias is released, and no node comes back. */
export const actionBadge = ({ action, rule }) => badge(rule === "alias" ? "renamed" : action);
export const badge = (word) => html`<span class="badge ${Object.hasOwn(TONES, word) ? TONES[word] : "other"}">${word}</span>`;
export const banner = (tone, ...children) => html`<p class="banner ${tone}">${children}</p>`;
export const muted = (...children) => html`<span class="muted">${children}</span>`;
export const note = (...children) => html`<p class="muted">${children}</p>`;
export const errorLine = (message) => html`<p class="error" role="alert">${message}</p>`;
export const actions = (...buttons) => html`<span class="actions">${buttons.flat()}</span>`;
export const fields = (pairs) => html`<div class="fields">${pairs.map(([name, value]) => html`<span>${muted(`${name} `)}${bdi(value)}</span>`)}</div>`;
export const notFound = (what, name) => card("Not found", html`<p>This cluster has no ${what} ${bdi(name)}.</p>`);

/** A link to the incident, job, campaign or node that a row is about. */
export function subject({ incident, job, campaign, node, device, time: at }) {
  if (campaign != null) return html`<a href=${href("campaigns")}>${bdi(campaign)}</a>`;
  if (incident != null) return link("incident", incident, `incident ${incident}`);
  if (job != null) return jobLink(job, { at });
  return node != null && [link("node", node), device != null && muted(" / ", bdi(device))];
}

export function searchBox(label, query, onKeyDown) {
  const onInput = (event) => changeQuery({ q: event.target.value }, Boolean(query.q));
  return html`<input type="search" placeholder=${label} aria-label=${label} value=${query.q ?? ""} ...${{ onInput, onKeyDown }} />`;
}

function List({ items, show, first }) {
  const [shown, setShown] = useKept(`list ${first} ${items[0]}`, first);
  return html`
    <span>
      ${items.slice(0, shown).flatMap((item, index) => [index > 0 && ", ", show(item)])}
      ${items.length > shown && html` <button class="quiet" type="button" onClick=${() => setShown(shown + 1000)}>and ${count(items.length - shown)} more</button>`}
    </span>`;
}

/** Items with commas between them, or null if there is none. A long list grows on request. */
export const list = (items, show = String, first = 12) => (items.length ? html`<${List} ...${{ items, show, first }} />` : null);
export const links = (page, names, first) => list(names, (name) => link(page, name), first);

export function duration(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  const units = [["d", Math.floor(whole / 86400)], ["h", Math.floor(whole / 3600) % 24], ["m", Math.floor(whole / 60) % 60], ["s", whole % 60]];
  const first = units.findIndex(([, amount]) => amount);
  if (first < 0) return "0s";
  return units.slice(first, first + 2).filter(([, amount]) => amount).map(([unit, amount]) => amount + unit).join(" ");
}

/** In UTC, as in the log. Today's date is left out if `short`. */
export function time(iso, short = false) {
  if (!iso) return null;
  const today = short && !session.endedAt && iso.startsWith(new Date(now()).toISOString().slice(0, 10));
  return html`<time datetime=${iso} title=${iso}>${iso.slice(today ? 11 : 0, 19).replace("T", " ")}</time>`;
}

function Elapsed({ iso }) {
  const [, tick] = useState();
  useLayoutEffect(() => {
    const timer = setInterval(() => tick(now()), 1000);
    return () => clearInterval(timer);
  }, []);
  return html`<span class="elapsed">${duration((now() - Date.parse(iso)) / 1000)}</span>`;
}

/** How long ago that was. It keeps running. */
export const elapsed = (iso) => html`<${Elapsed} iso=${iso} />`;
export const since = (iso) => iso && html`<span>${time(iso, true)}${muted(" (", elapsed(iso), ")")}</span>`;

/** `open` is only how it starts: after that the user decides. */
export function Details({ summary, open, children }) {
  const [startsOpen] = useState(open);
  return html`<details open=${startsOpen}><summary>${summary}</summary>${children}</details>`;
}

/** `title` is a text, or a list that starts with one. */
export const card = (title, ...children) => html`<section class="card" key=${[title].flat()[0]}><h2>${title}</h2>${children}</section>`;

/** Labelled values. Those that are empty are left out. */
export function facts(pairs) {
  const given = Object.entries(pairs).filter(([, value]) => [value].flat(Infinity).some((part) => part || part === 0));
  return html`<dl class="facts">${given.map(([name, value]) => html`<div key=${name}><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>`;
}

function Table({ columns, rows, first }) {
  const [shown, setShown] = useKept(`table ${Object.keys(columns)}`, first);
  // With a key, a focused button never ends up on another row.
  const line = (row) => html`
    <tr key=${JSON.stringify(ROW_KEY.map((field) => row[field]))}>
      ${Object.entries(columns).map(([name, cell]) => html`<td data-label=${name}>${cell(row)}</td>`)}
    </tr>`;
  return html`
    <div class="table">
      <table>
        <thead><tr>${Object.keys(columns).map((name) => html`<th>${name}</th>`)}</tr></thead>
        <tbody>${rows.slice(0, shown).map(line)}</tbody>
      </table>
      ${rows.length > shown && html`<button class="more" type="button" onClick=${() => setShown(shown + 500)}>Show more (${count(rows.length - shown)} left)</button>`}
    </div>`;
}

/** `columns` maps each heading to a function of a row. A long table grows on request. */
export const table = (columns, rows, empty, first = ROWS_AT_FIRST) => (rows.length ? html`<${Table} ...${{ columns, rows, first }} />` : note(empty));
