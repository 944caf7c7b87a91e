// One square for each node, grouped by rack. Squares shrink as there are more, so that a whole fleet fits a screen.

import { changeQuery, href } from "./address.js";
import { html, useLayoutEffect, useMemo, useRef, useState } from "./preact.js";
import { byName } from "./ui.js";

const SIZES = [[300, "large"], [2500, "medium"], [Infinity, "small"]];
const SHAPES = { large: [4, 8, 12], medium: [4, 8, 16], small: [2, 4, 8, 16] };
const WIDE_FROM = 129;

export const inMapOrder = (a, b) =>
  (a.rack == null) - (b.rack == null) || (a.rack !== b.rack && byName(a.rack, b.rack)) || byName(a.node, b.node);

const square = (node) => html`<a class=${node.held_back ? `${node.node_action} waiting` : node.node_action} tabindex="-1" data-node=${node.node} />`;

function rack(name, nodes, size) {
  const wide = nodes.length >= WIDE_FROM;
  const columns = SHAPES[size].find((width) => width * width >= nodes.length * (size === "small" ? 1 : 2)) ?? SHAPES[size].at(-1);
  const label = () => name == null
    ? html`<span class="label">no rack</span>`
    : html`<button class="label" tabindex="-1" title=${name} onClick=${() => changeQuery({ rack: name })}>${name}</button>`;
  return html`
    <div key=${name} class=${wide ? "rack wide" : "rack"}>
      ${(size !== "small" || wide) && label()}
      <div class="cells" style=${wide ? {} : { "--columns": columns }}>${nodes.map(square)}</div>
    </div>`;
}

function Tooltip({ element, nodes }) {
  const tip = useRef();
  const node = nodes.find((each) => each.node === element.dataset.node);
  useLayoutEffect(() => {
    if (!node) return;
    // Only the square under the pointer is a link: thousands of links are slow to draw.
    element.href = href("node", node.node);
    const { left, bottom } = element.getBoundingClientRect();
    Object.assign(tip.current.style, { left: `${Math.min(left, innerWidth - tip.current.offsetWidth - 8)}px`, top: `${bottom + 8}px` });
  });
  const standing = node?.node_action === "release" ? "in service" : node?.node_action;
  return node && html`<div class="tip" ref=${tip}><b>${node.node}</b>${[node.rack, standing].filter(Boolean).join(" · ")}</div>`;
}

/** `nodes` must be sorted by `inMapOrder`. The squares are drawn again only when it is a new array. */
export function FleetMap({ nodes }) {
  const [hovered, setHovered] = useState(null);
  const map = useMemo(() => {
    const [, size] = SIZES.find(([most]) => nodes.length <= most);
    return html`
      <div class="map ${size}" aria-hidden="true" onPointerOver=${(event) => setHovered(event.target)} onPointerLeave=${() => setHovered(null)}>
        ${[...Map.groupBy(nodes, (node) => node.rack)].map(([name, members]) => rack(name, members, size))}
      </div>`;
  }, [nodes]);
  return html`<div>${map}${hovered?.isConnected && html`<${Tooltip} element=${hovered} nodes=${nodes} />`}</div>`;
}
