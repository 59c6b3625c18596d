// A query's result: its rows, and a chart where one makes sense.

import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { chart } from "../ui/chart.js";
import { card, grid, isNumeric } from "../ui/parts.js";

/** @import { SqlResult } from "../lib/types.js" */

const ROWS_SHOWN = 1000;
const MOST_POINTS = 2000;
const MOST_BARS = 100;
const MOST_SERIES = 4;

/** @param {SqlResult} result */
export function resultCards(result) {
  const { columns, rows, stats } = result;
  const title =
    rows.length > ROWS_SHOWN
      ? `The first ${count(ROWS_SHOWN)} of ${count(rows.length)} rows`
      : plural(rows.length, "row");
  const cost = `${count(stats.duration_in_milliseconds)} ms · read ${plural(stats.records_processed, "row")}`;
  const picture = chartOf(result);
  return [
    picture && h("section", { class: "card" }, picture),
    card(title, h("span", { class: "muted" }, cost), grid(columns, rows.slice(0, ROWS_SHOWN))),
  ];
}

/**
 * A chart needs a first column to go along, and only numbers after it.
 * @param {SqlResult} result
 */
function chartOf({ columns: [along, ...measures], rows }) {
  const isTime = /^(Nullable\()?Date/.test(along.type) && rows.every(([time]) => !Number.isNaN(Date.parse(time ?? "")));
  const fits = rows.length > 1 && rows.length <= (isTime ? MOST_POINTS : MOST_BARS);
  if (!fits || measures.length === 0 || !measures.every(({ type }) => isNumeric(type))) return null;
  const place = (/** @type {(string | null)[]} */ [time]) => Date.parse(time ?? "");
  const points = isTime ? rows.toSorted((a, b) => place(a) - place(b)) : rows;
  const number = (/** @type {string | null} */ cell) =>
    cell !== null && Number.isFinite(Number(cell)) ? Number(cell) : null;
  const series = measures
    .slice(0, MOST_SERIES)
    .map(({ name }, at) => ({ name, values: points.map((row) => number(row[at + 1])) }));
  return chart({
    kind: isTime ? "lines" : "bars",
    about: `${series.map(({ name }) => name).join(", ")} by ${along.name}`,
    labels: points.map(([label]) => (isTime ? label?.replace("T", " ").slice(0, 16) : label) ?? "NULL"),
    series,
    places: isTime ? points.map(place) : undefined,
  });
}
