// A sync's runs, and their logs.

import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clockTime, count, duration, fullTime, plural, sentence } from "../lib/format.js";
import { live } from "../lib/live.js";
import { button } from "../ui/buttons.js";
import { dialog } from "../ui/dialog.js";
import { checkbox, input } from "../ui/form.js";
import { cure, notice } from "../ui/notices.js";
import { badge, card, list, when } from "../ui/parts.js";
import { misfitButtons } from "./sync-misfits.js";

/** @import { LogLine, Run } from "../lib/types.js" */

/**
 * @param {string} sync
 * @param {Run[]} runs
 * @param {false | (() => unknown)} showMore
 */
export function runsCard(sync, runs, showMore) {
  if (runs.length === 0) return card("Runs", null, h("p", { class: "muted padded" }, "It has not run yet."));
  const rows = list(runs, ({ id }) => id, {
    Started: (run) => h("strong", {}, when(run.started_at)),
    Status: ({ status }) => badge(status),
    Trigger: ({ trigger }) => sentence(trigger),
    "#Rows": ({ rows }) => count(rows),
    "#Took": ({ seconds }) => duration(seconds),
    Actions: ({ id }) => button("Log", () => showRun(sync, id)),
  });
  const misfits = h("div", { class: "actions" }, misfitButtons(sync));
  return card("Runs", misfits, rows, showMore && h("footer", {}, button("Show earlier runs", showMore)));
}

/** @param {LogLine[]} lines */
export function logOf(lines) {
  const line = (/** @type {LogLine} */ { at, level, message }) =>
    h("li", { class: level }, h("time", { datetime: at }, clockTime(at)), h("span", {}, message));
  return h("ol", { class: "log", tabindex: 0, "aria-label": "Log" }, lines.map(line));
}

/**
 * @param {string} sync
 * @param {number} id
 */
function showRun(sync, id) {
  /** @type {HTMLInputElement} */
  const details = input(null, { type: "checkbox", onchange: () => region.redraw() });
  const show = (/** @type {Run} */ run) => [
    h(
      "p",
      { class: "actions" },
      badge(run.status),
      `${fullTime(run.started_at)} · ${plural(run.rows, "row")} in ${duration(run.seconds)}`,
    ),
    logOf(run.log.filter(({ level }) => details.checked || level !== "debug")),
    run.error && notice("bad", run.error.message, cure(run.error.hint)),
  ];
  const load = () => get(path`syncs/${sync}/runs/${id}`);
  const region = live(load, show, (run) => run.status === "running");
  dialog(`Run ${id}`, () => [region.element, checkbox("Show details, such as SQL", details)]);
}
