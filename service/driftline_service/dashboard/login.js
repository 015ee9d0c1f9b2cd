// Asking for the token, if the server has one.

import { call, get, token } from "./api.js";
import { alertLine, fill, h } from "./dom.js";

/** Resolves once the page may use the API. The session's cookie serves the event stream and download links. */
export async function signIn(main) {
  if (!(await get("openapi.json")).security) return;
  const openSession = () => call("POST", "v1/session");
  if (token.get() && (await openSession().catch(() => false))) return;
  await new Promise((resolve) => {
    const input = h("input", { type: "password", id: "token", required: true, pattern: "[ -~]+" });
    const fault = alertLine();
    const onsubmit = (event) => {
      event.preventDefault();
      token.set(input.value.trim());
      openSession().then(resolve, (error) =>
        fill(fault, error.status === 401 ? "That is not the token." : error.message),
      );
    };
    fill(
      main,
      h(
        "form.card.login",
        { onsubmit },
        h("h1", {}, "This server needs its token"),
        h("p.muted", {}, "It is DRIFTLINE_TOKEN, or else the file named token in the server's data folder."),
        h("label", { for: "token" }, "Token"),
        input,
        fault,
        h("button.primary", {}, "Sign in"),
      ),
    );
    input.focus();
  });
}
