// One square for each node, grouped by rack. Squares shrink as there are more, so that a whole fleet fits a screen.

import { byName, el, fill, href } from "./dom.js";
import { heldBack } from "./standings.js";

const SIZES = [[300, "large"], [2500, "medium"], [Infinity, "small"]];
const SHAPES = { large: [4, 8, 12], medium: [4, 8, 16], small: [2, 4, 8, 16] };
const WIDE_FROM = 129;

const cellClass = (node) => (heldBack(node) ? `${node.node_action} waiting` : node.node_action);

export function fleetMap(onRack) {
  const racks = el("div.map", { "aria-hidden": "true" });
  const tip = el("div.tip", { hidden: true });
  const nodeOf = new WeakMap();
  let cells = [];
  let layout = null;

  racks.addEventListener("pointerover", ({ target }) => {
    const node = nodeOf.get(target);
    tip.hidden = !node;
    if (!node) return;
    target.href = href("node", node.node);
    fill(tip, el("b", node.node), [node.rack, node.node_action === "release" ? "in service" : node.node_action].filter(Boolean).join(" · "));
    const { left, bottom } = target.getBoundingClientRect();
    tip.style.left = `${Math.min(left, innerWidth - tip.offsetWidth - 8)}px`;
    tip.style.top = `${bottom + 8}px`;
  });
  racks.addEventListener("pointerleave", () => (tip.hidden = true));

  function build(nodes) {
    const size = SIZES.find(([most]) => nodes.length <= most)[1];
    cells = nodes.map(() => el("a", { tabindex: -1 }));
    const groups = new Map();
    nodes.forEach((node, index) => (groups.get(node.rack) ?? groups.set(node.rack, []).get(node.rack)).push(cells[index]));
    racks.className = `map ${size}`;
    tip.hidden = true;
    fill(racks, [...groups].map(([rack, members]) => {
      const grid = el("div.cells", members);
      const wide = members.length >= WIDE_FROM;
      const columns = SHAPES[size].find((width) => width * width >= members.length * (size === "small" ? 1 : 2));
      if (!wide) grid.style.setProperty("--columns", columns ?? SHAPES[size].at(-1));
      const label = rack == null ? el("span.label", "no rack") : el("button.label", { tabindex: -1, title: rack, onclick: () => onRack(rack) }, rack);
      return el(wide ? "div.rack.wide" : "div.rack", (size !== "small" || wide) && label, grid);
    }));
  }

  /** `nodes` must be in `inMapOrder`. */
  function draw(nodes) {
    const now = nodes.map((node) => `${node.rack}\0${node.node}`).join("\0");
    if (now !== layout) build(nodes);
    layout = now;
    nodes.forEach((node, index) => {
      const cell = cells[index];
      nodeOf.set(cell, node);
      if (cell.className !== cellClass(node)) cell.className = cellClass(node);
    });
  }

  return { element: el("div", racks, tip), draw };
}

export const inMapOrder = (a, b) =>
  (a.rack == null) - (b.rack == null) || (a.rack !== b.rack && byName(a.rack, b.rack)) || byName(a.node, b.node);
