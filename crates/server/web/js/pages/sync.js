// One sync: how it stands, and what can be done with it.

import { deleteButton } from "../forms/remove.js";
import { confirmResync, editSchedule } from "../forms/sync.js";
import { get, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, plural, scheduleWords } from "../lib/format.js";
import { live } from "../lib/live.js";
import { activityCard } from "../ui/activity.js";
import { button } from "../ui/buttons.js";
import { checkButton } from "../ui/findings.js";
import { cure, notice, prose } from "../ui/notices.js";
import { card, facts, heading, list, when } from "../ui/parts.js";
import { isAtWork, lag, nextRun, route, stateBadge } from "../ui/sync-state.js";
import { queryButton } from "./console.js";
import { logOf, runsCard } from "./sync-runs.js";
import { verifyButton } from "./sync-verify.js";

/** @import { Activity, Run, Sync } from "../lib/types.js" */

const RUNS_AT_A_TIME = 10;
const MOST_RUNS = 1000;

/** @param {string} name */
export function syncPage(name) {
  let limit = RUNS_AT_A_TIME;
  const showMore = () => {
    limit = Math.min(limit * 5, MOST_RUNS);
    return region.refresh();
  };
  /** @returns {Promise<[Sync, Run[], Run[], Activity[]]>} */
  const load = () =>
    Promise.all([
      get(path`syncs/${name}`),
      get(path`syncs/${name}/runs?limit=1`),
      get(path`syncs/${name}/runs?limit=${limit}&log=false`),
      get(path`activity?sync=${name}`),
    ]);

  /** @param {[Sync, Run[], Run[], Activity[]]} data */
  function show([sync, [latest], runs, activity]) {
    const streams = runs.find((run) => run.streams.length > 0)?.streams ?? [];
    return [
      heading([name, stateBadge(sync)], route(sync), actions(sync, region.refresh)),
      h("div", { class: "stack" }, latest && standing(latest)),
      facts([
        ["Lag", lag(sync)],
        ["Last run", when(latest?.started_at)],
        ["Next run", nextRun(sync)],
        ["Schedule", button(scheduleWords(sync.schedule), () => editSchedule(sync, region.refresh), { kind: "quiet" })],
      ]),
      h("div", { class: "stack" }, streams.length > 0 && tables(sync, streams)),
      runsCard(name, runs, runs.length === limit && limit < MOST_RUNS && showMore),
      h("div", { class: "stack" }, activity.some(({ rows }) => rows > 0) && activityCard(activity)),
    ];
  }

  const region = live(load, show, ([sync]) => isAtWork(sync));
  return [h("a", { class: "back", href: "#/" }, "← Syncs"), region.element];
}

/**
 * @param {Sync} sync
 * @param {() => unknown} refresh
 */
function actions(sync, refresh) {
  const { name } = sync;
  const order = (/** @type {string} */ verb) => () => post(path`syncs/${name}/${verb}`).then(refresh);
  const effect = "It stops, and frees what it holds at the source. Its tables stay.";
  return [
    isAtWork(sync)
      ? button("Cancel run", order("cancel"))
      : button("Run now", order("run"), { kind: "primary", icon: "play" }),
    sync.paused ? button("Resume", order("resume")) : button("Pause", order("pause")),
    button("Resync", () => confirmResync(sync, refresh)),
    checkButton(name, () => post(path`syncs/${name}/check`)),
    verifyButton(name),
    deleteButton({ kind: "syncs", name, effect, data: "its tables", done: () => location.assign("#/") }),
  ];
}

/**
 * What the latest run is doing, or left to look at.
 * @param {Run} run
 */
function standing(run) {
  const misfits = [
    run.rescued > 0 && `${plural(run.rescued, "value")} rescued`,
    run.rejected > 0 && `${plural(run.rejected, "record")} rejected`,
  ];
  const summary = misfits.filter(Boolean).join(", ");
  return [
    run.status === "running" && progress(run),
    run.error && notice("bad", run.error.message, cure(run.error.hint)),
    run.attention.map((message) => notice("warning", message)),
    summary && notice("warning", `${summary} in the last run.`, cure("Nothing was lost: the originals are kept.")),
  ];
}

/** @param {Run} run */
function progress({ progress, rows, seconds, log }) {
  let share;
  if (progress?.bytes_total) share = progress.bytes_read / progress.bytes_total;
  else if (progress?.expected_rows) share = rows / progress.expected_rows;
  const figures = `${plural(rows, "row")} in ${duration(seconds)} · ${count(Math.round(rows / Math.max(seconds, 1)))} a second`;
  return card(
    prose(progress?.activity ?? "Syncing"),
    h("span", { class: "muted" }, figures),
    h("progress", { value: share, "aria-label": "Progress of the run" }),
    logOf(log.filter(({ level }) => level !== "debug").slice(-5)),
  );
}

/**
 * @param {Sync} sync
 * @param {Run["streams"]} streams
 */
function tables(sync, streams) {
  const rows = list(streams, ({ stream }) => stream, {
    Stream: ({ stream }) => h("strong", {}, stream),
    Table: ({ table }) => h("code", {}, table),
    Mode: ({ mode }) => mode,
    "#Latest rows": ({ rows }) => count(rows),
    Actions: ({ read_from }) => read_from && queryButton(sync.destination, read_from),
  });
  return card("Tables", null, h("div", { class: "bounded" }, rows));
}
