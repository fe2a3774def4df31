// Asks the node once a second, and shows what it says.

import { call } from "./api.js";
import { Card } from "./card.js";
import { offer, offerLimits } from "./customer.js";
import { explain, find, make, setChildren, setText } from "./dom.js";
import { showAlert, showHealth } from "./health.js";
import { figures, History, LINES } from "./history.js";
import { OVERRIDES_SHOWN, showChanges, showOverrides } from "./overrides.js";

/** @import { Fleet, Limit, OverridePage, Route, Status } from "./types.js" */

const EVERY_MS = 1000;
/** After this long with no answer, the figures are shown as stale. */
const TIMEOUT_MS = 2000;
const CHANGES_EVERY_MS = 5000;
const LIMITS_SHOWN = 24;
const ROUTES_SHOWN = 100;

const view = find("view", HTMLSelectElement);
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
/** @type {OverridePage} */
let inForce = { overrides: [], total: 0, next: null };
/** The list of changes is long, so it is fetched when this changes. */
let changesAsOf = "";

/** @param {string} text */
const isWanted = (text) => text.toLowerCase().includes(filter.value.trim().toLowerCase());

/**
 * @param {number} count
 * @param {number} most
 */
const leftOut = (count, most) =>
  count === 0 ? "None to show." : count > most ? `${count - most} more; filter to see them.` : "";

/**
 * The busiest first. Cards hold still under the pointer and the keyboard, or a click could land on another limit.
 * @param {{limit: Limit, history: History}[]} wanted
 * @param {HTMLElement} grid
 */
function inOrder(wanted, grid) {
  const isInUse = grid.matches(":has(article:hover, :focus-visible)") && matchMedia("(hover: hover)").matches;
  /** @type {(Element | undefined)[]} */
  const places = isInUse ? [...grid.children] : [];
  const ranked = wanted.map((each) => {
    const place = places.indexOf(cards.get(each.limit.name)?.element);
    return { each, rank: [place < 0 ? -places.length : -place, ...each.history.rank(each.limit.counts)] };
  });
  ranked.sort((one, other) => other.rank.map((part, at) => part - one.rank[at]).find(Boolean) ?? 0);
  return ranked.map(({ each }) => each);
}

function showLimits() {
  const all = [...limits.values()];
  showTotals(LINES.map((_, at) => all.reduce((sum, { history }) => sum + history.rates[at], 0)));
  const grid = find("limits", HTMLElement);
  const wanted = inOrder(
    all.filter(({ limit }) => isWanted(limit.name)),
    grid,
  );
  const shown = wanted.slice(0, LIMITS_SHOWN);
  for (const [name, card] of cards) {
    if (shown.some(({ limit }) => limit.name === name)) continue;
    card.remove();
    cards.delete(name);
  }
  for (const [at, { limit, history }] of shown.entries()) {
    const card = cards.get(limit.name) ?? new Card(limit);
    cards.set(limit.name, card);
    if (grid.children[at] !== card.element) grid.insertBefore(card.element, grid.children[at] ?? null);
    card.show(
      limit,
      history,
      inForce.overrides.find((it) => it.scope === "limit" && it.limit === limit.name),
    );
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
  const node = view.value;
  const paths = [
    "status",
    `fleet${node && `?node=${encodeURIComponent(node)}`}`,
    `overrides?size=${OVERRIDES_SHOWN}`,
  ];
  const answers = await Promise.all(paths.map((path) => call("GET", path, { timeout: TIMEOUT_MS })));
  const [status, fleet, overrides] = /** @type {[Status, Fleet, OverridePage]} */ (answers);
  if (node !== view.value) return;
  const time = Date.now() / 1000;
  limits = new Map(
    fleet.limits.map((limit) => {
      const history = limits.get(limit.name)?.history ?? new History();
      history.add(time, limit.per_second);
      return [limit.name, { limit, history }];
    }),
  );
  inForce = overrides;
  offer(view, [new Option("The whole fleet", ""), ...fleet.nodes.map(({ name }) => new Option(name, name))]);
  view.hidden = status.redis === null;
  const scope =
    node ||
    (fleet.fault || view.hidden ? "this node only" : `the whole fleet (nodes: ${fleet.nodes.length})`);
  setText(find("totals-scope", HTMLElement), `${scope}, all limits`);
  document.body.classList.remove("stale");
  showHealth(status, fleet);
  offerLimits(fleet.limits);
  showOverrides(inForce);
  showLimits();
  const news = JSON.stringify([inForce, Math.floor(Date.now() / CHANGES_EVERY_MS)]);
  if (news !== changesAsOf && !fleet.fault) {
    changesAsOf = news;
    call("GET", "changes").then(
      ({ changes }) => showChanges(changes),
      () => {},
    );
  }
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
    document.body.classList.add("stale");
    showAlert(isAsking ? "" : `No news from the node, so the figures are old: ${explain(error)}`);
  }
  setTimeout(keepRefreshing, EVERY_MS);
}

for (const toggle of [reveal, pause]) {
  toggle.addEventListener("click", () => {
    toggle.ariaPressed = String(toggle.ariaPressed !== "true");
    showOverrides(inForce);
    showLimits();
  });
}
view.addEventListener("change", () => limits.clear());
filter.addEventListener("input", () => {
  showLimits();
  showRoutes();
});
keepRefreshing();
