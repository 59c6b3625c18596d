// Buttons, which show that they are at work and say when it failed.

import { h } from "../lib/dom.js";
import { dialog } from "./dialog.js";
import { icon } from "./icons.js";
import { failure, toast } from "./notices.js";

/** @import { IconName } from "./icons.js" */
/** @typedef {{kind?: "primary" | "danger" | "quiet", icon?: IconName, iconOnly?: boolean}} Look */

/**
 * @param {string} label
 * @param {() => unknown} act
 * @param {Look} [look]
 */
export function button(label, act, look = {}) {
  const onclick = (/** @type {{currentTarget: HTMLElement}} */ { currentTarget }) =>
    whileBusy(currentTarget, act).catch((error) => dialog(`${label} failed`, () => failure(error)));
  const name = look.iconOnly && label;
  const attributes = { type: "button", class: `button ${look.kind ?? ""}`, "aria-label": name, title: name, onclick };
  return h("button", attributes, look.icon && icon(look.icon), !look.iconOnly && label);
}

/**
 * @param {string} label
 * @param {string} href
 * @param {Look} [look]
 */
export function linkButton(label, href, look = {}) {
  return h("a", { class: `button ${look.kind ?? ""}`, href }, look.icon && icon(look.icon), label);
}

/**
 * Does nothing if the control is busy already. It is not disabled, which would take the focus from it.
 * @param {HTMLElement} control
 * @param {() => unknown} act
 */
export async function whileBusy(control, act) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await act();
  } finally {
    control.ariaBusy = null;
  }
}

/**
 * Text to paste elsewhere.
 * @param {string} text
 */
export function snippet(text) {
  const onclick = async (/** @type {{currentTarget: HTMLElement}} */ { currentTarget }) => {
    // Browsers offer the clipboard only over TLS and on loopback.
    getSelection()?.selectAllChildren(currentTarget.previousElementSibling ?? currentTarget);
    const isCopied = await navigator.clipboard?.writeText(text).then(
      () => true,
      () => false,
    );
    toast(isCopied ? "Copied" : "Selected: copy it with your keyboard");
  };
  const copy = h("button", { type: "button", class: "button", onclick }, icon("copy"), "Copy");
  return h("div", { class: "snippet" }, h("pre", { tabindex: 0 }, text), copy);
}
