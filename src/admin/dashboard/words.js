// Numbers, times and keys as a reader takes them in.

import { find } from "./dom.js";

/** @import { Limit } from "./types.js" */

/** @param {number} number */
export const grouped = (number) => number.toLocaleString("en");

/**
 * Money keeps its decimals, and a count of anything else is made whole.
 * @param {Limit} limit
 * @param {number} amount
 */
export const counted = (limit, amount, round = Math.floor) =>
  limit.unit
    ? amount.toLocaleString("en", { maximumFractionDigits: 6 })
    : grouped(round(amount / unitOf(limit).size));

/** @param {number} milliseconds */
export function span(milliseconds) {
  const seconds = Math.max(0, Math.ceil(milliseconds / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

/** @param {string} time */
export function clock(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString("en-GB", { timeStyle: "short", ...(!isToday && { dateStyle: "medium" }) });
}

/** @param {string | null} time */
export const until = (time) =>
  time ? `until ${clock(time)}, ${span(Date.parse(time) - Date.now())} from now` : "until it is undone";

/**
 * Keys may be secrets, so they are hidden from whoever looks over the operator's shoulder.
 * @param {string} key
 */
export function masked(key) {
  if (find("reveal", HTMLButtonElement).ariaPressed === "true") return key;
  return `${key.length >= 8 ? [...key].slice(0, 2).join("") : "••"}••••••`;
}

/**
 * How many tokens make one of what a limit's description counts, and its name.
 * @param {Limit} limit
 */
export function unitOf({ cost, counts_slots, counts_bytes, unit }) {
  if (unit) return { size: 1, name: unit };
  if (counts_slots || counts_bytes) return { size: 1, name: counts_slots ? "slots" : "bytes" };
  return cost ? { size: cost, name: "requests" } : { size: 1, name: "tokens" };
}
