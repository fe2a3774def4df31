// The state of the nodes, the store and the upstreams.

import { find, make, setChildren, setText } from "./dom.js";

/** @import { Fleet, Status } from "./types.js" */

const UPSTREAMS_SHOWN = 20;

/** @type {Record<string, string>} */
const TROUBLES = {
  returning: "Taking traffic again:",
  ejected: "Ejected after failures:",
  unreachable: "Cannot connect to",
  failing_checks: "Fails its health check:",
};

/**
 * @param {boolean} isWell
 * @param {string} title
 * @param {string[]} details
 */
function state(isWell, title, ...details) {
  return make(
    "li",
    isWell ? "passed" : "refused",
    make("b", "", title),
    ...details.map((text) => make("span", "", text)),
  );
}

/** @param {Status} status */
function storeState({ store, redis }) {
  if (redis === null) return state(true, "Memory", "Each node counts by itself");
  if (store.fault) return state(false, "Redis is not in use", redis, store.fault);
  return state(true, "Redis", redis);
}

/** @param {Status["upstreams"]} upstreams */
function upstreamStates(upstreams) {
  const states = upstreams.map(({ name, instances }) => {
    const down = instances.filter(({ condition }) => condition !== "up" && condition !== "returning");
    const troubled = [...down, ...instances.filter(({ condition }) => condition === "returning")];
    const notes = troubled.slice(0, 3).map(({ url, condition }) => `${TROUBLES[condition]} ${url}`);
    const count = `Instances up: ${instances.length - down.length} of ${instances.length}`;
    return state(instances.length > 0 && down.length === 0, name, count, ...notes);
  });
  states.sort((one, other) => Number(other.matches(".refused")) - Number(one.matches(".refused")));
  const rest = states.length - UPSTREAMS_SHOWN;
  const note = states.length === 0 ? ["No route has one"] : rest > 0 ? [`and ${rest} more`] : [];
  return [...states.slice(0, UPSTREAMS_SHOWN), ...note.map((text) => make("li", "muted", text))];
}

/** @param {Fleet} fleet */
function nodeStates({ nodes, fault }) {
  const states = [...nodes]
    .sort((one, other) => Number(other.stands_out) - Number(one.stands_out))
    .map(({ name, version, configuration, stands_out }) =>
      state(
        !stands_out,
        name,
        `${version}, configuration ${configuration}`,
        ...(stands_out ? ["Its configuration differs"] : []),
      ),
    );
  if (fault) states.unshift(state(false, "The other nodes are out of sight", fault));
  return states;
}

/**
 * Says it above everything else, and in the tab's title.
 * @param {string} text
 */
export function showAlert(text) {
  setText(find("alert", HTMLElement), text);
  document.title = `${text && "⚠ "}${document.title.replace("⚠ ", "")}`;
}

/**
 * @param {Status} status
 * @param {Fleet} fleet
 */
export function showHealth(status, fleet) {
  const alerts = [
    status.draining && "This node is stopping.",
    status.store.fault && `Redis is not in use, so the failure policy applies: ${status.store.fault}.`,
    status.reloads.stale && "The last change of configuration was rejected; the log says why.",
    fleet.nodes.some((node) => node.stands_out) && "The nodes do not all run the same configuration.",
  ];
  document.title = `${status.name} · Tollgate`;
  document.body.classList.toggle("read-only", status.access !== "admin");
  showAlert(alerts.filter(Boolean).join(" "));
  setText(
    find("identity", HTMLElement),
    `${status.name}, ${status.version}${status.access === "admin" ? "" : ", read-only"}`,
  );
  setText(find("customer-scope", HTMLElement), status.redis === null ? "this node" : "the whole fleet");
  setChildren(find("nodes", HTMLElement), nodeStates(fleet));
  setChildren(find("store", HTMLElement), [storeState(status)]);
  setChildren(find("upstreams", HTMLElement), upstreamStates(status.upstreams));
}
