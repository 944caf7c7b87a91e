// What Back brings back besides the address: how far each list was opened, and the scroll position.

import { useState } from "./preact.js";

const USER_MOVES = ["wheel", "touchstart", "pointerdown", "keydown"];

const places = new Map(); // by the id in an entry of the browser's history
let current = { kept: {} };
let restoring = new AbortController();

history.scrollRestoration = "manual"; // the browser would restore it before the page has loaded

/** Call it whenever the address has changed, before the new page is drawn. */
export function changePlace(path) {
  restoring.abort();
  const left = Object.assign(current, { top: scrollY });
  if (!places.has(history.state)) {
    history.replaceState(Math.random(), "");
    places.set(history.state, left.path === path ? { ...left, kept: { ...left.kept } } : { path, kept: {}, top: 0 });
  }
  current = places.get(history.state);
  if (current.top !== scrollY) scrollWhileLoading(current.top);
}

/** The page grows as its parts arrive, so this follows it until it is long enough or the user moves. */
function scrollWhileLoading(top) {
  restoring = new AbortController();
  const { signal } = restoring;
  const observer = new ResizeObserver(() => {
    scrollTo(0, top);
    if (scrollY >= top - 1) restoring.abort();
  });
  observer.observe(document.body);
  signal.addEventListener("abort", () => observer.disconnect());
  for (const move of USER_MOVES) addEventListener(move, () => restoring.abort(), { signal, passive: true });
}

/** As `useState`, and the value is there again after Back. `key` tells it from the page's others. */
export function useKept(key, initial) {
  const [value, setValue] = useState(current.kept[key] ?? initial);
  function keep(next) {
    current.kept[key] = next;
    setValue(next);
  }
  return [value, keep];
}
