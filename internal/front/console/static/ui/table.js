// Tables, with their order and page in the address.

import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { here, navigate, parameter } from "../core/router.js";
import { button, buttons, muted } from "./parts.js";

/**
 * A minor column is left out at a phone's width. sort is the column's name for the API.
 * @template Row
 * @typedef {{label: string, cell: (row: Row) => import("../core/dom.js").Content, kind?: string, minor?: boolean, sort?: string}} Column
 */

export const pageSize = 50;

/** @param {Column<never>} column */
const classOf = (column) => `${column.kind ?? ""} ${column.minor ? "minor" : ""}`;

/** @param {Column<never>} column */
function header(column) {
  const { label, sort } = column;
  if (!sort) return h("th", { scope: "col", class: classOf(column) }, column.kind === "actions" ? h("span", { class: "unseen" }, label) : label);
  const isSorted = (parameter("sort") || "name") === sort;
  const isDescending = parameter("order") === "desc";
  const descendsNext = isSorted ? !isDescending : sort !== "name";
  return h("th", { scope: "col", class: classOf(column), "aria-sort": isSorted && (isDescending ? "descending" : "ascending") },
    h("a", { href: here({ sort, order: descendsNext && "desc", page: null }) }, label));
}

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => string} key
 * @param {(row: Row) => unknown} [open] what a click on a row does, beside the link or button that it must hold
 */
export function table(columns, rows, key, open) {
  const onclick = (/** @type {Row} */ row) => open && ((/** @type {Event} */ event) => {
    const isOnControl = event.target instanceof Element && event.target.closest("a, button");
    if (!isOnControl && getSelection()?.isCollapsed) open(row);
  });
  return h("div", { class: "table" }, h("table", {},
    h("thead", {}, h("tr", {}, columns.map(header))),
    h("tbody", {}, rows.map((row) => h("tr", { "data-key": key(row), class: open && "opens", onclick: onclick(row) },
      columns.map((column) => h("td", { class: classOf(column) }, column.cell(row))))))));
}

/**
 * How many rows come before the page that the address names.
 * @param {string} [name]
 */
export const offset = (name = "page") => (Math.min(Math.max(Math.trunc(Number(parameter(name))) || 1, 1), 1e6) - 1) * pageSize;

/**
 * @param {number} total
 * @param {number} first
 * @param {string} [name]
 */
export function pager(total, first, name = "page") {
  const page = first / pageSize + 1;
  const turn = (/** @type {number} */ to) => () => navigate(here({ [name]: to > 1 && to }));
  return h("footer", {},
    muted(`${count(first + 1)}–${count(Math.min(first + pageSize, total))} of ${count(total)}`),
    total > pageSize && buttons(
      button("Previous", turn(page - 1), { kind: "small", disabled: page === 1, id: `${name}-previous` }),
      button("Next", turn(page + 1), { kind: "small", disabled: first + pageSize >= total, id: `${name}-next` })));
}

/** @param {number} total */
export const lastOffset = (total) => Math.max(0, Math.ceil(total / pageSize) - 1) * pageSize;

/**
 * A table of rows that are all at hand.
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => string} key
 * @param {string} [name] of the page's parameter
 */
export function pagedTable(columns, rows, key, name) {
  const first = Math.min(offset(name), lastOffset(rows.length));
  return h("div", {}, table(columns, rows.slice(first, first + pageSize), key), rows.length > pageSize && pager(rows.length, first, name));
}
