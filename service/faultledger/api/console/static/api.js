// The REST API, with the token and the cluster of this tab.

const TOKEN_KEY = "faultledger-token";
const TIMEOUT_MS = 45_000;

/** `endedAt` is where the log of an imported history ends, in milliseconds. */
export const session = { caller: null, cluster: null, endedAt: null, onExpiry() {} };

let clockAhead = 0;

/** By the service's clock, in milliseconds: the browser's may be wrong. In an imported history, time ends with the log. */
export const now = () => session.endedAt ?? Date.now() + clockAhead;

function syncClock(response, sentAt) {
  const ahead = Date.parse(response.headers.get("Date")) - Date.now();
  // The header has whole seconds, and a slow answer says little.
  if (Date.now() - sentAt < 1000 && Math.abs(ahead - clockAhead) > 3000) clockAhead = ahead;
}

class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
    this.isTemporary = status === 0 || status >= 429;
  }
}

export const savedToken = () => sessionStorage.getItem(TOKEN_KEY);
export const saveToken = (token) => sessionStorage.setItem(TOKEN_KEY, token);
export const forgetToken = () => sessionStorage.removeItem(TOKEN_KEY);

export function whyNoOrders() {
  if (session.endedAt) return "An imported history takes no orders";
  return ["operator", "admin"].includes(session.caller.role) ? null : "Orders need a token with the role operator";
}

export const clusterPath = (...parts) => `/v1/clusters/${[session.cluster, ...parts].map(encodeURIComponent).join("/")}`;

export async function request(path, { query = {}, body, signal, timeoutMs = TIMEOUT_MS } = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  const sentAt = Date.now();
  let response, answer;
  try {
    response = await fetch(given.length ? `${path}?${new URLSearchParams(given)}` : path, {
      method: body ? "POST" : "GET",
      body: body && JSON.stringify(body),
      headers: { Authorization: `Bearer ${savedToken()}`, "Content-Type": "application/json" },
      cache: "no-store",
      signal: AbortSignal.any([AbortSignal.timeout(timeoutMs), ...(signal ? [signal] : [])]),
    });
    syncClock(response, sentAt);
    answer = await response.json();
  } catch (error) {
    if (error.name === "TimeoutError") throw new ApiError("The service did not answer in time.", 0);
    throw new ApiError(response ? `The service answered ${response.status}.` : "Cannot reach the service.", 0);
  }
  if (response.ok) return answer;
  if (response.status === 401 && session.caller) session.onExpiry();
  const rejected = answer.rejected?.[0];
  const reason = rejected ? [rejected.field, rejected.reason].filter(Boolean).join(": ") : answer.detail;
  throw new ApiError(reason ?? `The service answered ${response.status}.`, response.status);
}

export const read = (parts, query, options) => request(clusterPath(...parts), { query, ...options });

/** Null if the service answers 404. */
export const readOrNull = (parts, query) =>
  read(parts, query).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
