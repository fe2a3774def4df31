// Rates over the last two minutes.

import { compact, make, setText } from "./dom.js";

/** @import { Limit } from "./types.js" */

export const SPAN_SECONDS = 120;

/** Each line of a chart, and the outcomes that it adds up. */
export const LINES = [
  { name: "passed", label: "Passed", outcomes: ["passed", "exempt"] },
  { name: "queued", label: "Queued", outcomes: ["queued"] },
  { name: "marked", label: "Marked", outcomes: ["marked", "shadowed"] },
  { name: "refused", label: "Refused", outcomes: ["refused", "fell_back", "no_key", "unavailable"] },
];

/** @param {Record<string, number>} byOutcome */
const byLine = (byOutcome) =>
  LINES.map((line) => line.outcomes.reduce((sum, outcome) => sum + (byOutcome[outcome] ?? 0), 0));

export class History {
  /** @type {{time: number, rates: number[]}[]} */
  points = [];

  /**
   * @param {number} time in seconds
   * @param {Limit["per_second"]} perSecond
   */
  add(time, perSecond) {
    this.points = [
      ...this.points.filter((point) => point.time > time - SPAN_SECONDS),
      { time, rates: byLine(perSecond) },
    ];
  }

  /**
   * Limits that are over come first, then those with most traffic, lately and then ever. Only a fourfold difference
   * counts, so that cards seldom change places.
   * @param {Limit["counts"]} counts
   */
  rank(counts) {
    const lately = LINES.map((_, at) => this.points.reduce((sum, point) => sum + point.rates[at], 0));
    const size = (/** @type {number} */ count) => Math.ceil(Math.log2(1 + count) / 2);
    const [recent, ever] = [lately, byLine(counts)].map(([passed, queued, marked, refused]) => [
      size(marked + refused),
      size(passed + queued),
    ]);
    return [recent[0], ever[0], recent[1], ever[1]];
  }

  get rates() {
    return this.points.at(-1)?.rates ?? LINES.map(() => 0);
  }
}

/**
 * Fills a list with one figure for each line, and returns what updates them.
 * @param {HTMLElement} list
 * @param {string} className
 * @param {string} unit
 */
export function figures(list, className, unit) {
  const values = LINES.map((line) => {
    const value = make("dd", "");
    list.append(make("div", `${className} ${line.name}`, make("dt", "", line.label), value));
    return value;
  });
  return (/** @type {number[]} */ rates) => {
    for (const [at, rate] of rates.entries())
      setText(values[at], compact(rate < 10 ? rate : Math.round(rate)) + unit);
  };
}
