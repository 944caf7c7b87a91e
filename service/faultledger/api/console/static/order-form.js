// The dialog in which an operator gives an order, always with a reason. It stays open until it has shown the outcome.

import { clusterPath, session, whyNoOrders } from "./api.js";
import { refreshPage, useWindowEvent } from "./hooks.js";
import { UNKNOWN, deliver } from "./order-delivery.js";
import { ORDERS } from "./order-kinds.js";
import { OutcomePreview, Preview, doubts, fetchPreview, fingerprint, whyInVain } from "./order-preview.js";
import { html, render, useLayoutEffect, useReducer, useRef, useState } from "./preact.js";
import { errorLine, muted, plural } from "./ui.js";

const TOAST_MS = 8000;
const TYPING_MS = 250;

/** `preset` has the fields that are already known. Its `node` and `device` may be arrays, and `devices` are those to suggest. */
export function orderButton(type, preset = {}) {
  const refusal = whyNoOrders() ?? (preset.node?.length === 0 ? "Select some nodes first" : undefined);
  return html`<button key=${type} disabled=${Boolean(refusal)} title=${refusal} onClick=${() => openForm(type, preset)}>${ORDERS[type].title}…</button>`;
}

/** The form is outside the page, so it stays when the row that opened it goes. */
function openForm(type, { devices = [], ...preset }) {
  const box = document.body.appendChild(document.createElement("div"));
  function remove() {
    render(null, box);
    box.remove();
  }
  render(html`<${OrderForm} ...${{ type, preset, devices, remove }} />`, box);
}

