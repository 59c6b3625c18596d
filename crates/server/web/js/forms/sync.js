// Changing a sync's schedule, and rebuilding its tables.

import { call, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dialog } from "../ui/dialog.js";
import { checkbox, field, form, input } from "../ui/form.js";
import { scheduleFields, scheduleOf } from "./schedule.js";

/** @import { Sync } from "../lib/types.js" */

/**
 * @param {Sync} sync
 * @param {() => unknown} done
 */
export function editSchedule(sync, done) {
  dialog(`Schedule of ${sync.name}`, (close) =>
    form(
      {
        label: "Save",
        async act(values) {
          await call("PATCH", path`syncs/${sync.name}`, { schedule: scheduleOf(values) });
          close();
          await done();
        },
      },
      scheduleFields(sync.schedule, sync.mode !== "overwrite"),
    ),
  );
}

/**
 * @param {Sync} sync
 * @param {() => unknown} done
 */
export function confirmResync(sync, done) {
  dialog(`Resync ${sync.name}?`, (close) =>
    form(
      {
        label: "Start the resync",
        async act({ streams, replace }) {
          await post(path`syncs/${sync.name}/resync`, { streams: streams ? [streams] : [], replace: Boolean(replace) });
          close();
          await done();
        },
      },
      h(
        "p",
        {},
        "The tables are built anew from the source. Queries see the old rows until the new ones are complete.",
      ),
      field("Stream", input("streams", { placeholder: "All" }), "A name, or a pattern with *."),
      checkbox(
        ["Also append tables", h("small", {}, "They lose the rows that the source no longer has.")],
        input("replace", { type: "checkbox" }),
      ),
    ),
  );
}
