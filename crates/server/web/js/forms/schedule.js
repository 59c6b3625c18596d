// When a sync runs.

import { h } from "../lib/dom.js";
import { isInterval } from "../lib/format.js";
import { field, input, reveal, tiles } from "../ui/form.js";

/** @import { Values } from "../ui/form.js" */

/**
 * @param {string | null} schedule
 * @param {boolean} canFollow An overwrite cannot.
 */
export function scheduleFields(schedule, canFollow) {
  let chosen = schedule === "continuous" ? schedule : "manual";
  if (schedule && chosen === "manual") chosen = isInterval(schedule) ? "interval" : "cron";
  const daily = `0 6 * * * ${Intl.DateTimeFormat().resolvedOptions().timeZone}`;
  const box = (/** @type {string} */ kind, /** @type {string} */ usual) =>
    input("schedule", { required: true, value: kind === chosen ? schedule : usual });
  const details = {
    interval: h("fieldset", {}, field("Every", box("interval", "15m"), "Such as 30s, 15m, 6h or 1d.")),
    cron: h(
      "fieldset",
      {},
      field("Cron line", box("cron", daily), "Minute, hour, day, month, weekday, and a time zone."),
    ),
  };
  const show = (/** @type {string} */ kind) => {
    for (const [name, fields] of Object.entries(details)) reveal(fields, name === kind);
  };
  show(chosen);
  /** @type {[string, string, string][]} */
  const choices = [
    ["interval", "Interval", "Every so often"],
    ["cron", "Cron", "At set times"],
    ["continuous", "Continuous", "As changes happen"],
    ["manual", "Manual", "Only when asked"],
  ];
  const offered = choices.filter(([kind]) => canFollow || kind !== "continuous");
  return [tiles("Schedule", "timing", offered, chosen, show), details.interval, details.cron];
}

/** @param {Values} values */
export function scheduleOf({ timing, schedule }) {
  return timing === "continuous" ? timing : (schedule ?? null);
}
