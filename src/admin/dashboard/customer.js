// Looking up one customer, and what can then be done for them.

import { block, changeButton, reset, topUp, undo, upgrade } from "./actions.js";
import { call, pathOf } from "./api.js";
import { explain, find, setChildren, setText } from "./dom.js";
import { counted, span, unitOf, until } from "./words.js";

/** @import { Bucket, Limit } from "./types.js" */

const form = find("customer", HTMLFormElement);
const limitField = find("customer-limit", HTMLSelectElement);
const planField = find("customer-plan", HTMLSelectElement);
const keyField = find("customer-key", HTMLInputElement);
const level = find("customer-level", HTMLProgressElement);
const answer = find("customer-answer", HTMLOutputElement);
const actions = find("customer-actions", HTMLElement);

/** @type {Limit[]} */
let known = [];
/** Counts edits, so that a late answer about another key is dropped. */
let edition = 0;

const chosen = () => known.find(({ name }) => name === limitField.value);

/** @param {Limit[]} limits */
export function offerLimits(limits) {
  const before = limitField.value;
  known = limits.filter(({ over_limit }) => over_limit !== null);
  const options = known.map(({ name }) => new Option(name, name));
  const isFirst = limitField.length === 0;
  offer(limitField, [new Option("Choose one", ""), ...options]);
  if (isFirst && known.length === 1) limitField.value = known[0].name;
  if (before && !chosen()) {
    keyField.value = "";
    clear(`The limit ${before} is gone, so the form was cleared.`);
  }
  const { plans = [], shared_key = null, key_forms = [] } = chosen() ?? {};
  offer(planField, [new Option("Not known", ""), ...plans.map((plan) => new Option(plan, plan))]);
  find("customer-plan-field", HTMLElement).hidden = plans.length === 0;
  find("customer-key-field", HTMLElement).hidden = keyField.disabled = shared_key !== null;
  keyField.placeholder = key_forms.join(" or ");
}

/**
 * @param {HTMLSelectElement} field
 * @param {HTMLOptionElement[]} options
 */
export function offer(field, options) {
  const before = field.value;
  setChildren(field, options);
  field.value = options.some((option) => option.value === before) ? before : "";
}

/**
 * @param {string} limit
 * @param {string} key
 */
export function lookUp(limit, key) {
  [limitField.value, keyField.value, planField.value] = [limit, key, ""];
  offerLimits(known);
  (keyField.disabled ? limitField : keyField).focus();
  form.requestSubmit();
}

/** @param {string} text */
function clear(text) {
  edition += 1;
  level.hidden = true;
  actions.replaceChildren();
  setText(answer, text);
}

/**
 * @param {Limit} limit
 * @param {Bucket} bucket
 */
function standing(limit, { remaining, capacity, debt, reset_after_ms, plan, granted, credits }) {
  if (remaining === null || capacity === null) return "This key is unlimited.";
  const { name } = unitOf(limit);
  const count = (/** @type {number} */ tokens) => counted(limit, tokens);
  return `${[
    `${count(remaining)} of ${count(capacity)} ${name} left${plan ? ` on the plan ${plan}` : ""}`,
    debt && `${counted(limit, debt, Math.ceil)} in debt`,
    granted && `with ${count(granted)} granted`,
    credits && `and ${count(credits)} in credits`,
    reset_after_ms && `full again in ${span(reset_after_ms)}`,
  ]
    .filter(Boolean)
    .join(", ")}.`;
}

/**
 * @param {Limit} limit
 * @param {Bucket} bucket
 * @param {string} done
 */
function show(limit, bucket, done) {
  const { exists, unlimited, override } = bucket;
  const isBlocked = override?.description === "blocked";
  const isUnknown = !(exists || unlimited || done || override || bucket.granted || limit.shared_key);
  const forms =
    limit.key_forms.length > 0 ? ` A key of this limit looks like ${limit.key_forms.join(" or ")}.` : "";
  const now = isBlocked ? "This key is blocked." : standing(limit, bucket);
  const lines = [
    isUnknown
      ? `There is no such bucket: ${bucket.key} has used nothing lately, or is not the key.${forms}`
      : done + now,
    override &&
      `${override.scope === "ban" ? "Banned" : `Overridden (${override.description ?? override.problem})`} ${until(override.until)}.`,
  ];
  setText(answer, lines.filter(Boolean).join("\n"));
  Object.assign(level, {
    hidden: unlimited || isUnknown || isBlocked,
    max: bucket.capacity || 1,
    value: bucket.remaining ?? 1,
  });
  /** @type {[string, typeof block, boolean][]} */
  const offers = [
    ["Top up", topUp, !unlimited && !limit.counts_slots && (exists || limit.keeps_use)],
    ["Reset", reset, exists],
    ["Upgrade", upgrade, !limit.shared_key],
    ["Block", block, !limit.shared_key && !isBlocked],
  ];
  const buttons = offers
    .filter((offer) => offer[2])
    .map(([label, act]) => changeButton(label, () => act(limit, bucket, now, read)));
  actions.replaceChildren(
    ...buttons,
    ...(override ? [changeButton("Undo", () => undo(override, read))] : []),
  );
}

/** @param {string} done what has just been done to the key */
async function read(done) {
  const [limit, own] = [chosen(), ++edition];
  if (!limit) return;
  const plan = planField.value && `&plan=${encodeURIComponent(planField.value)}`;
  try {
    const bucket = await call(
      "GET",
      `${pathOf(limit.name, limit.shared_key ?? keyField.value)}?typed=true${plan}`,
    );
    if (own !== edition) return;
    if (!limit.shared_key) keyField.value = bucket.key;
    show(limit, bucket, done);
  } catch (error) {
    if (own === edition) clear(`${done}The lookup failed: ${explain(error)}`);
  }
}

form.addEventListener("input", () => {
  offerLimits(known);
  clear("");
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  read("");
});
