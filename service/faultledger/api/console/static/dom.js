// Building blocks. Strings only ever become text nodes or attribute values.

import { href } from "./address.js";
import { now } from "./api.js";
import { growing, patch } from "./patch.js";

export { href };

const ROWS_AT_FIRST = 100;
const IDENTITY = ["node", "device", "name", "job", "code", "rule", "decision", "position", "incident"];
const TONES = {
  release: "release", recovered: "release", guard_cleared: "release", Healthy: "release", running: "release",
  incident_closed: "release", node_up: "release",
  degrade: "degrade", SubHealthy: "degrade", downgraded: "degrade", overdue: "degrade",
  cordon: "cordon", recovering: "cordon",
  isolate: "isolate", guard_tripped: "isolate", job_failed: "isolate", failed: "isolate", UnHealthy: "isolate",
  escalate: "isolate", incident_opened: "isolate", open: "isolate", node_down: "isolate", down: "isolate",
};

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `el("p.muted", {title: "x"}, "text", child)`. The attributes are optional, and `on...` ones are handlers. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = (event) => void value(event);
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

/** Returns a function that draws its data into `element`. A handler in the drawing must not refer to an element of it. */
export function drawer(element, draw) {
  let last;
  return (data) => {
    const text = JSON.stringify(data);
    if (text !== last) patch(element, el("div", [draw(data)]));
    last = text;
  };
}

export const link = (page, name, text = name) => el("a", { href: href(page, name), "data-key": name }, el("bdi", String(text)));
export const decisionLink = (seq) => link("decision", seq, `#${seq}`);
export const badge = (word) => el(`span.badge.${Object.hasOwn(TONES, word) ? TONES[word] : "other"}`, word);
export const count = (number) => number.toLocaleString("en-US");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const deviceName = (device) => (device == null ? "whole node" : `device ${device}`);
export const muted = (...children) => el("span.muted", ...children);
export const actions = (...buttons) => el("span.actions", buttons);
export const byName = new Intl.Collator("en", { numeric: true }).compare;

/** `draw(shown, more)` gives the children, and `more` is the handler of a button that shows `step` more. */
function growable(selector, first, step, draw) {
  function more({ currentTarget }) {
    let box = currentTarget;
    while (!growing.has(box)) box = box.parentNode;
    const state = growing.get(box);
    patch(box, state.draw((state.shown += step)));
  }
  const state = { shown: first, draw: (shown) => el(selector, draw(shown, more)) };
  const box = state.draw(first);
  growing.set(box, state);
  return box;
}

export function list(items, show = String, most = 12) {
  if (!items.length) return null;
  return growable("span", most, 1000, (shown, onclick) => [
    items.slice(0, shown).map((item, index) => [index > 0 && ", ", show(item)]),
    items.length > shown && [" ", el("button.quiet", { type: "button", onclick }, `and ${count(items.length - shown)} more`)],
  ]);
}

export const links = (page, names, most) => list(names, (name) => link(page, name), most);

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
  const today = short && iso.startsWith(new Date(now()).toISOString().slice(0, 10));
  return el("time", { datetime: iso, title: iso }, iso.slice(today ? 11 : 0, 19).replace("T", " "));
}

const secondsSince = (iso) => duration((now() - Date.parse(iso)) / 1000);

/** How long ago that was. It keeps running. */
export const elapsed = (iso) => el("span.elapsed", { "data-since": iso }, secondsSince(iso));
export const since = (iso) => iso && el("span", time(iso, true), muted(" (", elapsed(iso), ")"));

setInterval(() => {
  for (const each of document.querySelectorAll(".elapsed")) {
    const text = secondsSince(each.dataset.since);
    if (each.firstChild.data !== text) each.firstChild.data = text;
  }
}, 1000);

export function card(title, ...children) {
  const key = [title].flat().find((part) => typeof part === "string");
  return el("section.card", { "data-key": key }, el("h2", title), ...children);
}

export function facts(pairs) {
  const given = Object.entries(pairs).filter(([, value]) => present([value]).length);
  return el("dl.facts", given.map(([name, value]) => el("div", { "data-key": name }, el("dt", name), el("dd", value))));
}

/** `columns` maps each heading to a function of a row. Long tables grow on request. */
export function table(columns, rows, empty, first = ROWS_AT_FIRST) {
  if (!rows.length) return el("p.muted", empty);
  const line = (row) =>
    el("tr", { "data-key": JSON.stringify(IDENTITY.map((field) => row[field])) },
      Object.entries(columns).map(([name, cell]) => el("td", { "data-label": name }, [cell(row)])));
  return growable("div.table", first, 5 * ROWS_AT_FIRST, (shown, onclick) => [
    el("table", el("thead", el("tr", Object.keys(columns).map((name) => el("th", name)))), el("tbody", rows.slice(0, shown).map(line))),
    rows.length > shown && el("button.more", { type: "button", onclick }, `Show more (${count(rows.length - shown)} left)`),
  ]);
}
