// Calls to the admin API, and the token that they may need. It is kept for this tab only.

import { find, setText } from "./dom.js";

const TIMEOUT_MS = 10_000;
const login = find("login", HTMLDialogElement);

login.addEventListener("submit", (event) => {
  event.preventDefault();
  const field = find("token", HTMLInputElement);
  sessionStorage.setItem("token", field.value);
  field.value = "";
  login.close();
});

/**
 * @param {string} method
 * @param {string} path from `/api/`, with or without that
 * @param {{body?: object, headers?: Record<string, string>, timeout?: number}} options
 */
export async function send(method, path, { body, headers, timeout = TIMEOUT_MS }) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`api/${path.replace(/^\/api\//, "")}`, {
    method,
    headers: {
      "content-type": "application/json",
      ...(token && { authorization: `Bearer ${token}` }),
      ...headers,
    },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(timeout),
  });
  const isLockedOut = response.status === 401 || (response.status === 403 && path === "status");
  if (isLockedOut && !login.open && token === sessionStorage.getItem("token")) {
    setText(find("login-error", HTMLElement), token ? "That token is not the right one." : "");
    login.showModal();
  }
  if (!response.ok) throw new Error((await response.json()).detail);
  return response;
}

/**
 * @param {string} method
 * @param {string} path
 * @param {Parameters<typeof send>[2]} [options]
 */
export const call = async (method, path, options = {}) => (await send(method, path, options)).json();

/**
 * @param {string} limit
 * @param {string | null} [key]
 */
export const pathOf = (limit, key) =>
  `limits/${encodeURIComponent(limit)}${key ? `/keys/${encodeURIComponent(key)}` : ""}`;
