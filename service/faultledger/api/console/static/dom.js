// Building blocks. Strings only ever become text nodes or attribute values.

import { session } from "./api.js";

const ROWS_AT_FIRST = 100;
const TONES = {
  release: "release", recovered: "release", guard_cleared: "release", Healthy: "release", running: "release",
  degrade: "degrade", SubHealthy: "degrade", downgraded: "degrade",
  cordon: "cordon", recovering: "cordon",
  isolate: "isolate", guard_tripped: "isolate", job_failed: "isolate", failed: "isolate", UnHealthy: "isolate",
};

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `el("p.muted", {title: "x"}, "text", child)`. The attributes are optional, and `on...` ones are listeners. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of present(children)) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

/** Returns a function that draws its data into `element`, unless it is unchanged: a selection survives a refresh. */
export function drawer(element, draw) {
  let last;
  return (data) => {
    const now = JSON.stringify(data);
    if (now !== last) fill(element, draw(data));
    last = now;
  };
}

export const href = (...parts) => `#/${[session.cluster, ...parts].map(encodeURIComponent).join("/")}`;
export const link = (page, name, text = name) => el("a", { href: href(page, name) }, el("bdi", String(text)));
export const decisionLink = (seq) => link("decision", seq, `#${seq}`);
export const badge = (word) => el(`span.badge.${TONES[word] ?? "other"}`, word);
export const count = (number) => number.toLocaleString("en-US");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const deviceName = (device) => (device == null ? "whole node" : `device ${device}`);
export const muted = (...children) => el("span.muted", ...children);
export const byName = new Intl.Collator("en", { numeric: true }).compare;

export function list(items, show = String, most = 12) {
  const joined = (some) => some.map((item, index) => [index > 0 && ", ", show(item)]);
  if (items.length <= most) return joined(items);
  const rest = el("button.quiet", { onclick: () => fill(all, joined(items)) }, `and ${count(items.length - most)} more`);
  const all = el("span", joined(items.slice(0, most)), " ", rest);
  return all;
}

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
  const today = short && iso.startsWith(new Date().toISOString().slice(0, 10));
  return el("time", { datetime: iso, title: iso }, iso.slice(today ? 11 : 0, 19).replace("T", " "));
}

export const card = (title, ...children) => el("section.card", el("h2", title), ...children);

export function facts(pairs) {
  const given = Object.entries(pairs).filter(([, value]) => present([value]).length);
  return el("dl.facts", given.map(([name, value]) => el("div", el("dt", name), el("dd", value))));
}

const rowsWanted = new Map();

/** `columns` maps each heading to a function of a row. Long tables grow on request, and stay so when redrawn. */
export function table(columns, rows, empty) {
  if (!rows.length) return el("p.muted", empty);
  const key = location.hash + Object.keys(columns);
  const box = el("div.table");
  const draw = () => {
    const shown = rowsWanted.get(key) ?? ROWS_AT_FIRST;
    const more = () => (rowsWanted.set(key, shown + 5 * ROWS_AT_FIRST), draw());
    const body = rows.slice(0, shown).map((row) => el("tr", Object.values(columns).map((cell) => el("td", cell(row)))));
    return fill(
      box,
      el("table", el("thead", el("tr", Object.keys(columns).map((name) => el("th", name)))), el("tbody", body)),
      rows.length > shown && el("button.more", { onclick: more }, `Show more (${count(rows.length - shown)} left)`),
    );
  };
  return draw();
}
