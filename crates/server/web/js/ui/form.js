// Forms. A control's name is its field's in the API, so a refusal shows beside the field that it blames.

import { Problem } from "../lib/api.js";
import { h, put } from "../lib/dom.js";
import { whileBusy } from "./buttons.js";
import { cure, failure, prose } from "./notices.js";

/** @import { Attributes, Child } from "../lib/dom.js" */
/** @typedef {Record<string, string>} Values */

let lastId = 0;

/**
 * @param {{label: string, kind?: "primary" | "danger", others?: Child, act: (values: Values) => unknown}} submit
 * @param {Child[]} content
 */
export function form({ label, kind = "primary", others, act }, ...content) {
  const trouble = h("div", { class: "trouble" });
  const submit = h("button", { class: `button ${kind}` }, label);
  const element = h("form", { class: "stack" }, content, trouble, h("footer", { class: "actions" }, others, submit));
  element.onsubmit = (event) => {
    event.preventDefault();
    whileBusy(submit, () => attempt(element, act));
  };
  return element;
}

/**
 * Acts on a form's values, and shows in the form why that failed.
 * @param {HTMLFormElement} element
 * @param {(values: Values) => unknown} act
 */
export async function attempt(element, act) {
  for (const old of element.querySelectorAll(".trouble")) put(old);
  for (const control of element.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
  if (!element.reportValidity()) return;
  try {
    await act(Object.fromEntries([...new FormData(element)].map(([name, value]) => [name, String(value)])));
  } catch (error) {
    blame(element, error);
  }
}

/**
 * @param {HTMLFormElement} element
 * @param {unknown} error
 */
function blame(element, error) {
  const name = (error instanceof Problem && error.field?.replace(/^(source|destination)\./, "")) || "";
  const control = element.querySelector(`[name="${CSS.escape(name)}"]:enabled`);
  const place = control instanceof HTMLElement && control.closest(".field")?.querySelector(".trouble");
  if (error instanceof Problem && control instanceof HTMLElement && place && control.checkVisibility()) {
    put(place, h("p", { role: "alert" }, prose(error.message.replace(/^`[^`]+`: /, ""))), cure(error.hint));
    control.ariaInvalid = "true";
    control.focus();
  } else {
    put(element.querySelector(":scope > .trouble") ?? element, failure(error));
  }
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  control.id = `field-${++lastId}`;
  control.setAttribute("aria-describedby", `${control.id}-hint`);
  const notes = h("div", { id: `${control.id}-hint` }, h("div", { class: "trouble" }), hint && h("small", {}, hint));
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control, notes);
}

/**
 * @param {string | null} name
 * @param {Attributes} [attributes]
 */
export function input(name, attributes = {}) {
  const autocomplete = attributes.type === "password" ? "new-password" : "off";
  return h("input", { name, autocomplete, autocapitalize: "off", spellcheck: "false", ...attributes });
}

/**
 * For SQL and the like.
 * @param {string | null} name
 * @param {Attributes} [attributes]
 * @param {string} [text]
 */
export function editor(name, attributes = {}, text = "") {
  return h("textarea", { name, rows: 4, autocapitalize: "off", spellcheck: "false", ...attributes }, text);
}

/**
 * @param {string | null} name
 * @param {(string | [value: string, label: string])[]} choices
 * @param {string} [chosen]
 */
export function select(name, choices, chosen) {
  const pairs = choices.map((choice) => (typeof choice === "string" ? [choice, choice] : choice));
  const options = pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", { name }, options);
}

/**
 * @param {Child} label
 * @param {HTMLInputElement} box
 */
export function checkbox(label, box) {
  return h("label", { class: "check" }, box, h("span", {}, label));
}

/**
 * One choice of a few, each with a line about it.
 * @param {string} legend
 * @param {string} name
 * @param {[value: string, title: string, about: string][]} choices
 * @param {string} chosen
 * @param {(value: string) => void} [onChoice]
 */
export function tiles(legend, name, choices, chosen, onChoice) {
  const tile = (/** @type {[string, string, string]} */ [value, title, about]) => {
    const radio = input(name, { type: "radio", value, checked: value === chosen, onchange: () => onChoice?.(value) });
    return h("label", { class: "tile" }, radio, h("strong", {}, title), h("small", {}, about));
  };
  return h("fieldset", {}, h("legend", {}, legend), h("div", { class: "tiles" }, choices.map(tile)));
}

/** @param {Child[]} fields */
export function row(...fields) {
  return h("div", { class: "row" }, fields);
}

/**
 * Shows or hides some fields. Hidden ones are neither checked nor sent.
 * @param {HTMLFieldSetElement} fields
 * @param {boolean} isShown
 */
export function reveal(fields, isShown) {
  fields.hidden = fields.disabled = !isShown;
}

/**
 * Completions for a text box.
 * @param {HTMLInputElement} box
 * @param {string[]} values
 */
export function suggest(box, values) {
  const id = `suggestions-${++lastId}`;
  box.setAttribute("list", id);
  return h(
    "datalist",
    { id },
    values.map((value) => h("option", { value })),
  );
}
