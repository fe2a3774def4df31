// Asks the node once a second, and shows what it says.

import { call } from "./api.js";
import { Card } from "./card.js";
import { offerLimits } from "./desk.js";
import { explain, find, make, setChildren, setText } from "./dom.js";
import { showHealth } from "./health.js";
import { figures, History, LINES } from "./history.js";

const EVERY_MS = 1000;
const LIMITS_SHOWN = 24;
const ROUTES_SHOWN = 100;

const filter = find("filter", HTMLInputElement);
const reveal = find("reveal", HTMLButtonElement);
const pause = find("pause", HTMLButtonElement);
const showTotals = figures(find("totals", HTMLElement), "card", "");

/** @type {Map<string, {limit: Limit, history: History}>} */
let limits = new Map();
/** @type {Map<string, Card>} */
const cards = new Map();
/** @type {Route[]} */
let routes = [];
/** Routes are fetched again only when this changes, since there may be thousands. */
let routesAsOf = "";

/** @param {string} text */
const isWanted = (text) => text.toLowerCase().includes(filter.value.trim().toLowerCase());

/**
 * @param {number} count
 * @param {number} most
 */
const leftOut = (count, most) =>
  count === 0 ? "None to show." : count > most ? `${count - most} more; filter to see them.` : "";

function showLimits() {
  const all = [...limits.values()];
  showTotals(LINES.map((_, at) => all.reduce((sum, { history }) => sum + history.rates[at], 0)));
  const wanted = all.filter(({ limit }) => isWanted(limit.name));
  const shown = wanted.slice(0, LIMITS_SHOWN);
  for (const [name, card] of cards) {
    if (shown.some(({ limit }) => limit.name === name)) continue;
    card.remove();
    cards.delete(name);
  }
  const grid = find("limits", HTMLElement);
  for (const [at, { limit, history }] of shown.entries()) {
    const card = cards.get(limit.name) ?? new Card(limit.name);
    cards.set(limit.name, card);
    if (grid.children[at] !== card.element) grid.insertBefore(card.element, grid.children[at] ?? null);
    card.show(limit, history, reveal.ariaPressed === "true");
  }
  setText(find("more-limits", HTMLElement), leftOut(wanted.length, LIMITS_SHOWN));
}

function showRoutes() {
  const texts = routes.map((route) => [
    route.id,
    route.predicates.join(" and "),
    route.uri,
    route.limits.join(", "),
  ]);
  const wanted = texts.filter((cells) => cells.some(isWanted));
  const rows = wanted
    .slice(0, ROUTES_SHOWN)
    .map((cells) => make("tr", "", ...cells.map((text) => make("td", "", text))));
  setChildren(find("routes", HTMLElement), rows);
  setText(find("more-routes", HTMLElement), leftOut(wanted.length, ROUTES_SHOWN));
}

async function refresh() {
  /** @type {[Status, {limits: Limit[]}]} */
  const [status, answer] = await Promise.all([call("GET", "status"), call("GET", "limits")]);
  const time = Date.now() / 1000;
  limits = new Map(
    answer.limits.map((limit) => {
      const history = limits.get(limit.name)?.history ?? new History();
      history.add(time, limit.counts);
      return [limit.name, { limit, history }];
    }),
  );
  showHealth(status);
  offerLimits(answer.limits);
  showLimits();
  const asOf = `${status.started} ${status.reloads.applied}`;
  if (asOf !== routesAsOf) {
    routes = (await call("GET", "routes")).routes;
    routesAsOf = asOf;
    showRoutes();
  }
}

async function keepRefreshing() {
  try {
    if (pause.ariaPressed !== "true" && !find("login", HTMLDialogElement).open) await refresh();
  } catch (error) {
    const isAsking = find("login", HTMLDialogElement).open;
    setText(find("alert", HTMLElement), isAsking ? "" : `No news from the node: ${explain(error)}`);
  }
  setTimeout(keepRefreshing, EVERY_MS);
}

for (const toggle of [reveal, pause]) {
  toggle.addEventListener("click", () => {
    toggle.ariaPressed = String(toggle.ariaPressed !== "true");
    showLimits();
  });
}
filter.addEventListener("input", () => {
  showLimits();
  showRoutes();
});
keepRefreshing();
