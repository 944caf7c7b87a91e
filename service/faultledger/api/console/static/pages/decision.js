// Why a decision was made: its rule, its policy, and the entries of the log behind it.

import { read } from "../api.js";
import { useLive } from "../hooks.js";
import { html } from "../preact.js";
import { Details, actionBadge, badge, bdi, card, decisionLink, facts, fields, jobLink, link, links, list, muted, note, subject, table, time } from "../ui.js";

const SHOWN_ELSEWHERE = new Set(["type", "position", "at", "id", "node", "job", "policy", "defaults", "message", "reason"]);

function content(entry) {
  const brief = (value) => (typeof value === "object" ? JSON.stringify(value).slice(0, 200) : String(value));
  const text = entry.message ?? entry.reason;
  return [
    fields(Object.entries(entry).filter(([name]) => !SHOWN_ELSEWHERE.has(name)).map(([name, value]) => [name, brief(value)])),
    text && html`<blockquote>${text}</blockquote>`,
  ];
}

export const ENTRY_COLUMNS = {
  "Logged (UTC)": (entry) => html`${time(entry.at)}<div class="muted">position ${entry.position}</div>`,
  Entry: (entry) => bdi(entry.type ?? "report"),
  About: (entry) => (entry.node != null ? link("node", entry.node) : entry.job != null && jobLink(entry.job, { at: entry.at })),
  Content: content,
};

export const causes = ({ entries, by_timer, archived }) => [
  table(ENTRY_COLUMNS, entries, by_timer ? "A timer ran out." : "No entry is given as a cause."),
  archived.length > 0 && note("In archive files: positions ", list(archived)),
];

export const policyName = (policy) => policy && [`version ${policy.version}`, muted(policy.actor && ` by ${policy.actor}`, policy.reason && ` (${policy.reason})`)];

export const decisionFacts = ({ decision, policy, by_timer }) =>
  facts({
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
    Nodes: links("node", decision.nodes ?? []),
    Task: decision.task,
    Failed: links("node", decision.failed ?? []),
    "Failed domains": list(decision.domains ?? [], bdi),
    Untested: links("node", decision.untested ?? []),
    Policy: policyName(policy),
  });

export const json = (title, value) => html`<${Details} summary=${title}><pre>${JSON.stringify(value, null, 2)}</pre><//>`;

export function Page({ name }) {
  const explained = useLive(() => read(["decisions", name, "explain"]));
  if (!explained) return null;
  const { decision, policy, notes } = explained;
  return html`
    <section class="card">
      <h1>${actionBadge(decision)}${decision.shadow && badge("shadow")}<span>${subject(decision)}</span></h1>
      <p class="lead">${decision.reason}</p>
      ${decisionFacts(explained)}
      ${policy && json("What the policy said", policy.settings)}
      ${json("The decision as published", decision)}
    </section>
    ${card("Caused by", causes(explained))}
    ${notes.length > 0 && card("Notes", table({ "Time (UTC)": (row) => time(row.time), Note: (row) => row.text }, notes))}`;
}
