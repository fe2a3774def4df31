// Rates over the last two minutes, from the differences between counts.

import { compact, make, setText } from "./dom.js";

export const SPAN_SECONDS = 120;

/** Each line of a chart, and the outcomes that it adds up. */
export const LINES = [
  { name: "passed", label: "Passed", outcomes: ["passed", "exempt"] },
  { name: "queued", label: "Queued", outcomes: ["queued"] },
  { name: "marked", label: "Marked", outcomes: ["marked", "shadowed"] },
  { name: "refused", label: "Refused", outcomes: ["refused", "fell_back", "no_key", "unavailable"] },
];

export class History {
  /** @type {{time: number, rates: number[]}[]} */
  points = [];
  /** @type {{time: number, totals: number[]} | undefined} */
  #last;

  /**
   * @param {number} time in seconds
   * @param {Limit["counts"]} counts
   */
  add(time, counts) {
    const totals = LINES.map((line) => line.outcomes.reduce((sum, outcome) => sum + counts[outcome], 0));
    const last = this.#last;
    if (last && time > last.time) {
      // A count falls when the node restarts.
      const rates = totals.map((total, at) => Math.max(0, total - last.totals[at]) / (time - last.time));
      this.points = [...this.points.filter((point) => point.time > time - SPAN_SECONDS), { time, rates }];
    }
    this.#last = { time, totals };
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
