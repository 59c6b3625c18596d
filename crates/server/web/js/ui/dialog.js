// A window over the page.

import { h } from "../lib/dom.js";
import { icon } from "./icons.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * @param {string} title
 * @param {(close: () => void) => Child} content
 */
export function dialog(title, content) {
  const element = h("dialog", { "aria-label": title });
  const close = () => element.close();
  const cross = h("button", { class: "button quiet", "aria-label": "Close", onclick: close }, icon("close"));
  element.append(h("header", {}, h("h2", {}, title), cross), h("div", { class: "stack" }, content(close)));
  element.addEventListener("close", () => element.remove());
  document.body.append(element);
  element.showModal();
  const first = element.querySelector("input:not([readonly]), textarea, select");
  if (first instanceof HTMLElement) first.focus();
}
