// What stands around every page.

import { h } from "../lib/dom.js";
import { switchTheme } from "../lib/theme.js";
import { button } from "./buttons.js";
import { icon } from "./icons.js";

/** @import { IconName } from "./icons.js" */

export function brand() {
  const logo = h("img", { src: new URL("../../icon.svg", import.meta.url).href, alt: "", width: 26, height: 26 });
  return h("a", { class: "brand", href: "#/" }, logo, "chferry");
}

/**
 * @param {{route: string, title: string, icon: IconName}[]} sections
 * @param {() => void} logOut
 */
export function shell(sections, logOut) {
  const main = h("main", { class: "stack", tabindex: -1 });
  const links = sections.map((section) => h("a", { href: `#/${section.route}` }, icon(section.icon), section.title));
  const tools = [
    button("Light or dark", switchTheme, { kind: "quiet", icon: "theme", iconOnly: true }),
    button("Log out", logOut, { kind: "quiet", icon: "leave", iconOnly: true }),
  ];
  const side = h("aside", {}, brand(), h("nav", { "aria-label": "Sections" }, links), h("footer", {}, tools));

  /** @param {string} route */
  function mark(route) {
    for (const link of links) link.ariaCurrent = link.hash === `#/${route}` ? "page" : null;
  }
  return { element: h("div", { class: "shell" }, side, main), main, mark };
}
