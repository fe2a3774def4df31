// Calls to the admin API, and the token that they may need. It is kept for this tab only.

import { find, setText } from "./dom.js";

const PATIENCE_MS = 10_000;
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
 * @param {string} path
 * @param {object} [body]
 */
export async function call(method, path, body) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`api/${path}`, {
    method,
    headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  if (response.status === 401 && !login.open && token === sessionStorage.getItem("token")) {
    setText(find("login-error", HTMLElement), token ? "That token is not the right one." : "");
    login.showModal();
  }
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}
