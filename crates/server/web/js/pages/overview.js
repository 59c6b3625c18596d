// All syncs, the failing ones first.

import { get, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { live } from "../lib/live.js";
import { activityCard } from "../ui/activity.js";
import { button, linkButton } from "../ui/buttons.js";
import { input } from "../ui/form.js";
import { cure, prose } from "../ui/notices.js";
import { card, empty, heading, list, nothing, titled, when } from "../ui/parts.js";
import { isAtWork, lag, nextRun, route, stateBadge } from "../ui/sync-state.js";

/** @import { Activity, Sync } from "../lib/types.js" */

const ORDER = ["failed", "running", "queued", "idle", "paused"];
const FAILURES_SHOWN = 3;
const ROWS_AT_A_TIME = 25;

export function overviewPage() {
  let [words, shown] = ["", ROWS_AT_A_TIME];
  const oninput = (/** @type {{currentTarget: HTMLInputElement}} */ { currentTarget }) => {
    words = currentTarget.value.toLowerCase();
    region.redraw();
  };
  const showMore = () => {
    shown *= 4;
    region.redraw();
  };

  /** @param {[Sync[], Activity[]]} data */
  function show([syncs, activity]) {
    if (syncs.length === 0) return welcome();
    const sorted = syncs.toSorted((a, b) => ORDER.indexOf(a.state) - ORDER.indexOf(b.state));
    const found = sorted.filter((sync) => `${sync.name} ${route(sync)} ${sync.state}`.toLowerCase().includes(words));
    const search = input(null, { type: "search", placeholder: "Filter", "aria-label": "Filter the syncs", oninput });
    return [
      h("div", { class: "stack" }, failures(sorted, region.refresh)),
      activityCard(activity),
      card(
        [plural(syncs.length, "sync"), h("small", {}, tally(syncs))],
        search,
        found.length > 0 ? table(found.slice(0, shown)) : h("p", { class: "muted padded" }, "No sync matches."),
        found.length > shown && h("footer", {}, button(`Show more of the ${count(found.length)}`, showMore)),
      ),
    ];
  }

  const load = () => Promise.all([get("syncs"), get("activity")]);
  const region = live(load, show, ([syncs]) => syncs.length <= ROWS_AT_A_TIME && syncs.some(isAtWork));
  const add = linkButton("New sync", "#/new-sync", { kind: "primary", icon: "plus" });
  return [heading("Syncs", "Each keeps tables equal to a source.", add), region.element];
}

function welcome() {
  return empty(
    "sync",
    "Bring your first data into ClickHouse",
    "Sync a database, files or any Airbyte connector on a schedule, or have your apps post events to a pool.",
    linkButton("Create a sync", "#/new-sync", { kind: "primary" }),
    linkButton("Receive webhooks", "#/pools"),
  );
}

/** @param {Sync[]} syncs */
function tally(syncs) {
  const counts = ["failed", "running", "paused"].map((state) => {
    const found = syncs.filter((sync) => sync.state === state).length;
    return found > 0 && `${count(found)} ${state}`;
  });
  return counts.filter(Boolean).join(" · ");
}

/**
 * @param {Sync[]} syncs
 * @param {() => unknown} refresh
 */
function failures(syncs, refresh) {
  const failed = syncs.filter(({ state }) => state === "failed");
  if (failed.length === 0) return null;
  const item = (/** @type {Sync} */ sync) =>
    h(
      "li",
      { "data-key": sync.name },
      h(
        "div",
        {},
        h(
          "p",
          {},
          link(sync),
          h("small", {}, when(sync.last_run?.started_at), ` · ${plural(sync.failures, "failure")}`),
        ),
        h("p", { class: "clamped" }, prose(sync.last_run?.error?.message ?? "")),
        cure(sync.last_run?.error?.hint),
      ),
      button("Retry", () => post(path`syncs/${sync.name}/run`).then(refresh)),
    );
  const title = failed.length === 1 ? "1 sync is failing" : `${count(failed.length)} syncs are failing`;
  const others = failed.length > FAILURES_SHOWN && h("small", {}, "The others lead the list below");
  const element = card(title, others, h("ul", {}, failed.slice(0, FAILURES_SHOWN).map(item)));
  element.classList.add("failures");
  return element;
}

/** @param {Sync} sync */
function link({ name }) {
  return h("a", { href: path`#/syncs/${name}` }, name);
}

/** @param {Sync[]} syncs */
function table(syncs) {
  return list(syncs, ({ name }) => name, {
    Name: (sync) => titled(link(sync), route(sync)),
    State: stateBadge,
    "Last run": ({ last_run }) => when(last_run?.started_at),
    "Next run": nextRun,
    "#Rows": ({ last_run }) => (last_run ? count(last_run.rows) : nothing()),
    "#Lag": lag,
  });
}
