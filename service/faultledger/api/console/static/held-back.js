// The faulty nodes that the guard keeps in service, with orders for many of them at once.

import { orderButtons, reasons } from "./node-parts.js";
import { html, useState } from "./preact.js";
import { bdi, count, link, links, muted, table } from "./ui.js";

/** `byCause` has the names of them all, and `nodes` the views of the first. All are selected until the user chooses. */
export function HeldBack({ nodes, byCause, first }) {
  const [chosen, choose] = useState(null);
  const causes = Object.entries(byCause).sort(([, a], [, b]) => b.length - a.length);
  const all = causes.flatMap(([, names]) => names);
  const isSelected = (name) => chosen?.has(name) ?? true;
  const selected = all.filter(isSelected);
  const toggle = (name) => choose(new Set(isSelected(name) ? selected.filter((each) => each !== name) : [...selected, name]));
  const chip = (label, names) => html`<button class="chip" onClick=${() => choose(names && new Set(names))}>${bdi(label)}</button>`;
  const columns = {
    Node: ({ node }) => html`
      <label class="pick"><input type="checkbox" aria-label=${`Select ${node}`} checked=${isSelected(node)} onChange=${() => toggle(node)} />${link("node", node)}</label>`,
    Why: reasons,
    Jobs: (node) => links("job", node.jobs, 3),
  };
  return html`
    <div class="chips">
      ${muted(`${count(selected.length)} selected. Select`)}${chip("all", null)}${chip("none", [])}
      ${causes.length > 1 && causes.slice(0, first).map(([cause, names]) => chip(`${cause} (${count(names.length)})`, names))}
      ${orderButtons(["hold", "release"], { node: selected })}
    </div>
    ${table(columns, nodes, "", first)}`;
}
