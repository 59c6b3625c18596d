// Telling the user how things went.

import { Problem } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { icon } from "./icons.js";

/** @import { Child } from "../lib/dom.js" */

const TOAST_MS = 3000;

/**
 * @param {"good" | "warning" | "bad"} tone
 * @param {string} message
 * @param {Child[]} more
 */
export function notice(tone, message, ...more) {
  return h(
    "div",
    { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "status" },
    icon(tone === "good" ? "check" : "alert"),
    h("div", {}, h("p", {}, prose(message)), more),
  );
}

/**
 * What went wrong, and what to do.
 * @param {unknown} error
 */
export function failure(error) {
  const message = error instanceof Error ? error.message : String(error);
  return notice("bad", message, cure(error instanceof Problem ? error.hint : null));
}

/** @param {string | null | undefined} hint */
export function cure(hint) {
  return hint ? h("p", { class: "cure" }, prose(hint)) : null;
}

/**
 * The server puts names and commands in backticks.
 * @param {string} text
 */
export function prose(text) {
  return sentence(text)
    .split(/`([^`]+)`/)
    .map((part, place) => (place % 2 ? h("code", {}, part) : part));
}

/** @param {string} message */
export function toast(message) {
  const element = h("div", { class: "toast", role: "status", popover: "manual" }, message);
  document.body.append(element);
  element.showPopover();
  setTimeout(() => element.remove(), TOAST_MS);
}
