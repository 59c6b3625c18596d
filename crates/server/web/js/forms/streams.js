// Which of a source's streams to sync, and how their rows land.

import { Problem } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { compact, plural } from "../lib/format.js";
import { checkbox, field, input, row, tiles } from "../ui/form.js";
import { columnList } from "../ui/parts.js";

/** @import { Stream } from "../lib/types.js" */
/** @import { Values } from "../ui/form.js" */

/** @type {[string, string, string][]} */
const MODES = [
  ["", "Automatic", "What suits the source and the schedule"],
  ["overwrite", "Overwrite", "Each run replaces the table, all at once"],
  ["append", "Append", "Each run adds what is new"],
  ["dedup", "Latest by key", "One row for each key, kept up to date"],
  ["history", "History", "A row for every change"],
];

/** @param {Stream[]} streams */
export function streamFields(streams) {
  const rows = streams.map(streamRow);
  const all = input(null, { type: "checkbox", checked: streams.every(({ system }) => !system) });
  all.onchange = () => {
    for (const { box } of rows) box.checked = all.checked;
  };
  const element = [
    h(
      "div",
      { class: "streams" },
      h("header", {}, checkbox(plural(streams.length, "stream"), all)),
      h(
        "div",
        {},
        rows.map(({ element }) => element),
      ),
    ),
    tiles("Mode", "mode", MODES, ""),
  ];

  /** @param {Values} values */
  function read({ mode }) {
    const chosen = rows.filter(({ box }) => box.checked);
    if (chosen.length === 0) throw new Problem({ detail: "Choose at least one stream." });
    const keyless = ["dedup", "history"].includes(mode) && chosen.find(({ key }) => !key.value.trim());
    if (keyless) {
      keyless.details.open = true;
      throw new Problem({ detail: "This mode needs a key: the columns that identify a row.", field: keyless.key.name });
    }
    // Naming none also takes the streams that appear later.
    const isUsual = rows.every(({ box, stream }) => box.checked !== stream.system);
    const changed = (/** @type {"key" | "cursor"} */ option) =>
      chosen
        .filter((one) => one[option].value.trim() && one[option].value !== one[option].defaultValue)
        .map((one) => `${one.stream.stream}:${one[option].value.trim().replace(/\s*,\s*/g, ",")}`);
    return {
      mode: mode || null,
      streams: isUsual ? null : chosen.map(({ stream }) => stream.stream),
      key: changed("key"),
      cursor: changed("cursor"),
    };
  }
  return { element, read };
}

/**
 * @param {Stream} stream
 * @param {number} place
 */
function streamRow(stream, place) {
  const box = input(null, { type: "checkbox", checked: !stream.system, "aria-label": stream.stream });
  const key = input(`key[${place}]`, { value: stream.key.join(", "), placeholder: "None" });
  const cursor = input(null, { value: stream.cursor, placeholder: "None" });
  const about = [
    stream.estimated_rows !== null && `about ${compact(stream.estimated_rows)} rows`,
    plural(stream.columns.length, "column"),
    stream.key.length > 0 && `key ${stream.key.join(", ")}`,
  ];
  const details = h(
    "details",
    { open: place === 0 },
    h("summary", {}, h("strong", {}, stream.stream), h("small", {}, about.filter(Boolean).join(" · "))),
    h("div", { class: "stack" }, columnList(stream.columns), row(field("Key", key), field("Cursor", cursor))),
  );
  return { stream, box, key, cursor, details, element: h("div", { class: "stream" }, box, details) };
}