function OrderForm({ type, preset, devices, remove }) {
  const { title, effect, fields: allFields = [], needs, fixed, entry } = ORDERS[type];
  const fields = allFields.filter(({ name }) => !Array.isArray(preset[name]));
  const [previewed, isGiven] = [!entry, !allFields.length];
  const [cluster] = useState({ name: session.cluster, path: clusterPath() });
  const [values, setValues] = useState(Object.fromEntries(fields.map(({ name, value, choices = {} }) => [name, preset[name] ?? value ?? Object.keys(choices)[0]])));
  // `sending` aborts the delivery under way. `unanswered` has the entries of a try with no answer: only these may be sent again.
  const [form, update] = useReducer((before, changes) => ({ ...before, ...changes }), { chosen: {}, blocked: previewed });
  const { preview, outdated, chosen, blocked, error, progress, sending, outcome, unanswered } = form;
  const [dialog, sendButton, closeButton, latestPreview] = [useRef(), useRef(), useRef(), useRef(0)];

  const typed = Object.entries(values).map(([name, value]) => [name, value?.trim() || null]);
  const order = Object.fromEntries(Object.entries({ ...preset, ...Object.fromEntries(typed) }).filter(([, value]) => value != null));
  const hasTarget = needs ? needs[0].some((field) => order[field]) : isGiven || order.node;
  const isFinished = ["in force", "logged", "ignored"].includes(outcome);
  const isEditable = !sending && (!outcome || outcome === "refused");

  /** Null if there is none, or if the form has changed meanwhile. */
  async function loadPreview() {
    const number = ++latestPreview.current;
    const [found, failure] = hasTarget ? await fetchPreview(type, { ...order, ...fixed }, chosen.replace).then((answer) => [answer], (problem) => [null, problem]) : [null];
    if (number !== latestPreview.current) return null;
    // With no target, or after a temporary failure, pressing the button says what is missing or tries again.
    const message = failure && `${failure.message}${failure.isTemporary ? " Nothing was sent." : ""}`;
    update({ preview: found, outdated: false, blocked: Boolean(failure) && !failure.isTemporary, error: message });
    return found;
  }

  function edit({ target: { name, value } }) {
    setValues({ ...values, [name]: value });
    if (previewed && (name !== "reason" || (blocked && error))) previewAgain({});
  }

  const previewAgain = (next) => update({ outdated: ++latestPreview.current, chosen: next, blocked: true });
  const choose = (next) => (next.replace === chosen.replace ? update({ chosen: next }) : previewAgain(next));

  /** The entries to send. There are none unless what the form shows is still what the order would do. */
  async function prepare() {
    if (needs && !hasTarget) return update({ error: needs[1] });
    if (!order.reason) return update({ error: "Give a reason." });
    const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
    const withIds = (entries) => entries.map((each, index) => ({ ...each, id: `${id}-${index}`, source: "console" }));
    if (entry) return withIds([{ type, ...entry(order) }]);
    update({ blocked: true });
    const current = await loadPreview();
    if (!current) return;
    if (whyInVain(current)) return update({ error: `Nothing was sent: ${whyInVain(current)}.` });
    if (preview && fingerprint(current) === fingerprint(preview)) return withIds(current.entries);
    update({ error: "Nothing was sent: what it affects has changed. Look again." });
  }

  async function submit(event) {
    event.preventDefault();
    const entries = unanswered ?? (await prepare());
    if (!entries || !dialog.current?.open) return;
    const delivery = new AbortController();
    let wasPrompt = !unanswered;
    function onProgress(text) {
      wasPrompt = false;
      update({ progress: text });
    }
    update({ sending: delivery, outcome: null, blocked: false, error: null });
    const { state, text } = await deliver(cluster.path, entries, { onProgress, signal: delivery.signal, inDoubt: Boolean(unanswered) });
    const message = state === "in force" || state === "logged" ? { progress: text } : { progress: null, error: text };
    update({ sending: null, outcome: state, unanswered: state === "unknown" ? entries : null, ...message });
    refreshPage();
    if (wasPrompt && state === "in force") {
      dialog.current?.close();
      toast(`${title}: logged. ${text}`);
    }
  }

  function onCancel(event) {
    if (sending) event.preventDefault();
    sending?.abort();
  }

  function onClose() {
    // A browser lets a second Escape close the dialog, whatever it is told.
    if (sending) toast(`${title}: ${UNKNOWN}`);
    sending?.abort();
    remove();
  }

  useWindowEvent("hashchange", () => sending || unanswered || dialog.current.close());
  useLayoutEffect(() => {
    dialog.current.showModal();
    if (previewed && (preset.node || isGiven)) dialog.current.querySelector("[name=reason]").focus();
    if (previewed) loadPreview();
  }, []);
  useLayoutEffect(() => {
    const timer = outdated && setTimeout(loadPreview, TYPING_MS);
    return () => clearTimeout(timer);
  }, [outdated]);
  useLayoutEffect(() => {
    if (outcome) (isFinished ? closeButton : sendButton).current.focus();
  }, [outcome]);

  function control({ label, choices, ...attributes }) {
    const shared = { ...attributes, value: values[attributes.name] ?? "", onInput: edit };
    const options = choices && Object.entries(choices).map(([value, text]) => html`<option value=${value}>${text}</option>`);
    return html`<label>${label}${options ? html`<select ...${shared}>${options}</select>` : html`<input autocomplete="off" autocapitalize="off" ...${shared} />`}</label>`;
  }

  const some = (given, noun) => (Array.isArray(given) && given.length > 1 ? plural(given.length, noun) : [given].flat()[0]);
  const about = previewed && !isGiven ? [] : [some(preset.node, "node"), some(preset.device, "device"), preset.name, some(preset.names, "silence"), preset.incident && `incident ${preset.incident}`];
  const isUnconfirmed = !isGiven && preview && doubts(preview).some((doubt) => !chosen[doubt]);
  return html`
    <dialog ref=${dialog} aria-labelledby="order-title" onCancel=${onCancel} onClose=${onClose}>
      <form onSubmit=${submit}>
        <h2 id="order-title">${title}${muted([...about.filter(Boolean), `cluster ${cluster.name}`].join(" · "))}</h2>
        <p class="muted">${effect}</p>
        <fieldset disabled=${!isEditable}>
          <div class="pairs">${fields.map(control)}</div>
          <datalist id="devices">${devices.map((value) => html`<option value=${value} />`)}</datalist>
          <div class="preview ${outdated ? "outdated" : ""}">
            ${preview && html`<${isGiven ? OutcomePreview : Preview} ...${{ type, preview, chosen, choose }} />`}
          </div>
          ${control({ name: "reason", label: "Reason", required: true, placeholder: `kept in the log, under the name ${session.caller.name}` })}
        </fieldset>
        ${errorLine(error)}
        <p role="status">${progress}</p>
        <div class="actions">
          <button ref=${closeButton} type="button" onClick=${() => (sending ? sending.abort() : dialog.current.close())}>
            ${sending ? "Stop waiting" : isEditable ? "Cancel" : "Close"}
          </button>
          <button ref=${sendButton} class="primary" hidden=${isFinished} disabled=${Boolean(blocked || sending || isUnconfirmed)}>
            ${unanswered ? "Send again" : title}
          </button>
        </div>
      </form>
    </dialog>`;
}

let toastTimer;

function toast(text) {
  const box = document.getElementById("toast");
  render(text, box);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => render(null, box), TOAST_MS);
}
