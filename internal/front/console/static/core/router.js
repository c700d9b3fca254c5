// The address is the state: a view reads its parameters from it, and changes them by navigating.

import { withQuery } from "./api.js";

/**
 * A view lives until its signal ends. If it has follow, that is tried first when the address changes within its section,
 * and says whether the view has dealt with the change.
 * @typedef {{element: Element, follow?: () => boolean}} Mounted
 * @typedef {(signal: AbortSignal) => Mounted} View
 */

/** @param {string} name */
export const parameter = (name) => new URLSearchParams(location.search).get(name) ?? "";

/**
 * The present address with some parameters changed.
 * @param {import("./api.js").Query} changes
 */
export const here = (changes) => withQuery(location.pathname, { ...Object.fromEntries(new URLSearchParams(location.search)), ...changes });

/**
 * @param {string} url
 * @param {{replace?: boolean}} options
 */
export function navigate(url, { replace = url === location.pathname + location.search } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", url);
  dispatchEvent(new Event("navigated"));
}

/**
 * Has links within the console, and the browser's Back and Forward, call back in place of loading a page.
 * @param {() => void} onChange
 */
export function route(onChange) {
  addEventListener("navigated", onChange);
  addEventListener("popstate", onChange);
  addEventListener("click", (event) => {
    const href = event.target instanceof Element && event.target.closest("a")?.getAttribute("href");
    if (!href || event.defaultPrevented || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    if (/^\/($|\?|console\/)/.test(href)) {
      event.preventDefault();
      navigate(href);
    }
  });
}

/** @param {string} title */
export function entitle(title) {
  document.title = `${title} · pulsub`;
}
