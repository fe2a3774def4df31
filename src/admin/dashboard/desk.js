// Looking up, resetting and topping up one key.

import { call } from "./api.js";
import { explain, find, setChildren, setText } from "./dom.js";

const form = find("desk", HTMLFormElement);
const limitField = find("desk-limit", HTMLSelectElement);
const planField = find("desk-plan", HTMLSelectElement);
const keyField = find("desk-key", HTMLInputElement);
const level = find("desk-level", HTMLProgressElement);
const answer = find("desk-answer", HTMLOutputElement);

/** @type {Limit[]} */
let known = [];

/** @param {Limit[]} limits */
export function offerLimits(limits) {
  known = limits;
  offer(
    limitField,
    limits.map(({ name }) => new Option(name, name)),
  );
  const plans = limits.find(({ name }) => name === limitField.value)?.plans ?? [];
  offer(planField, [new Option("None", ""), ...plans.map((plan) => new Option(plan, plan))]);
  find("desk-plan-field", HTMLElement).hidden = plans.length === 0;
}

/**
 * @param {HTMLSelectElement} field
 * @param {HTMLOptionElement[]} options
 */
function offer(field, options) {
  const chosen = field.value;
  setChildren(field, options);
  if (field.value !== chosen && options.some((option) => option.value === chosen)) field.value = chosen;
}

/**
 * @param {string} limit
 * @param {string} key
 */
export function lookUp(limit, key) {
  limitField.value = limit;
  keyField.value = key;
  planField.value = "";
  offerLimits(known);
  keyField.focus();
  form.requestSubmit();
}

/**
 * @param {string | undefined} button
 * @returns {Promise<[string, Bucket]>}
 */
async function act(button) {
  const path = `limits/${encodeURIComponent(limitField.value)}/keys/${encodeURIComponent(keyField.value)}`;
  const query = planField.value && `?plan=${encodeURIComponent(planField.value)}`;
  if (button === "desk-reset") return ["Reset. ", await call("DELETE", path + query)];
  if (button !== "desk-grant") return ["", await call("GET", path + query)];
  const tokens = Number(find("desk-tokens", HTMLInputElement).value);
  return ["Topped up. ", await call("POST", `${path}/grant${query}`, { tokens })];
}

/** @param {Bucket} bucket */
function describe({ unlimited, remaining, capacity, reset_after_ms }) {
  if (unlimited) return "This key is unlimited.";
  const seconds = Math.ceil(reset_after_ms / 1000);
  const wait =
    seconds < 120
      ? `${seconds} s`
      : seconds < 7200
        ? `${Math.ceil(seconds / 60)} min`
        : `${Math.ceil(seconds / 3600)} h`;
  return `${remaining} of ${capacity} left${seconds > 0 ? `, full again in ${wait}` : ""}.`;
}

form.addEventListener("input", () => {
  offerLimits(known);
  level.hidden = true;
  setText(answer, "");
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    const [done, bucket] = await act(event.submitter?.id);
    Object.assign(level, {
      hidden: bucket.unlimited,
      max: bucket.capacity || 1,
      value: bucket.remaining ?? 1,
    });
    setText(answer, done + describe(bucket));
  } catch (error) {
    level.hidden = true;
    setText(answer, `That failed: ${explain(error)}`);
  }
});
