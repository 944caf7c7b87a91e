// How a page gets its data and keeps it current.

import { sleep } from "./api.js";
import { createContext, useContext, useLayoutEffect, useRef, useState } from "./preact.js";

/** The function that shows a failed load's message above the page. */
export const ShowError = createContext();

/** Makes the open page load again. */
export const refreshPage = () => dispatchEvent(new Event("refresh"));

export function useWindowEvent(name, listener) {
  useLayoutEffect(() => {
    addEventListener(name, listener);
    return () => removeEventListener(name, listener);
  });
}

/**
 * The latest result of `load(previous)`, or undefined before the first. It loads again when the cluster or `key` changes.
 * Loads run one at a time, with a pause that grows with their cost, so that open consoles add little to a storm.
 */
export function useLive(load, key) {
  const [data, setData] = useState();
  const showError = useContext(ShowError);
  const live = Object.assign(useRef({}).current, { load, key, data });

  async function refresh() {
    live.stale = true;
    if (live.busy) return;
    live.busy = true;
    while (live.stale && !live.closed && !document.hidden) {
      const [started, requested] = [performance.now(), live.key];
      let message = null;
      try {
        live.stale = false;
        const result = await live.load(live.data);
        if (requested === live.key) setData(result);
      } catch (error) {
        live.stale ||= error.isTemporary;
        message = error.message;
      }
      // A page may have several loads, and one must not clear the error of another.
      if (!live.closed && (message || live.failed)) showError(message);
      live.failed = Boolean(message);
      await sleep(Math.min(10_000, Math.max(700, 5 * (performance.now() - started))));
    }
    live.busy = false;
  }

  useWindowEvent("refresh", refresh);
  useWindowEvent("visibilitychange", refresh);
  useLayoutEffect(() => void refresh(), [key]);
  useLayoutEffect(() => () => Object.assign(live, { closed: true }), []);
  return data;
}

/** The text of a field that is applied on Enter. It returns to `applied` whenever the address's `query` changes. */
export function useDraft(applied, query) {
  const [value, setValue] = useState(applied);
  useLayoutEffect(() => setValue(applied), [query]);
  return { value, onInput: (event) => setValue(event.target.value) };
}
