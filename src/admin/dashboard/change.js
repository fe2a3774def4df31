// The dialog through which every change goes. It says what will happen, and sends it once.

import { explain, find, make, setText } from "./dom.js";

const SETTLE_MS = 200;
const dialog = find("change", HTMLDialogElement);
const form = find("change-form", HTMLFormElement);
const preview = find("change-preview", HTMLOutputElement);
const confirm = find("change-confirm", HTMLButtonElement);

/** @typedef {Record<string, string>} Values */
/** @typedef {{name: string, label: string, value?: string, hint?: string, options?: string[][]}} Field */
/**
 * @typedef {object} Proposal
 * @property {string} title
 * @property {Field[]} fields
 * @property {(values: Values) => Promise<string> | string} preview throws if the change cannot be made
 * @property {(values: Values) => Promise<void>} make
 */

/** @type {Proposal | undefined} */
let open;
/** Counts edits, so that a late preview of older values is dropped. */
let edition = 0;
let isSending = false;

/** The fields that are filled in. */
const values = () =>
  Object.fromEntries(
    [...new FormData(form)].map(([name, text]) => [name, String(text).trim()]).filter(([, text]) => text),
  );

/** @param {Field} field */
function control({ name, label, value, hint, options }) {
  const input = options
    ? make("select", "", ...options.map(([value, text]) => new Option(text, value)))
    : Object.assign(make("input", ""), { placeholder: hint ?? "", spellcheck: false });
  input.name = name;
  if (value !== undefined) input.value = value;
  return make("label", name === "reason" ? "wide" : "", label, input);
}

/**
 * @param {string} text
 * @param {boolean} canConfirm
 */
function say(text, canConfirm) {
  setText(preview, text);
  confirm.ariaDisabled = String(!canConfirm);
}

async function showPreview() {
  const [change, own] = [open, ++edition];
  confirm.ariaDisabled = "true";
  await new Promise((resolve) => setTimeout(resolve, SETTLE_MS));
  if (!change || own !== edition) return;
  try {
    const text = await change.preview(values());
    if (own === edition) say(text, !isSending);
  } catch (error) {
    if (own === edition) say(explain(error), false);
  }
}

/** @param {Proposal} change */
export function propose(change) {
  if (dialog.open || isSending) return;
  open = change;
  setText(find("change-title", HTMLElement), change.title);
  find("change-fields", HTMLElement).replaceChildren(...change.fields.map(control));
  say("", false);
  dialog.showModal();
  showPreview();
}

form.addEventListener("input", showPreview);
find("change-cancel", HTMLElement).addEventListener("click", () => dialog.close());
// The second click of a double click on the button that opened the dialog may land here.
confirm.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (!open || confirm.ariaDisabled === "true") return;
  [isSending, confirm.ariaDisabled] = [true, "true"];
  try {
    await open.make(values());
    dialog.close();
  } catch (error) {
    say(`That failed: ${explain(error)}`, true);
    if (!dialog.open) dialog.showModal();
  }
  isSending = false;
});
