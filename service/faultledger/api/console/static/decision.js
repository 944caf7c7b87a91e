// Why a decision was made: its rule, its policy, and the entries of the log behind it.

import { read } from "./api.js";
import { badge, card, decisionLink, drawer, el, facts, link, list, muted, table, time } from "./dom.js";
import { subject } from "./feed.js";

const SHOWN_ELSEWHERE = new Set(["type", "position", "at", "id", "node", "job", "policy", "defaults", "message", "reason"]);

function entryText(entry) {
  const fields = Object.entries(entry).filter(([name]) => !SHOWN_ELSEWHERE.has(name));
  const brief = (value) => (typeof value === "object" ? JSON.stringify(value).slice(0, 200) : String(value));
  return [
    el("div.fields", fields.map(([name, value]) => el("span", muted(`${name} `), el("bdi", brief(value))))),
    (entry.message ?? entry.reason) && el("blockquote", entry.message ?? entry.reason),
  ];
}

const ENTRIES = {
  "Logged (UTC)": (entry) => [time(entry.at), el("div.muted", `position ${entry.position}`)],
  Entry: (entry) => el("bdi", entry.type ?? "report"),
  About: (entry) => (entry.node != null ? link("node", entry.node) : entry.job != null && link("job", entry.job)),
  Content: entryText,
};

export const entryTable = (entries, empty) => table(ENTRIES, entries, empty);

export function causes(why) {
  return [
    entryTable(why.entries, why.by_timer ? "A timer ran out." : "No entry is given as a cause."),
    why.archived.length > 0 && el("p.muted", "In archive files: positions ", list(why.archived)),
  ];
}

export function grounds({ decision, policy, by_timer }) {
  return facts({
    Decision: decisionLink(decision.seq),
    "Made (UTC)": [time(decision.time), by_timer && muted(" by a timer")],
    Rule: decision.rule,
    Level: decision.level,
    Domain: decision.domain,
    Codes: list(decision.codes ?? []),
    "Held back by the guard": decision.wanted && badge(decision.wanted),
    Method: decision.method,
    Strategy: decision.strategy,
    Scope: decision.scope,
    Spares: list(decision.spares ?? [], (node) => (node == null ? "none fits" : link("node", node))),
    Ranks: list(decision.ranks ?? []),
    Nodes: list(decision.nodes ?? [], (node) => link("node", node)),
    Policy: policy && [`version ${policy.version}`, policy.actor && muted(` by ${policy.actor}`)],
  });
}

const json = (title, value) => el("details", el("summary", title), el("pre", JSON.stringify(value, null, 2)));

export function decisionPage(seq) {
  const element = el("div.stack");
  const draw = drawer(element, (why) => [
    el(
      "section.card",
      el("h1", badge(why.decision.action), why.decision.shadow && badge("shadow"), el("span", subject(why.decision))),
      el("p.lead", why.decision.reason),
      grounds(why),
      why.policy && json("What the policy said", why.policy.settings),
      json("The decision as published", why.decision),
    ),
    card("Caused by", causes(why)),
    why.notes.length > 0 && card("Notes", table({ "Time (UTC)": (note) => time(note.time), Note: (note) => note.text }, why.notes)),
  ]);
  return { element, refresh: async () => draw(await read(["decisions", seq, "explain"])) };
}
