// One limit: its chart and its most refused keys.

import { changeButton, changeLimit, download } from "./actions.js";
import { adaptation } from "./adaptation.js";
import { lookUp } from "./customer.js";
import { compact, make, setText } from "./dom.js";
import { figures, LINES, SPAN_SECONDS } from "./history.js";
import { grouped, masked, until } from "./words.js";

/** @import { Limit, Override } from "./types.js" */

const KEYS_SHOWN = 4;
const LEAST_SECONDS = 30;
const CHART_HEIGHT = 130;
/** @type {Record<string, string>} */
const EXCESS = {
  mark: "Most marked keys",
  shadow: "Keys most often over it",
  fallback: "Most diverted keys",
};

/**
 * Read at each drawing, so that a chart follows a change between light and dark.
 * @param {string} name
 */
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

/** @param {HTMLElement} holder */
function drawChart(holder) {
  const axis = {
    stroke: () => colour("muted"),
    font: "11px Inter, system-ui, sans-serif",
    ticks: { show: false },
  };
  /** @type {import("uplot").Options} */
  const options = {
    width: 400,
    height: CHART_HEIGHT,
    padding: [8, 24, 0, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: {
      x: {
        range: (_, first, last) => [
          Math.max(last - SPAN_SECONDS, Math.min(first, last - LEAST_SECONDS)),
          last,
        ],
      },
      y: { range: (_, _least, most) => [0, Math.max(2, most * 1.1)] },
    },
    axes: [
      { ...axis, size: 24, space: 90, grid: { show: false }, values: "{HH}:{mm}:{ss}" },
      {
        ...axis,
        size: 36,
        space: 24,
        grid: { stroke: () => colour("line"), width: 1 },
        values: (_, ticks) => ticks.map(compact),
      },
    ],
    series: [
      {},
      ...LINES.map(({ name }) => ({
        stroke: () => colour(name),
        fill: () => `${colour(name)}1f`,
        width: 1.75,
        points: { show: false },
      })),
    ],
  };
  return new uPlot(options, [[], ...LINES.map(() => [])], holder);
}

export class Card {
  #description = make("p", "muted");
  #override = make("p", "overridden");
  #adaptation = make("div", "adaptation");
  #heading = make("th", "");
  #rows = make("tbody", "");
  #change = changeButton("Change", () => changeLimit(this.#limit));
  #download = Object.assign(make("button", "", "Download use"), { onclick: () => download(this.#limit) });
  #limit;
  #table;
  #showRates;
  #chart;
  #resizing;

  /** @param {Limit} limit */
  constructor(limit) {
    const [legend, holder] = [make("dl", ""), make("div", "chart")];
    const headings = [this.#heading, make("th", "", "At least"), make("th", "")];
    holder.role = "img";
    holder.ariaLabel = `Decisions a second for ${limit.name}`;
    this.#limit = limit;
    this.#table = make("table", "", make("thead", "", make("tr", "", ...headings)), this.#rows);
    const header = make("header", "", make("h3", "", limit.name), this.#download, this.#change);
    this.element = make(
      "article",
      "card",
      header,
      this.#description,
      this.#override,
      legend,
      holder,
      this.#adaptation,
      this.#table,
    );
    this.#showRates = figures(legend, "", "/s");
    this.#chart = drawChart(holder);
    this.#resizing = new ResizeObserver(() =>
      this.#chart.setSize({ width: holder.clientWidth, height: CHART_HEIGHT }),
    );
    this.#resizing.observe(holder);
  }

  /**
   * @param {Limit} limit
   * @param {import("./history.js").History} history
   * @param {Override | undefined} override
   */
  show(limit, { points, rates }, override) {
    this.#limit = limit;
    this.#change.hidden = limit.over_limit === null;
    this.#download.hidden = !limit.keeps_use;
    setText(this.#description, limit.description);
    setText(this.#override, override ? `Overridden ${until(override.until)}` : "");
    setText(this.#heading, `${EXCESS[limit.over_limit ?? ""] ?? "Most refused keys"}, last 5 to 10 min`);
    this.#showRates(rates);
    this.#adaptation.replaceChildren(...adaptation(limit));
    // A line that stays at zero would hide the others where they touch it.
    const lines = LINES.map((_, at) => points.map((point) => point.rates[at]));
    const drawn = lines.map((line, at) => (at === 0 || line.some(Boolean) ? line : line.map(() => null)));
    this.#chart.setData([points.map((point) => point.time), ...drawn]);
    this.#table.hidden = limit.most_refused.length === 0;
    // Rows hold still under the pointer and the focus, or a click could land on another key.
    if (!this.#rows.matches(":hover, :focus-within")) {
      this.#rows.replaceChildren(...limit.most_refused.slice(0, KEYS_SHOWN).map((seen) => row(limit, seen)));
    }
  }

  remove() {
    this.#resizing.disconnect();
    this.#chart.destroy();
    this.element.remove();
  }
}

/**
 * @param {Limit} limit
 * @param {Limit["most_refused"][number]} seen
 */
function row(limit, { key, count, truncated }) {
  const button = make("button", "", "Look up");
  button.addEventListener("click", () => lookUp(limit.name, key));
  const shown = make("code", "", masked(key) + (truncated ? "…" : ""));
  return make(
    "tr",
    "",
    ...[shown, grouped(count), truncated ? "" : button].map((cell) => make("td", "", cell)),
  );
}
