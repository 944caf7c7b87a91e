// Brings what is on the page in line with a fresh drawing of it, and keeps the elements that both have.
// So a live update takes away neither the focus, a selection, nor what the user has opened.

const HANDLERS = ["onclick"];

/** For each element that shows a part of a long list: `{draw(shown), shown}`. */
export const growing = new WeakMap();

/** Siblings are told apart by `data-key`, so that a focused button never comes to stand for another row. */
function keyed(nodes) {
  const seen = new Map();
  return new Map(nodes.map((node) => {
    const kind = `${node.nodeName} ${node.dataset?.key ?? ""}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return [`${seen.get(kind)} ${kind}`, node];
  }));
}

function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else if (name === "style") old.style.cssText = fresh.style.cssText; // the content policy forbids the attribute
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  const [was, now] = [growing.get(old), growing.get(fresh)];
  const grown = was && now && was.shown !== now.shown;
  if (now) growing.set(old, grown ? { ...now, shown: was.shown } : now);
  else growing.delete(old);
  updateChildren(old, grown ? now.draw(was.shown) : fresh);
}

function updateChildren(parent, drawing) {
  const [before, after] = [keyed([...parent.childNodes]), keyed([...drawing.childNodes])];
  for (const [key, node] of before) if (!after.has(key)) node.remove();
  let next = parent.firstChild;
  for (const [key, fresh] of after) {
    const node = before.get(key) ?? fresh;
    if (node !== fresh) update(node, fresh);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** Gives `parent` the children of `drawing`. */
export function patch(parent, drawing) {
  const focused = document.activeElement;
  updateChildren(parent, drawing);
  // An element that has moved among its siblings has lost the focus.
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}
