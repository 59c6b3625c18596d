// A new sync, in three steps. Nothing is saved before the last one ends.

import { destinationField } from "../forms/destination.js";
import { scheduleFields, scheduleOf } from "../forms/schedule.js";
import { SOURCE_KINDS, sourceFields } from "../forms/source.js";
import { streamFields } from "../forms/streams.js";
import { call, get, Problem, path, post } from "../lib/api.js";
import { h, put } from "../lib/dom.js";
import { button } from "../ui/buttons.js";
import { formCheck } from "../ui/findings.js";
import { field, form, input, row, select, tiles } from "../ui/form.js";
import { failure } from "../ui/notices.js";
import { heading } from "../ui/parts.js";

/** @import { Source, Stream } from "../lib/types.js" */
/** @import { Values } from "../ui/form.js" */
/** @typedef {string | {name: string, url: string, config?: unknown}} ChosenSource The name of a saved one, or a new one. */

const STEPS = ["Source", "Streams", "Schedule"];
const SAVED = "Saved source";

export function newSyncPage() {
  const [steps, body] = [h("ol", { class: "steps" }), h("div", { class: "card padded", tabindex: -1 })];

  /**
   * @param {number} step
   * @param {HTMLElement} content
   */
  function show(step, content) {
    const item = (/** @type {string} */ title, /** @type {number} */ at) =>
      h("li", { class: at < step && "done", "aria-current": at === step && "step" }, title);
    put(steps, STEPS.map(item));
    put(body, content);
    body.focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  /** @param {Source[]} saved */
  function begin(saved) {
    const first = sourceStep(saved, (source, streams) => {
      const fields = streamFields(streams);
      const act = async (/** @type {Values} */ values) => {
        const back = button("Back", () => show(1, second));
        show(2, await scheduleStep(source, fields.read(values), back));
      };
      const second = form({ label: "Continue", others: button("Back", () => show(0, first)), act }, fields.element);
      show(1, second);
    });
    show(0, first);
  }

  get("sources").then(begin, (error) => put(body, failure(error)));
  return h("div", { class: "stack narrow" }, heading("New sync", "From a source to ClickHouse tables."), steps, body);
}

/**
 * @param {Source[]} saved
 * @param {(source: ChosenSource, streams: Stream[]) => void} next
 */
function sourceStep(saved, next) {
  /** @type {[string, string, string][]} */
  const kinds = SOURCE_KINDS.map(({ title, about }) => [title, title, about]);
  if (saved.length > 0) kinds.push([SAVED, SAVED, "One that you added before"]);
  const names = saved.map(({ name }) => name);
  const name = field("Name of the source", input("name", { required: true, placeholder: "shop" }));
  const details = h("div", { class: "stack" });
  let fields = sourceFields(kinds[0][0]);
  const choose = (/** @type {string} */ kind) => {
    fields = sourceFields(kind);
    put(details, kind === SAVED ? field("Source", select("source", names)) : [name, fields.element]);
  };
  choose(kinds[0][0]);

  /** @param {Values} values */
  async function act(values) {
    if (names.includes(values.name)) throw new Problem({ detail: "A source has this name already.", field: "name" });
    const given = values.kind === SAVED ? null : await fields.read();
    const source = values.source ?? (given && { name: values.name, ...given });
    if (!source) return;
    const { streams } = await post("discover", { source });
    if (streams.length === 0) throw new Problem({ detail: "This source has no streams." });
    next(source, streams);
  }
  return form({ label: "Continue", act }, tiles("Where is the data?", "kind", kinds, kinds[0][0], choose), details);
}

/**
 * @param {ChosenSource} source
 * @param {{mode: string | null}} options
 * @param {HTMLElement} back
 */
async function scheduleStep(source, options, back) {
  const sourceName = typeof source === "string" ? source : source.name;
  const ends = (/** @type {Values} */ { destination, into }) => ({ ...options, destination, into: into || null });
  const check = formCheck((values) => post("check", { source, ...ends(values) }));

  /** @param {Values} values */
  async function act(values) {
    if (typeof source !== "string") await post("sources", source);
    try {
      await post("syncs", { name: values.name, source: sourceName, schedule: scheduleOf(values), ...ends(values) });
    } catch (error) {
      if (typeof source !== "string") await call("DELETE", path`sources/${sourceName}`);
      throw error;
    }
    location.hash = path`#/syncs/${values.name}`;
  }
  return form(
    { label: "Create sync", others: [back, check.control], act },
    field("Name of the sync", input("name", { required: true, value: sourceName })),
    row(await destinationField(), field("Database", input("into", { placeholder: "The destination's" }))),
    scheduleFields("15m", options.mode !== "overwrite"),
    check.results,
  );
}
