// The holds and silences in force, and the repairs that nobody has answered.

import { read } from "./api.js";
import { badge, card, count, decisionLink, drawer, el, muted, table, time } from "./dom.js";
import { subject } from "./feed.js";
import { orderButton } from "./order-form.js";

const actions = (...buttons) => el("span.actions", buttons);

export const holdColumns = (first) => ({
  ...first,
  Standing: (hold) => badge(hold.action),
  By: (hold) => [el("bdi", hold.actor), hold.on_behalf_of && muted(` for ${hold.on_behalf_of}`)],
  Reason: (hold) => hold.reason,
  "Since (UTC)": (hold) => time(hold.since, true),
  Until: (hold) => time(hold.until, true) ?? "lifted",
  "": ({ node, device, name }) => actions(orderButton("unhold", () => ({ node, device, name }))),
});

function patterns(silence) {
  const given = ["node", "rack", "device", "code"].filter((field) => silence[field] != null);
  return given.length ? el("div.fields", given.map((field) => el("span", muted(`${field} `), el("bdi", silence[field])))) : "everything";
}

const SILENCES = {
  Matches: patterns,
  Hiding: (silence) => [count(silence.hiding), silence.discard && muted(" (to discard)")],
  By: (silence) => el("bdi", silence.actor),
  Reason: (silence) => silence.reason,
  "From (UTC)": (silence) => time(silence.since, true),
  Until: (silence) => time(silence.until, true),
  "": ({ name }) => actions(orderButton("unsilence", () => ({ name }))),
};
const REPAIRS = {
  Target: subject,
  Method: (repair) => [repair.method, repair.shadow && [" ", badge("shadow")]],
  "Ordered (UTC)": (repair) => time(repair.since),
  Decision: (repair) => decisionLink(repair.decision),
};

export function ordersPage() {
  const element = el("div.stack");
  const draw = drawer(element, ([holds, silences, repairs]) => [
    card(["Holds", actions(orderButton("hold"))], table(holdColumns({ Target: subject }), holds, "No node is held.")),
    card(["Silences", actions(orderButton("silence"))], table(SILENCES, silences, "Nothing is silenced.")),
    card("Repairs awaited", table(REPAIRS, repairs, "No reset or reboot is awaited.")),
  ]);
  const items = async (route) => (await read([route])).items;
  return { element, refresh: async () => draw(await Promise.all(["holds", "silences", "repairs"].map(items))) };
}
