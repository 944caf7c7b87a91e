// The dialog in which an operator gives an order, always with a reason.

import { clusterPath, mayGiveOrders, request, session } from "./api.js";
import { el, fill, plural } from "./dom.js";

const TOAST_MS = 8000;

const NODE = { name: "node", label: "Node", required: true };
const DEVICE = { name: "device", label: "Device", placeholder: "the whole node", list: "devices" };
const pattern = (name, label) => ({ name, label, placeholder: "any" });

const ORDERS = {
  hold: {
    title: "Hold",
    effect: "Keeps it out of service until the hold is lifted or runs out, whatever its faults do.",
    fields: [
      NODE,
      DEVICE,
      { name: "action", label: "Standing", choices: { cordon: "cordon: no new work", isolate: "isolate: stops its jobs" } },
      { name: "for", label: "For", placeholder: "until lifted; or 4h, 2d" },
    ],
  },
  release: {
    title: "Release",
    effect: "Overrules automation: closes its faults, lifts its quarantines and zeroes its counts. Holds stay.",
    fields: [NODE, { ...DEVICE, placeholder: "the node and all its devices" }],
  },
  silence: {
    title: "Silence",
    effect: "Hides faults that open during it and match every pattern (* is a wildcard). What is already out stays out.",
    fields: [
      pattern("node", "Node"), pattern("rack", "Rack"), pattern("device", "Device"), pattern("code", "Code"),
      { name: "for", label: "For", value: "1h", required: true },
    ],
  },
  unhold: { title: "Lift hold", effect: "Lifts this one hold. Faults and other holds still count.", fields: [] },
  unsilence: { title: "End silence", effect: "Ends it now. Faults that it hides take effect, unless it discards them.", fields: [] },
};

/** `preset` gives the fields that are already known, when the button is pressed. */
export function orderButton(type, preset = () => ({})) {
  const disabled = !mayGiveOrders();
  const title = disabled && "Orders need a token with the role operator";
  return el("button", { disabled, title, onclick: () => openForm(type, preset()) }, `${ORDERS[type].title}…`);
}

function control({ label, choices, ...attributes }, preset) {
  const input = choices
    ? el("select", attributes, Object.entries(choices).map(([value, text]) => el("option", { value }, text)))
    : el("input", { autocomplete: "off", ...attributes, value: preset[attributes.name] ?? attributes.value });
  return el("label", label, input);
}

function openForm(type, { devices = [], ...preset }) {
  const { title, effect, fields } = ORDERS[type];
  const dialog = document.getElementById("order");
  const path = clusterPath("entries");
  // One id for the form, so that sending it again after a lost answer adds nothing.
  const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const error = el("p.error", { role: "alert" });
  const send = el("button.primary", title);

  async function onsubmit(event) {
    event.preventDefault();
    const typed = [...new FormData(event.target)].map(([name, value]) => [name, value.trim() || null]);
    const given = Object.entries({ ...preset, ...Object.fromEntries(typed) }).filter(([, value]) => value != null);
    const order = Object.fromEntries(given);
    if (type === "silence" && !(order.node || order.rack || order.device || order.code)) {
      return fill(error, "Give at least one pattern. To silence the whole cluster, put * in Node.");
    }
    send.disabled = true;
    try {
      const receipt = await request(path, { query: { wait: 5 }, body: { ...order, type, id, source: "console" } });
      dialog.close();
      toast(`${title}: logged. ${outcome(receipt)}`);
      document.dispatchEvent(new Event("ordered"));
    } catch (failure) {
      fill(error, failure.message);
      send.disabled = false;
    }
  }

  const about = fields.length ? [] : [preset.node, preset.device, preset.name].filter(Boolean);
  fill(dialog, el(
    "form",
    { onsubmit },
    el("h2", { id: "order-title" }, title, el("span.muted", [...about, `cluster ${session.cluster}`].join(" · "))),
    el("p.muted", effect),
    el("div.pairs", fields.map((field) => control(field, preset))),
    el("datalist", { id: "devices" }, devices.map((value) => el("option", { value }))),
    control({ name: "reason", label: "Reason", required: true, placeholder: `kept in the log, under the name ${session.caller.name}` }, {}),
    error,
    el("div.actions", el("button", { type: "button", onclick: () => dialog.close() }, "Cancel"), send),
  ));
  dialog.showModal();
  if (preset.node || !fields.length) dialog.querySelector("[name=reason]").focus();
}

function outcome({ folded, decisions, duplicates }) {
  if (duplicates) return "The earlier try had gone through.";
  if (!folded) return "It takes effect when the workers reach it.";
  if (!decisions.length) return "No standing changed.";
  return `${plural(decisions.length, "decision")}: ${[...new Set(decisions.map((decision) => decision.action))].join(", ")}.`;
}

let toastTimer;

function toast(text) {
  const box = fill(document.getElementById("toast"), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(box), TOAST_MS);
}
