// Bars or lines. The plot stretches to its box, and the labels are ordinary text around it.

import { h, svg } from "../lib/dom.js";
import { compact, count } from "../lib/format.js";

/** @typedef {{name: string, values: (number | null)[]}} Series */

const WIDTH = 1000;
const HEIGHT = 100;
const MOST_LABELS = 6;
const WIDEST_BAR = 60;

/**
 * @param {{kind: "bars" | "lines", about: string, labels: string[], series: Series[], places?: number[]}} data
 *   `places` are the points' distances along the axis; without them they are evenly spaced.
 */
export function chart({ kind, about, labels, series, places }) {
  const numbers = series.flatMap(({ values }) => values.map((value) => value ?? 0));
  const ticks = ticksFor(Math.min(0, ...numbers), Math.max(0, ...numbers));
  const [top, bottom] = [ticks[0], ticks[ticks.length - 1]];
  const y = (/** @type {number} */ value) => ((top - value) / (top - bottom)) * HEIGHT;
  const slot = WIDTH / labels.length;
  const [first, last] = [places?.[0] ?? 0, places?.at(-1) ?? 0];
  const x = (/** @type {number} */ at) =>
    slot / 2 + (places && first !== last ? ((places[at] - first) / (last - first)) * (WIDTH - slot) : at * slot);

  const bars = (/** @type {Series} */ { values }, /** @type {number} */ order) => {
    const width = Math.min(WIDEST_BAR, (slot * 0.72) / series.length);
    const left = (/** @type {number} */ at) => x(at) + (order - series.length / 2) * width;
    const outline = values.map((value, at) => (value ? `M${left(at)} ${y(0)}V${y(value)}h${width}V${y(0)}z` : ""));
    return svg("path", { class: `bars series-${order}`, d: outline.join("") });
  };
  const line = (/** @type {Series} */ { values }, /** @type {number} */ order) => {
    const step = (/** @type {number} */ at) => (typeof values[at - 1] === "number" ? "L" : "M");
    const course = values.map((value, at) => (value === null ? "" : `${step(at)}${x(at)} ${y(value)}h0`));
    return svg("path", { class: `line series-${order}`, d: course.join("") });
  };
  const hover = (/** @type {string} */ label, /** @type {number} */ at) => {
    const lines = series.map(({ name, values }) => `${name}: ${values[at] === null ? "NULL" : count(values[at])}`);
    const box = { class: "hover", x: x(at) - slot / 2, width: slot, height: HEIGHT };
    return svg("rect", box, svg("title", {}, [label, ...lines].join("\n")));
  };

  const plot = svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": about },
    svg("path", { class: "rules", d: ticks.map((tick) => `M0 ${y(tick)}H${WIDTH}`).join("") }),
    series.map(kind === "bars" ? bars : line),
    labels.map(hover),
  );
  const legend = series.map(({ name }, order) => h("span", { class: `series-${order}` }, name));
  return h(
    "figure",
    { class: "chart" },
    h(
      "div",
      { class: "scale", "aria-hidden": "true" },
      ticks.map((tick) => h("span", {}, compact(tick))),
    ),
    plot,
    axis(labels, x),
    series.length > 1 && h("figcaption", {}, legend),
  );
}

/**
 * Some of the labels, each under its point.
 * @param {string[]} labels
 * @param {(at: number) => number} x
 */
function axis(labels, x) {
  const room = WIDTH / Math.min(MOST_LABELS, labels.length);
  let free = labels.length > MOST_LABELS ? room / 3 : 0;
  const shown = labels.flatMap((label, at) => {
    if (x(at) < free || (labels.length > MOST_LABELS && x(at) > WIDTH - room / 3)) return [];
    free = x(at) + room - 1;
    return svg("text", { x: `${x(at) / 10}%`, y: 16 }, label.length > 18 ? `${label.slice(0, 17)}…` : label);
  });
  return svg("svg", { class: "axis", "aria-hidden": "true" }, shown);
}

/**
 * Round values from the top down, which cover the range.
 * @param {number} low
 * @param {number} high
 */
function ticksFor(low, high) {
  if (low === high) return [1, 0];
  const least = (high - low) / 4;
  const magnitude = 10 ** Math.floor(Math.log10(least));
  const step = ([1, 2, 5].find((factor) => factor * magnitude >= least) ?? 10) * magnitude;
  const [top, bottom] = [Math.ceil(high / step), Math.floor(low / step)];
  return Array.from({ length: top - bottom + 1 }, (_, place) => (top - place) * step);
}
