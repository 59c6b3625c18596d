// The form of an Airbyte connector, made from the JSON Schema of its config.

import { Problem } from "../lib/api.js";
import { h, put } from "../lib/dom.js";
import { checkbox, editor, field, input, select } from "../ui/form.js";

/** @import { Child } from "../lib/dom.js" */
/**
 * @typedef {object} Schema
 * @property {string | string[]} [type]
 * @property {string} [title]
 * @property {string} [description]
 * @property {unknown} [default]
 * @property {unknown} [const]
 * @property {unknown[]} [enum]
 * @property {unknown} [examples]
 * @property {number} [order]
 * @property {number} [minimum]
 * @property {number} [maximum]
 * @property {boolean} [multiline]
 * @property {boolean} [airbyte_secret]
 * @property {boolean} [airbyte_hidden]
 * @property {string[]} [required]
 * @property {Record<string, Schema>} [properties]
 * @property {Schema[]} [oneOf]
 * @property {Schema} [items]
 */
/** @typedef {{element: Child, read: () => unknown}} Control `read` gives undefined for what was left blank. */
/** @typedef {{name: string, isRequired: boolean, isEdit: boolean}} Place On edit, a blank keeps its stored value. */

/**
 * @param {Schema} schema
 * @param {boolean} isEdit
 */
export function specificationForm(schema, isEdit) {
  return members(schema, { name: "config", isRequired: true, isEdit });
}

/**
 * @param {Schema} schema
 * @param {Place} place
 * @returns {Control}
 */
function members(schema, place) {
  const entries = Object.entries(schema.properties ?? {}).sort(([, a], [, b]) => (a.order ?? 999) - (b.order ?? 999));
  const controls = entries.map(([key, member]) => {
    const isRequired = place.isRequired && !place.isEdit && (schema.required ?? []).includes(key);
    return { key, ...control(member, member.title ?? key, { ...place, name: `${place.name}.${key}`, isRequired }) };
  });
  const read = () => {
    const given = controls.map(({ key, read }) => [key, read()]).filter(([, value]) => value !== undefined);
    return given.length > 0 || place.isRequired ? Object.fromEntries(given) : undefined;
  };
  return { element: controls.flatMap(({ element }) => element), read };
}

/**
 * @param {Schema} schema
 * @param {string} title
 * @param {Place} place
 * @returns {Control}
 */
function control(schema, title, place) {
  const type = [schema.type].flat().find((name) => name !== "null");
  const preset = place.isEdit ? undefined : schema.default;
  const label = place.isRequired || place.isEdit || preset !== undefined ? title : `${title} (optional)`;
  // Descriptions hold markup for Airbyte's own page.
  const hint = schema.description?.replace(/<\/?[a-z][^>]*>/gi, "");
  if (schema.const !== undefined) return { element: null, read: () => schema.const };
  if (schema.airbyte_hidden) return { element: null, read: () => preset };
  if (schema.oneOf?.every((variant) => variant.properties)) return variants(schema.oneOf, label, hint, place);
  if (schema.properties) {
    const { element, read } = members(schema, place);
    return { element: h("fieldset", { class: "group" }, h("legend", {}, title), element), read };
  }
  if (type === "boolean" && !place.isEdit) {
    const box = input(place.name, { type: "checkbox", checked: preset === true });
    return { element: checkbox([title, hint && h("small", {}, hint)], box), read: () => box.checked };
  }
  const choices = type === "boolean" ? [true, false] : schema.enum;
  if (choices) {
    const menu = select(place.name, [...(place.isRequired ? [] : [""]), ...choices.map(String)], String(preset ?? ""));
    return { element: field(label, menu, hint), read: () => choices.find((choice) => String(choice) === menu.value) };
  }
  return typed(schema, type, preset, label, hint, place);
}

/**
 * What is typed in: text, a number, a list of texts, or else JSON.
 * @param {Schema} schema
 * @param {string | undefined} type
 * @param {unknown} preset
 * @param {string} label
 * @param {string | undefined} hint
 * @param {Place} place
 * @returns {Control}
 */
function typed(schema, type, preset, label, hint, { name, isRequired, isEdit }) {
  const example = [schema.examples].flat()[0];
  const shared = { required: isRequired, placeholder: isEdit ? "Unchanged" : spell(example) };
  /** @type {(box: HTMLInputElement | HTMLTextAreaElement, parse: (text: string) => unknown, note?: string) => Control} */
  const made = (box, parse, note) => ({
    element: field(label, box, [hint, note].filter(Boolean).join(" ")),
    read: () => (box.value === "" ? undefined : parse(box.value)),
  });
  if (type === "integer" || type === "number") {
    const limits = { min: schema.minimum, max: schema.maximum, step: type === "integer" ? 1 : "any" };
    return made(input(name, { ...shared, ...limits, type: "number", value: spell(preset) }), Number);
  }
  if (type === "array" && (schema.items?.type ?? "string") === "string") {
    const box = editor(name, { ...shared, rows: 2 }, Array.isArray(preset) ? preset.join("\n") : "");
    const note = `One on each line${schema.items?.enum ? `, of: ${schema.items.enum.join(", ")}` : ""}.`;
    return made(box, (text) => text.split("\n").filter(Boolean), note);
  }
  if (type === "array" || type === "object") {
    return made(editor(name, shared, spell(preset)), (text) => parseJson(name, text), "Write it as JSON.");
  }
  if (schema.multiline) return made(editor(name, shared, spell(preset)), String);
  return made(
    input(name, { ...shared, type: schema.airbyte_secret ? "password" : "text", value: spell(preset) }),
    String,
  );
}

/**
 * One of several sets of settings, such as ways to log in.
 * @param {Schema[]} options
 * @param {string} label
 * @param {string | undefined} hint
 * @param {Place} place
 * @returns {Control}
 */
function variants(options, label, hint, place) {
  /** @type {[string, string][]} */
  const choices = options.map((option, at) => [String(at), option.title ?? `Option ${at + 1}`]);
  if (!place.isRequired) choices.unshift(["", place.isEdit ? "Unchanged" : "None"]);
  const [menu, fields] = [select(null, choices), h("div", { class: "stack" })];
  /** @type {Control | undefined} */
  let chosen;
  const show = () => {
    chosen = menu.value ? members(options[Number(menu.value)], { ...place, isRequired: true }) : undefined;
    put(fields, chosen?.element);
  };
  menu.onchange = show;
  show();
  return { element: h("div", { class: "group" }, field(label, menu, hint), fields), read: () => chosen?.read() };
}

/** @param {unknown} value */
function spell(value) {
  if (value === undefined || value === null) return "";
  return typeof value === "string" ? value : JSON.stringify(value);
}

/**
 * @param {string} name
 * @param {string} text
 */
function parseJson(name, text) {
  try {
    return JSON.parse(text);
  } catch {
    throw new Problem({ detail: "This is not valid JSON.", field: name });
  }
}
