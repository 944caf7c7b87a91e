// The dialog in which an operator gives an order, always with a reason. It stays until the order's fate is told.

import { clusterPath, mayGiveOrders, session } from "./api.js";
import { drawer, el, fill } from "./dom.js";
import { UNKNOWN, deliver } from "./order-delivery.js";
import { ORDERS } from "./order-kinds.js";
import { askPreview, drawEnding, drawPreview, entriesOf, substance } from "./order-preview.js";

const TOAST_MS = 8000;
const TYPING_MS = 250;

/** `preset` gives the fields that are already known, when the button is pressed. */
export function orderButton(type, preset = () => ({})) {
  const disabled = !mayGiveOrders();
  const title = disabled && "Orders need a token with the role operator";
  return el("button", { disabled, title, "data-key": type, onclick: () => openForm(type, preset()) }, `${ORDERS[type].title}…`);
}

function control({ label, choices, ...attributes }, preset) {
  const given = preset[attributes.name];
  const input = choices
    ? el("select", attributes, Object.entries(choices).map(([value, text]) => el("option", { value, selected: value === given }, text)))
    : el("input", { autocomplete: "off", autocapitalize: "off", ...attributes, value: given ?? attributes.value });
  return el("label", label, input);
}

function openForm(type, { devices = [], ...preset }) {
  const { title, effect, fields = [], previewed, ends, needs, moot, fixed, entry = (order) => order } = ORDERS[type];
  const cluster = clusterPath();
  const about = previewed && !ends ? [] : [preset.node, preset.device, preset.name, preset.incident && `incident ${preset.incident}`];
  const [shown, error, progress] = [el("div.preview"), el("p.error", { role: "alert" }), el("p", { role: "status" })];
  const draw = drawer(shown, ([found, choices]) => found && (ends ? drawEnding : drawPreview)(type, found, choices));
  const send = el("button.primary", title);
  const leave = el("button", { type: "button", onclick: () => (sending ? sending.abort() : dialog.close()) }, "Cancel");
  const inputs = el(
    "fieldset",
    el("div.pairs", fields.map((field) => control(field, preset))),
    el("datalist", { id: "devices" }, devices.map((value) => el("option", { value }))),
    shown,
    control({ name: "reason", label: "Reason", required: true, placeholder: `kept in the log, under the name ${session.caller.name}` }, {}),
  );
  const form = el(
    "form",
    { onsubmit, oninput },
    el("h2", { id: "order-title" }, title, el("span.muted", [...about.filter(Boolean), `cluster ${session.cluster}`].join(" · "))),
    el("p.muted", effect), inputs, error, progress, el("div.actions", leave, send),
  );
  const dialog = el("dialog", { "aria-labelledby": "order-title", oncancel, onclose }, form);

  let preview = null;
  let chosen = {};
  let asked = 0;
  let typing;
  let sending = null;
  let unanswered = null; // the entries of a try that had no answer: only these may be sent again

  function typed() {
    const values = [...inputs.querySelectorAll("[name]")].map(({ name, value }) => [name, value.trim() || null]);
    return Object.fromEntries(Object.entries({ ...preset, ...Object.fromEntries(values) }).filter(([, value]) => value != null));
  }

  function showPreview(found) {
    preview = found;
    draw([preview, chosen]);
    shown.classList.remove("outdated");
    send.disabled = !preview || (preview.unknown.length > 0 && !chosen.unknown);
  }

  /** Says whether the answer is still of use. */
  async function lookAhead() {
    const [order, turn] = [typed(), ++asked];
    const isEmpty = needs ? !needs[0].some((field) => order[field]) : !ends && !order.node;
    const [found, failure] = isEmpty ? [null] : await askPreview(type, order).then((answer) => [answer], (problem) => [null, problem]);
    if (turn !== asked) return false;
    showPreview(found);
    const isPassing = failure?.status === 0 || failure?.status >= 429;
    fill(error, failure && `${failure.message}${isPassing ? " Nothing was sent." : ""}`);
    if (isEmpty || isPassing) send.disabled = false; // pressing it says what is missing, or asks again
    return true;
  }

  function oninput({ target }) {
    if (target.dataset.choice) {
      chosen = { ...chosen, [target.dataset.choice]: target.checked };
      if (!shown.classList.contains("outdated")) showPreview(preview);
    } else if (previewed && target.name !== "reason") {
      asked += 1;
      chosen = {};
      for (const box of shown.querySelectorAll("[data-choice]")) box.checked = false;
      send.disabled = true;
      shown.classList.add("outdated");
      clearTimeout(typing);
      typing = setTimeout(lookAhead, TYPING_MS);
    }
  }

  /** Null unless what the form shows is still what the order would do. */
  async function prepare() {
    const order = typed();
    if (needs && !needs[0].some((field) => order[field])) return fill(error, needs[1]), null;
    if (!order.reason) return fill(error, "Give a reason."), null;
    if (previewed) {
      const seen = preview && substance(preview);
      send.disabled = true;
      if (!(await lookAhead()) || !preview || !dialog.open) return null;
      if (substance(preview) !== seen) return fill(error, "Nothing was sent: what it reaches has changed. Look again."), null;
    }
    if (moot) {
      send.disabled = true;
      const why = await moot(order).catch((failure) => failure.message);
      send.disabled = false;
      if (why || !dialog.open) return fill(error, `Nothing was sent. ${why}`), null;
    }
    const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
    const entries = previewed && !ends ? entriesOf(type, order, preview, chosen) : [entry(order)];
    return entries.map((each, index) => ({ type, ...each, ...fixed, id: `${id}-${index}`, source: "console" }));
  }

  async function onsubmit(event) {
    event.preventDefault();
    const entries = unanswered ?? (await prepare());
    if (!entries) return;
    let isPlain = !unanswered;
    sending = new AbortController();
    inputs.disabled = send.disabled = true;
    fill(error);
    fill(leave, "Stop waiting");
    const say = (text) => ((isPlain = false), fill(progress, text));
    const { state, text } = await deliver(cluster, entries, { say, signal: sending.signal, inDoubt: Boolean(unanswered) });
    sending = null;
    unanswered = state === "unknown" ? entries : null;
    const isWell = state === "in force" || state === "logged";
    const isOver = isWell || state === "ignored";
    fill(isWell ? error : progress);
    fill(isWell ? progress : error, text);
    inputs.disabled = state !== "refused";
    Object.assign(send, { disabled: false, hidden: isOver });
    fill(send, unanswered ? "Send again" : title);
    fill(leave, state === "refused" ? "Cancel" : "Close");
    document.dispatchEvent(new Event("ordered"));
    if (isPlain && state === "in force") {
      dialog.close();
      toast(`${title}: logged. ${text}`);
    } else (isOver ? leave : send).focus();
  }

  function oncancel(event) {
    if (sending) event.preventDefault();
    sending?.abort();
  }

  function onclose() {
    // A browser lets a second Escape close the dialog, whatever it is told.
    if (sending) toast(`${title}: ${UNKNOWN}`);
    sending?.abort();
    dialog.remove();
    removeEventListener("hashchange", onleave);
  }

  const onleave = () => sending || unanswered || dialog.close();
  addEventListener("hashchange", onleave);
  document.body.append(dialog);
  dialog.showModal();
  if (preset.node || !fields.length) dialog.querySelector("[name=reason]").focus();
  if (previewed) {
    send.disabled = true;
    lookAhead();
  }
}

let toastTimer;

function toast(text) {
  const box = fill(document.getElementById("toast"), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(box), TOAST_MS);
}
