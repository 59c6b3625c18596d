// The chart of the rows that syncs stored.

import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { chart } from "./chart.js";
import { card } from "./parts.js";

/** @import { Activity } from "../lib/types.js" */

const hour = new Intl.DateTimeFormat(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

/** @param {Activity[]} hours */
export function activityCard(hours) {
  const total = plural(
    hours.reduce((sum, { rows }) => sum + rows, 0),
    "row",
  );
  const about = `${total} in the last ${hours.length} hours`;
  const labels = hours.map(({ at }) => hour.format(new Date(at)));
  const series = [{ name: "Rows", values: hours.map(({ rows }) => rows) }];
  return card("Rows per hour", h("span", { class: "muted" }, about), chart({ kind: "bars", about, labels, series }));
}
