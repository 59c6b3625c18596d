// The pieces that every page is made of.

import { h } from "../lib/dom.js";
import { fromNow, fullTime, sentence } from "../lib/format.js";
import { icon } from "./icons.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { IconName } from "./icons.js" */

/** @type {Record<string, string>} */
const TONES = {
  building: "busy",
  failed: "bad",
  healthy: "good",
  in_progress: "busy",
  live: "good",
  queued: "busy",
  retrying: "warning",
  running: "busy",
  succeeded: "good",
};

/**
 * @param {Child} title
 * @param {Child} about
 * @param {Child[]} actions
 */
export function heading(title, about, ...actions) {
  const words = h("div", {}, h("h1", {}, title), h("p", { class: "muted" }, about));
  return h("header", { class: "heading" }, words, h("div", { class: "actions" }, actions));
}

/**
 * @param {Child} title
 * @param {Child} aside What stands opposite the title.
 * @param {Child[]} content
 */
export function card(title, aside, ...content) {
  return h("section", { class: "card" }, h("header", {}, h("h2", {}, title), aside), content);
}

/**
 * What a page shows before it has anything.
 * @param {IconName} picture
 * @param {string} title
 * @param {string} about
 * @param {Child[]} actions
 */
export function empty(picture, title, about, ...actions) {
  const words = [h("h2", {}, title), h("p", { class: "muted" }, about)];
  return h("section", { class: "card empty" }, icon(picture), words, h("div", { class: "actions" }, actions));
}

/** @param {string} state */
export function badge(state) {
  const word = state.toLowerCase();
  return h("span", { class: `badge ${TONES[word] ?? ""}` }, sentence(word.replace("_", " ")));
}

/** @param {[label: string, value: Child][]} figures */
export function facts(figures) {
  const fact = (/** @type {[string, Child]} */ [label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value));
  return h("dl", { class: "card facts" }, figures.map(fact));
}

/** @param {string | null | undefined} time */
export function when(time) {
  return time ? h("time", { datetime: time, title: fullTime(time) }, fromNow(time)) : nothing();
}

export function nothing() {
  return h("span", { class: "muted" }, "–");
}

/**
 * A name, with a quieter line below it.
 * @param {Child} name
 * @param {Child} detail
 */
export function titled(name, detail) {
  return [h("strong", {}, name), h("small", {}, detail)];
}

/**
 * A list of things. On a phone each row becomes a block, with its headers beside its cells.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => string | number} key
 * @param {Record<string, (item: T) => Child>} columns By their headers. `#` starts that of numbers; `Actions` is hidden.
 */
export function list(items, key, columns) {
  const shapes = Object.entries(columns).map(([header, cell]) => {
    const kind = header.startsWith("#") ? "number" : header === "Actions" && "row-actions";
    return { label: header.replace("#", ""), kind, cell };
  });
  const headers = shapes.map(({ label, kind }) => h("th", { class: kind, scope: "col" }, h("span", {}, label)));
  const row = (/** @type {T} */ item) =>
    h(
      "tr",
      { "data-key": key(item) },
      shapes.map(({ label, kind, cell }) => h("td", { class: kind, "data-label": label }, cell(item))),
    );
  return h("table", { class: "list" }, h("thead", {}, h("tr", {}, headers)), h("tbody", {}, items.map(row)));
}

/**
 * Rows of data, which scroll both ways.
 * @param {{name: string, type?: string}[]} columns
 * @param {(string | null)[][]} rows
 */
export function grid(columns, rows) {
  const kinds = columns.map(({ type }) => isNumeric(type ?? "") && "number");
  const headers = columns.map(({ name, type }, at) => h("th", { class: kinds[at], scope: "col" }, titled(name, type)));
  const cell = (/** @type {string | null} */ text, /** @type {number} */ at) =>
    h("td", { class: kinds[at] }, text ?? h("span", { class: "muted" }, "NULL"));
  const body = rows.map((row) => h("tr", {}, row.map(cell)));
  const table = h("table", {}, h("thead", {}, h("tr", {}, headers)), h("tbody", {}, body));
  return h("div", { class: "grid", tabindex: 0, role: "region", "aria-label": "Rows" }, table);
}

/** @param {{name: string, type: string}[]} columns */
export function columnList(columns) {
  const items = columns.map(({ name, type }) => h("li", {}, name, h("small", { title: type }, type)));
  return h("ul", { class: "columns" }, items);
}

/** @param {string} type ClickHouse's. */
export function isNumeric(type) {
  return /^(LowCardinality\()?(Nullable\()?(U?Int\d|Float|Decimal)/.test(type);
}
