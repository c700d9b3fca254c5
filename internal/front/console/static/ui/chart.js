// A plot over time. A time at which nothing was recorded is a gap, never a zero.

import { h, svg } from "../core/dom.js";
import { localTime } from "../core/format.js";

/** @typedef {{label: string, figure: Exclude<keyof HistoryPoint, "time">}} Series */

const width = 1000;
const height = 100;
const keySteps = new Map([["ArrowLeft", -1], ["ArrowRight", 1], ["PageUp", -30], ["PageDown", 30], ["Home", -Infinity], ["End", Infinity]]);

/**
 * The time that is being read in each plot, by its title, so that a refresh keeps it.
 * @type {Map<string, number>}
 */
const beingRead = new Map();

/**
 * The least round number at or above a value, whose half is round too.
 * @param {number} value
 */
function ceiling(value) {
  if (value <= 0) return 2;
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

/**
 * @param {(number | null)[]} values
 * @param {number} top
 * @param {(index: number) => number} x
 */
function paths(values, top, x) {
  let line = "";
  let area = "";
  values.forEach((value, i) => {
    if (value == null) return;
    const point = `${x(i).toFixed(1)},${(height * (1 - value / top)).toFixed(1)}`;
    const begins = values[i - 1] == null;
    // With h0 a lone point shows as a dot.
    line += begins ? `M${point}h0` : `L${point}`;
    area += `${begins ? `M${x(i).toFixed(1)},${height}` : ""}L${point}${values[i + 1] == null ? `V${height}Z` : ""}`;
  });
  return [svg("path", { class: "area", d: area }), svg("path", { class: "line", d: line })];
}

/**
 * The legend reads out the latest point, or the one under the pointer or chosen with the arrow keys.
 * @param {string} title
 * @param {HistoryPoint[]} points
 * @param {Series[]} series
 * @param {(value: number) => string} format
 */
export function chart(title, points, series, format) {
  const values = series.map(({ figure }) => points.map((point) => (point[figure] == null ? null : Number(point[figure]))));
  const latest = values[0].findLastIndex((value) => value != null);
  const top = ceiling(Math.max(...values.flat().map(Number)));
  const x = (/** @type {number} */ i) => (width * i) / Math.max(points.length - 1, 1);
  const spansDays = points.length > 0 && points[points.length - 1].time - points[0].time > 36 * 3600_000;
  const tick = (/** @type {number} */ i) => points[i] && localTime(points[i].time).slice(spansDays ? 5 : 11, spansDays ? 10 : 16);
  const reading = (/** @type {number} */ line, /** @type {number} */ i) => {
    const value = values[line][i];
    return value == null ? "unknown" : format(value);
  };

  const cursorAt = (/** @type {number} */ i) => `M${x(i)},0V${height}`;
  const timeAt = (/** @type {number} */ i) => localTime(points[i].time).slice(spansDays ? 5 : 11, spansDays ? 16 : 19);
  if (!document.querySelector(".chart .canvas:is(:focus, :hover)")) beingRead.clear();
  const kept = points.findIndex((point) => point.time === beingRead.get(title));
  const shown = kept < 0 ? latest : kept;

  /**
   * @param {Event} event
   * @param {number | null} wanted
   */
  function read(event, wanted) {
    const figure = /** @type {Element} */ (event.currentTarget).closest("figure");
    const cursor = figure?.querySelector(".cursor");
    const time = figure?.querySelector(".at");
    if (!figure || !cursor || !time || latest < 0) return;
    const i = Math.min(Math.max(wanted ?? latest, 0), points.length - 1);
    figure.dataset.index = String(i);
    figure.querySelectorAll(".legend b").forEach((value, line) => (value.textContent = reading(line, i)));
    cursor.setAttribute("d", wanted == null ? "" : cursorAt(i));
    time.textContent = wanted == null ? "" : timeAt(i);
    if (wanted == null) beingRead.delete(title);
    else beingRead.set(title, points[i].time);
  }

  return h("figure", { class: "card chart", "data-index": shown },
    h("figcaption", {}, h("h2", {}, title), h("span", { class: "at muted" }, kept >= 0 && timeAt(kept))),
    h("div", { class: "legend" }, series.map(({ label }, line) => h("span", { class: `series-${line}` }, label, h("b", {}, reading(line, shown))))),
    h("div", { class: "plot" },
      h("div", { class: "y", "aria-hidden": "true" }, latest >= 0 && [top, top / 2, 0].map((value) => h("span", {}, format(value)))),
      h("div", {
        class: "canvas", tabindex: 0, role: "img", "aria-label": `${title} over time. The arrow keys read earlier values.`,
        onpointermove: (event) => {
          const box = event.currentTarget.getBoundingClientRect();
          read(event, Math.round(((event.clientX - box.left) / box.width) * (points.length - 1)));
        },
        onkeydown: (event) => {
          const step = keySteps.get(event.key);
          if (!step) return;
          event.preventDefault();
          read(event, Number(event.currentTarget.closest("figure").dataset.index) + step);
        },
        onpointerleave: (event) => read(event, null),
        onblur: (event) => read(event, null),
      },
      svg("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" },
        svg("path", { class: "grid", d: `M0,0H${width}M0,${height / 2}H${width}M0,${height}H${width}` }),
        values.map((line, i) => svg("g", { class: `series-${i}` }, paths(line, top, x))),
        svg("path", { class: "cursor", d: kept >= 0 && cursorAt(kept) })),
      latest < 0 && h("span", { class: "muted" }, "Nothing recorded yet")),
      h("div", { class: "x", "aria-hidden": "true" }, [0, points.length >> 1, points.length - 1].map((i) => h("span", {}, tick(i))))));
}
