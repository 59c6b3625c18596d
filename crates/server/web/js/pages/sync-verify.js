// Comparing a sync's tables with its source, and mending them.

import { path, post } from "../lib/api.js";
import { h, put } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { button } from "../ui/buttons.js";
import { dialog } from "../ui/dialog.js";
import { cure, notice } from "../ui/notices.js";
import { list } from "../ui/parts.js";

/** @import { Child } from "../lib/dom.js" */
/** @typedef {{kind: string, key: Record<string, string | null>, columns: string[]}} Difference */
/**
 * @typedef {Record<"rows" | "missing" | "extra" | "different" | "repaired" | "changing" | "unexamined", number>
 *   & {stream: string, differences: Difference[], problems: string[], notes: string[]}} StreamVerdict
 */
/** @typedef {{equal: boolean, streams: StreamVerdict[]}} Verdict */

/** @param {string} name */
export function verifyButton(name) {
  const ask = (/** @type {boolean} */ repair) => post(path`syncs/${name}/verify`, { repair });
  return button("Verify", async () => {
    const results = h("div", { class: "stack" });
    const repair = button("Repair", async () => put(results, describe(await ask(true), null)), { kind: "primary" });
    put(results, describe(await ask(false), repair));
    dialog(`${name} and its source`, () => results);
  });
}

/**
 * @param {Verdict} verdict
 * @param {Child} repair
 */
function describe({ equal, streams }, repair) {
  const total = (/** @type {(stream: StreamVerdict) => number} */ of) => streams.reduce((sum, it) => sum + of(it), 0);
  const wrong = total((it) => it.missing + it.extra + it.different + it.unexamined);
  const [rows, repaired, changing] = [total((it) => it.rows), total((it) => it.repaired), total((it) => it.changing)];
  const leftOut = changing > 0 ? `, and ${count(changing)} left out while they change` : "";
  const compared = `${plural(rows, "row")} compared${leftOut}.`;
  const good = repaired > 0 ? `${plural(repaired, "row")} repaired.` : "The tables equal the source.";
  const bad = wrong > repaired ? `${plural(wrong - repaired, "row")} wrong.` : "The tables differ from the source.";
  const differences = streams.flatMap(({ stream, differences }) => differences.map((it) => ({ stream, ...it })));
  const key = (/** @type {Difference} */ it) => Object.entries(it.key).map(([name, value]) => `${name} = ${value}`);
  const table = list(differences, (it) => differences.indexOf(it), {
    Stream: ({ stream }) => stream,
    Row: (it) => h("code", {}, key(it).join(", ")),
    Was: ({ kind, columns }) => (columns.length > 0 ? `${kind} in ${columns.join(", ")}` : kind),
  });
  return [
    notice(equal ? "good" : "bad", equal ? good : bad, cure(compared)),
    streams.map(({ problems }) => problems.map((problem) => notice("bad", problem))),
    streams.map(({ stream, notes }) => notes.map((note) => notice("warning", `\`${stream}\`: ${note}`))),
    differences.length > 0 && h("div", { class: "bounded" }, table),
    wrong > repaired && repair,
  ];
}
