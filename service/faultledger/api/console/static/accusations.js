// Each time that a job has named a node as the cause of a failure, and what came of it.

import { read } from "./api.js";
import { useLive } from "./hooks.js";
import { html } from "./preact.js";
import { bdi, card, jobLink, note, plural, table, time } from "./ui.js";

const SHOWN = 100;
const TONES = { named: "other", accused: "degrade", unproved: "degrade", proved: "isolate", cleared: "release" };

function standing({ accusations }, rows) {
  const lastSteps = new Map(rows.filter((row) => row.kind !== "named").reverse().map((row) => [row.job, row.kind]));
  const undecided = [...lastSteps.values()].filter((kind) => kind === "accused").length;
  const proved = accusations.filter((each) => each.proved).length;
  const sentences = [
    undecided > 0 && `It is accused by ${plural(undecided, "job")}, and that is neither proved nor cleared yet. `,
    accusations.length > 0 && `${plural(accusations.length, "accusation")} on record, ${proved || "none"} of them proved.`,
  ];
  return sentences.some(Boolean) ? sentences : "No accusation counts against it.";
}

/** `node` is the node as it is now, unless the state has forgotten it or an earlier time `at` is shown. */
export function Accusations({ name, node, at }) {
  const found = useLive(() => read(["nodes", name, "accusations"], { limit: SHOWN, at }), at);
  const rows = found?.items ?? [];
  const columns = {
    "Time (UTC)": (row) => time(row.time),
    Step: (row) => html`<span class="badge ${TONES[row.kind]}">${row.kind}</span>`,
    Job: (row) => jobLink(row.job, { at: row.time }),
    Why: (row) => html`<span>${bdi(row.text)}</span>`,
  };
  return rows.length > 0 && card(
    "Accusations",
    node && !at && html`<p>${standing(node, rows)}</p>`,
    table(columns, rows.map((row, position) => ({ ...row, position })), null, 10),
    found.more && note(`These are the last ${SHOWN}.`),
  );
}
