// What a limit that adapts has arrived at: its tenants' shares, its slots or its warmth.

import { make } from "./dom.js";
import { grouped, masked } from "./words.js";

/** @import { Limit } from "./types.js" */

const TENANTS_SHOWN = 6;

/**
 * @param {HTMLElement} label
 * @param {number} part From 0 to 1.
 */
function bar(label, part) {
  const meter = Object.assign(make("progress", ""), { value: part, ariaLabel: label.textContent });
  return make("div", "bar", label, meter, make("span", "", `${Math.round(100 * part)}%`));
}

/** @param {Limit} limit */
export function adaptation({ shares, slots, warmth }) {
  const parts = [];
  if (slots !== null) {
    parts.push(make("p", "", "Limit now: ", make("strong", "", grouped(slots)), " in flight"));
  }
  if (warmth !== null) {
    parts.push(bar(make("span", "", warmth < 1 ? "Warming up: rate" : "Warm: rate"), (1 + 2 * warmth) / 3));
  }
  if (shares.length > 0) {
    const shown = shares.slice(0, TENANTS_SHOWN);
    parts.push(make("p", "muted", "Shares, last 5 to 10 s"));
    parts.push(
      ...shown.map(({ tenant, share }) => bar(make("code", "", masked(tenant) || "no tenant"), share)),
    );
  }
  return parts;
}
