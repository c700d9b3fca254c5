import { token } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { entitle } from "../core/router.js";
import { field, input } from "../ui/form.js";
import { mono, notice } from "../ui/parts.js";

/**
 * @param {() => unknown} next
 * @param {string} [refusal] why the last token was not accepted
 */
export function signIn(next, refusal) {
  entitle("Sign in");
  const entry = input("token", { type: "password", required: true });
  // The API keeps Pulsar's wording for its clients.
  const failure = h("div", { role: "alert" }, refusal && notice("critical", refusal.replace("Failed to authentication token", "The token was refused")));
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    // As it is pasted from a header, from pulsar-admin's parameters, or from a terminal that has wrapped it.
    const pasted = entry.value.trim().replace(/^["']|["']$/g, "").replace(/^(Authorization:\s*)?Bearer\s+|^token:/i, "").replace(/\s/g, "");
    if (!/^[!-~]+$/.test(pasted)) return show(failure, notice("critical", "That is not a token: it has characters that none can hold."));
    token.set(pasted);
    next();
  };
  return h("form", { class: "card sign-in", onsubmit },
    h("img", { src: import.meta.resolve("../logo.svg"), alt: "", width: 40, height: 40 }),
    h("h1", {}, "Sign in to pulsub"),
    h("p", { class: "muted" }, "Paste a token from your identity provider, or from ", mono("pulsub token create"), "."),
    field("Token", entry, "It is kept until this tab closes."),
    failure,
    h("button", { type: "submit", class: "button primary" }, "Sign in"));
}
