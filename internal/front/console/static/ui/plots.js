// Rates and backlog over a period that the address names.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { compact, rate, throughput } from "../core/format.js";
import { here, navigate, parameter } from "../core/router.js";
import { chart } from "./chart.js";
import { live } from "./live.js";
import { switcher } from "./parts.js";

const periods = new Map([["5m", 300], ["1h", 3600], ["24h", 86400], ["7d", 7 * 86400], ["31d", 31 * 86400]]);
const period = () => (periods.has(parameter("period")) ? parameter("period") : "5m");

/**
 * @param {AbortSignal} signal
 * @param {string} path
 * @param {string} [topic]
 */
export function plots(signal, path, topic) {
  const load = (/** @type {AbortSignal} */ loading) => get(path, { topic, seconds: periods.get(period()) }, loading);
  return live(signal, load, (/** @type {FigureHistory} */ { points }) => [
    h("div", { class: "section-title" }, h("h2", {}, "History"),
      switcher("Period", [...periods.keys()], period(), (chosen) => navigate(here({ period: chosen })))),
    h("div", { class: "charts" },
      chart("Messages", points, [{ label: "In", figure: "msgRateIn" }, { label: "Out", figure: "msgRateOut" }], rate),
      chart("Throughput", points, [{ label: "In", figure: "msgThroughputIn" }, { label: "Out", figure: "msgThroughputOut" }], throughput),
      chart("Backlog", points, [{ label: "Messages", figure: "backlog" }], compact)),
  ], 10_000);
}
