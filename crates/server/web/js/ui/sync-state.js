// How a sync stands, in the same words on every page.

import { h } from "../lib/dom.js";
import { duration, scheduleWords } from "../lib/format.js";
import { badge, nothing, when } from "./parts.js";

/** @import { Sync } from "../lib/types.js" */

/** @param {Sync} sync */
export function stateBadge({ state, last_run }) {
  if (state !== "idle") return badge(state);
  if (!last_run) return badge("new");
  return badge(last_run.status === "succeeded" ? "healthy" : last_run.status);
}

/** @param {Sync} sync */
export function isAtWork({ state }) {
  return state === "running" || state === "queued";
}

/** @param {Sync} sync */
export function lag({ lag_seconds }) {
  return lag_seconds === null ? nothing() : duration(lag_seconds);
}

/** @param {Sync} sync */
export function nextRun(sync) {
  if (sync.paused) return h("span", { class: "muted" }, "Paused");
  if (sync.next_run_at && !isAtWork(sync)) {
    return Date.parse(sync.next_run_at) - Date.now() < 5000 ? "any moment" : when(sync.next_run_at);
  }
  return h("span", { class: "muted" }, scheduleWords(sync.schedule));
}

/** @param {Sync} sync */
export function route({ source, destination, into }) {
  return `${source} → ${destination}${into ? ` / ${into}` : ""}`;
}
