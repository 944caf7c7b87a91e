// The address, #/CLUSTER/PAGE/NAME?KEY=VALUE. It holds everything about where the user is, so Back and a pasted link work.

import { session } from "./api.js";

function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => value);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export function readAddress() {
  const [path, ...query] = location.hash.split("?");
  const found = { path, query: Object.fromEntries(new URLSearchParams(query.join("?"))) };
  try {
    const [cluster, page, name] = path.split("/").slice(1).map(decodeURIComponent);
    return { ...found, cluster, page, name };
  } catch {
    return found;
  }
}

/** `href("node", name, {at})`. The name and the query are optional. */
export function href(...parts) {
  const query = parts.at(-1)?.constructor === Object ? parts.pop() : {};
  return withQuery(`#/${[session.cluster, ...parts].map(encodeURIComponent).join("/")}`, query);
}

/** The open page gets the new `query`. With `replace`, as for each letter of a search, Back skips the change. */
export function changeQuery(changes, replace = false) {
  const { path, query } = readAddress();
  const address = withQuery(path, { ...query, ...changes });
  if (replace) history.replaceState(history.state, "", address);
  else if (address !== location.hash) history.pushState(null, "", address);
  dispatchEvent(new Event("hashchange"));
}
