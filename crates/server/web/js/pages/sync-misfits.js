// The values and records of a sync that did not fit.

import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { button } from "../ui/buttons.js";
import { dialog } from "../ui/dialog.js";
import { grid } from "../ui/parts.js";

/** @typedef {{table: string, rows: Record<string, unknown>[]}} Sample */

const KINDS = [
  ["rescued", "Rescued values", "A value that does not fit its column is kept beside it, in the same row."],
  ["rejected", "Rejected records", "A record that cannot be a row is kept whole, with the reason."],
];
const FIRST_COLUMNS = ["__rescued", "_airbyte_meta"];

/** @param {string} sync */
export function misfitButtons(sync) {
  return KINDS.map(([route, title, about]) =>
    button(
      title,
      async () => {
        /** @type {Sample[]} */
        const samples = await get(path`syncs/${sync}/${route}`);
        const content = samples.length > 0 ? samples.map(sample) : h("p", {}, "This sync has none.");
        dialog(title, () => [h("p", { class: "muted" }, about), content]);
      },
      { kind: "quiet" },
    ),
  );
}

/** @param {Sample} sample */
function sample({ table, rows }) {
  const rank = (/** @type {string} */ name) => (FIRST_COLUMNS.includes(name) ? 0 : 1);
  const names = Object.keys(rows[0]).sort((a, b) => rank(a) - rank(b));
  const text = (/** @type {unknown} */ cell) =>
    cell === null || typeof cell === "string" ? cell : JSON.stringify(cell);
  const cells = rows.map((row) => names.map((name) => text(row[name])));
  const columns = names.map((name) => ({ name }));
  return h("section", { class: "card" }, h("header", {}, h("h2", {}, table)), grid(columns, cells));
}
