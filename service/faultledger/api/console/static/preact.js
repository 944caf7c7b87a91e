// Preact and htm, which index.html loads from vendor/. A value in an html`` template is never parsed as markup.

const { preact, preactHooks, htm } = globalThis;

export const html = htm.bind(preact.h);
export const { createContext, render } = preact;
export const { useContext, useLayoutEffect, useMemo, useReducer, useRef, useState } = preactHooks;

// The browser takes the focus from a row that moves among its siblings, so give it back after each update.
preact.options.debounceRendering = (update) =>
  queueMicrotask(() => {
    const focused = document.activeElement;
    update();
    if (document.activeElement === document.body && focused?.isConnected) focused.focus({ preventScroll: true });
  });
