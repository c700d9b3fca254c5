// A part of the page that loads, and keeps itself up to date.

import { reasonOf } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { localTime } from "../core/format.js";
import { errorState, loadingState, notice } from "./parts.js";

/** Has every live part load again, after a change. */
export const refreshAll = () => dispatchEvent(new Event("changed"));

/**
 * Shows a loading state, then the data or an error. If a later load fails, the data stays, marked with its age.
 * A hidden tab loads nothing.
 * @template Data
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<Data>} load
 * @param {(data: Data) => import("../core/dom.js").Content} render
 * @param {number} [every] milliseconds
 * @returns {{element: HTMLElement, reload: () => void, redraw: () => void}}
 */
export function live(signal, load, render, every = 3000) {
  const alarm = h("div", { role: "alert", class: "alarm" });
  const content = h("div", { class: "stack" }, loadingState());
  const element = h("div", { "aria-busy": "true" }, alarm, content);
  let loading = new AbortController();
  let timer = 0;
  let loadedAt = 0;
  /** @type {(() => void) | undefined} */
  let draw;

  async function update() {
    clearTimeout(timer);
    loading.abort();
    const mine = (loading = new AbortController()).signal;
    try {
      const data = await load(mine);
      if (mine.aborted) return;
      draw = () => patch(content, render(data));
      draw();
      patch(alarm);
      loadedAt = Date.now();
    } catch (error) {
      if (mine.aborted) return;
      if (loadedAt) patch(alarm, notice("critical", `${reasonOf(error)} This is as it was at ${localTime(loadedAt).slice(11, 19)}.`));
      else patch(content, errorState(reasonOf(error), update));
    }
    element.removeAttribute("aria-busy");
    timer = setTimeout(() => document.hidden || update(), every);
  }

  /** For another question, to which the data on show is no answer. */
  function reload() {
    loadedAt = 0;
    patch(alarm);
    element.setAttribute("aria-busy", "true");
    void update();
  }

  signal.addEventListener("abort", () => {
    clearTimeout(timer);
    loading.abort();
  });
  addEventListener("changed", update, { signal });
  document.addEventListener("visibilitychange", () => document.hidden || update(), { signal });
  void update();
  return { element, reload, redraw: () => draw?.() };
}
