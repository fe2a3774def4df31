// What an operator can do to a limit or a key.

import { call, pathOf, send } from "./api.js";
import { propose } from "./change.js";
import { make } from "./dom.js";
import { clock, counted, grouped, masked, unitOf, until } from "./words.js";

/** @import { Bucket, Limit, Override, UsagePage } from "./types.js" */

/** @typedef {import("./change.js").Field} Field */
/** @typedef {import("./change.js").Values} Values */
/** @typedef {(done: string) => void} Then */

/** @type {Field} */
const REASON = { name: "reason", label: "Reason", hint: "Shown in the list of changes" };
const LIVES = [
  ["30m", "30 minutes"],
  ["1h", "1 hour"],
  ["1d", "1 day"],
  ["7d", "7 days"],
  ["30d", "30 days"],
  ["", "Until it is undone"],
];

/** @param {string} value */
const lifeField = (value) => ({ name: "ttl", label: "For", value, options: LIVES });

/** @param {Values} values */
const reasonQuery = ({ reason }) => (reason ? `?reason=${encodeURIComponent(reason)}` : "");

/**
 * A button that only the admin token gets.
 * @param {string} label
 * @param {() => void} act
 */
export function changeButton(label, act) {
  return Object.assign(make("button", "changes", label), { type: "button", onclick: act });
}

/**
 * @param {Limit} limit
 * @returns {Field[]}
 */
function numberFields({ counts_slots, cost, unit: currency }) {
  if (counts_slots) return [{ name: "concurrency", label: "Requests in flight" }];
  const tokens = cost && cost > 1 ? `, in tokens (${cost} a request)` : "";
  const unit = currency ? `, in ${currency}` : tokens;
  return [
    { name: "rate", label: `Rate${unit}`, hint: "such as 10/s" },
    { name: "burst", label: `Burst${unit}` },
  ];
}

/**
 * @param {{title: string, path: string, now: string, fields: Field[], terms: (values: Values) => object}} override
 * @param {Then} then
 */
function proposeOverride({ title, path, now, fields, terms }, then) {
  /** @type {(values: Values, query: string) => Promise<Override>} */
  const put = ({ ttl, reason, ...rest }, query) => {
    const body = terms(rest);
    if (Object.keys(body).length === 0) throw new Error(`Now: ${now}\nFill in what should change.`);
    return call("PUT", `${path}/override${query}`, { body: { ...body, ttl, reason } });
  };
  propose({
    title,
    fields: [...fields, REASON],
    async preview(values) {
      const { description, until: end } = await put(values, "?preview=true");
      return `Now: ${now}\nThen: ${description}\nThis holds ${until(end)}.`;
    },
    make: (values) => put(values, "").then(() => then("Changed. ")),
  });
}

/** @param {Limit} limit */
export function changeLimit(limit) {
  const excess = [
    ["", "As in the file"],
    ...["reject", "queue", "mark", "shadow"].map((word) => [word, word]),
  ];
  const fields = [
    ...numberFields(limit),
    { name: "over-limit", label: "The excess", options: excess },
    lifeField("30m"),
  ];
  const override = {
    title: `Change ${limit.name}`,
    path: pathOf(limit.name),
    now: limit.description,
    fields,
  };
  proposeOverride({ ...override, terms: (values) => values }, () => {});
}

/**
 * @param {Limit} limit
 * @param {Bucket} bucket
 * @param {string} now
 * @param {Then} then
 */
export function upgrade(limit, { key }, now, then) {
  const plans = [
    ...limit.plans.map((plan) => [`plan ${plan}`, plan]),
    ["", "Numbers of its own"],
    ["all", "Unlimited"],
  ];
  const fields = [
    { name: "choice", label: "Plan", options: plans },
    lifeField("30d"),
    ...numberFields(limit),
  ];
  /** @param {Values} values */
  const terms = ({ choice, ...numbers }) => {
    if (!choice || Object.keys(numbers).length > 0) return numbers;
    return choice === "all" ? { unlimited: true } : { plan: choice.slice("plan ".length) };
  };
  proposeOverride({ title: `Upgrade ${key}`, path: pathOf(limit.name, key), now, fields, terms }, then);
}

/** @type {typeof upgrade} */
export function block(limit, { key }, now, then) {
  const override = { title: `Block ${key}`, path: pathOf(limit.name, key), now, fields: [lifeField("1h")] };
  proposeOverride({ ...override, terms: () => ({ blocked: true }) }, then);
}

