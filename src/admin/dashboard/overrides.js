// What is overridden and until when, and the latest changes.

import { changeButton, undo } from "./actions.js";
import { find, make, setText } from "./dom.js";
import { clock, grouped, masked, until } from "./words.js";

/** @import { Change, Override, OverridePage } from "./types.js" */

export const OVERRIDES_SHOWN = 20;
const CHANGES_SHOWN = 6;
/** @type {Record<string, string>} */
const DEEDS = {
  override: "Overrode",
  undo: "Undid the override of",
  reset: "Reset",
  grant: "Topped up",
  credits: "Changed the credits of",
};

/** @type {Map<string, {item: HTMLElement, title: HTMLElement, detail: HTMLElement}>} */
let rows = new Map();

/** @param {Override} override */
function row(override) {
  const [title, detail] = [make("b", ""), make("span", "")];
  const tone = override.description === "blocked" || override.problem ? "refused" : "marked";
  const button = changeButton("Undo", () => undo(override, () => {}));
  return { item: make("li", tone, button, title, detail), title, detail };
}

/** @param {OverridePage} answer */
export function showOverrides({ overrides, total }) {
  const list = find("overrides", HTMLElement);
  // A row is kept from one second to the next, and the focus with it.
  rows = new Map(
    overrides.map((override) => {
      const { limit, key, scope, description, problem, reason } = override;
      const id = JSON.stringify([limit, key, override.id]);
      const own = rows.get(id) ?? row(override);
      const effect =
        scope === "ban" ? "Banned for its refusals" : (description ?? `Not in force: ${problem}`);
      setText(own.title, key === null ? limit : `${limit}: ${masked(key)}`);
      setText(own.detail, [effect, until(override.until), reason].filter(Boolean).join("\n"));
      return [id, own];
    }),
  );
  const items =
    total > 0 ? [...rows.values()].map(({ item }) => item) : [make("li", "muted", "None: the file applies")];
  for (const child of [...list.children]) if (!items.some((item) => item === child)) child.remove();
  for (const [at, item] of items.entries())
    if (list.children[at] !== item) list.insertBefore(item, list.children[at] ?? null);
  setText(
    find("overrides-count", HTMLElement),
    total > rows.size ? `the first ${rows.size} of ${grouped(total)}` : "",
  );
}

/** @param {Change[]} changes */
export function showChanges(changes) {
  const items = changes.slice(0, CHANGES_SHOWN).map(({ time, action, scope, limit, reason }) => {
    const title = `${DEEDS[action]} ${scope === "limit" ? "" : "a key of "}${limit}`;
    return make(
      "li",
      "queued",
      make("b", "", title),
      make("span", "", [clock(time), reason].filter(Boolean).join(", ")),
    );
  });
  find("changes", HTMLElement).replaceChildren(
    ...(items.length > 0 ? items : [make("li", "muted", "None yet")]),
  );
}