/**
 * @param {Override} override
 * @param {Then} then
 */
export function undo({ id, limit, key, description, problem }, then) {
  propose({
    title: `Undo the override of ${key ? `${masked(key)} on ` : ""}${limit}`,
    fields: [REASON],
    preview: () =>
      `Now: ${description ?? problem}\nThen: as the file has it${key ? ", unless the key has another override" : ""}.`,
    make: (values) => {
      const query = new URLSearchParams(reasonQuery(values));
      if (id) query.set("id", id);
      return call("DELETE", `${pathOf(limit, key)}/override?${query}`).then(() => then("Undone. "));
    },
  });
}

/** @type {typeof upgrade} */
export function reset(limit, { key }, now, then) {
  propose({
    title: `Reset ${key}`,
    fields: [REASON],
    preview: () =>
      `Now: ${now}\nThen: as good as new.${limit.keeps_use ? " Its use stays in the report." : ""}`,
    make: (values) =>
      call("DELETE", pathOf(limit.name, key) + reasonQuery(values)).then(() => then("Reset. ")),
  });
}

/** @type {typeof upgrade} */
export function topUp(limit, { key, plan, remaining, debt, capacity }, now, then) {
  const { size, name } = unitOf(limit);
  const headers = { "idempotency-key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
  const query = plan ? `?plan=${encodeURIComponent(plan)}` : "";
  propose({
    title: `Top up ${key}`,
    fields: [
      { name: "count", label: limit.unit ? `How much, in ${name}` : `How many ${name}`, value: "10" },
      REASON,
    ],
    preview({ count }) {
      const [form, help] = limit.unit
        ? [/^(?=.*[1-9])\d{1,9}(\.\d{1,6})?$/, "Give an amount above 0, with up to six decimals."]
        : [/^[1-9]\d{0,14}$/, "Give a whole number from 1."];
      if (!form.test(count ?? "")) throw new Error(help);
      const lacking = ((capacity ?? 0) - (remaining ?? 0) + (debt ?? 0)) / size;
      const room = limit.keeps_use ? Number.POSITIVE_INFINITY : limit.unit ? lacking : Math.ceil(lacking);
      const rest = limit.keeps_use
        ? ", for this window only"
        : Number(count) > room
          ? ", which fills it"
          : "";
      return `Now: ${now}\nThis adds ${counted(limit, Math.min(Number(count), room) * size, Math.round)} ${name}${rest}.`;
    },
    async make({ count, reason }) {
      const body = { tokens: Number(count) * size, reason };
      const { added } = await call("POST", `${pathOf(limit.name, key)}/grant${query}`, { body, headers });
      then(`Added ${counted(limit, added, Math.round)}. `);
    },
  });
}

/** @param {Limit} limit */
export function download({ name }) {
  /** What was previewed, which is what to download even if the next window has begun. */
  let [start, time] = ["", ""];
  propose({
    title: `Download the use of ${name}`,
    fields: [{ name: "at", label: "Month or day", hint: "now, or 2026-03" }],
    async preview({ at }) {
      /** @type {UsagePage} */
      const page = await call("GET", `${pathOf(name)}/usage${at ? `?at=${encodeURIComponent(at)}` : ""}`);
      [start, time] = [page.window.start, page.at];
      const count = `${page.next ? "over " : ""}${grouped(page.keys.length)}`;
      const doubt = page.complete ? "" : ". Some of this use has been lost, so the file is incomplete";
      return `A CSV file of the use from ${clock(start)} to ${clock(page.window.end)}. Keys: ${count}${doubt}`;
    },
    async make() {
      // Without the mark, Excel reads the file in the computer's own encoding.
      const parts = ["\ufeff"];
      for (let path = `${pathOf(name)}/usage?at=${time}`; path; ) {
        const response = await send("GET", path, { headers: { accept: "text/csv" } });
        const text = await response.text();
        parts.push(parts.length > 1 ? text.slice(text.indexOf("\n") + 1) : text);
        path = response.headers.get("link")?.match(/<(.*)>/)?.[1] ?? "";
      }
      const href = URL.createObjectURL(new Blob(parts, { type: "text/csv" }));
      Object.assign(make("a", ""), { href, download: `${name}-${start.replaceAll(":", "")}.csv` }).click();
      URL.revokeObjectURL(href);
    },
  });
}
