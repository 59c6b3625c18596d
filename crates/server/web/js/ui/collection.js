// A page that lists one kind of resource.

import { get } from "../lib/api.js";
import { live } from "../lib/live.js";
import { button } from "./buttons.js";
import { empty, heading } from "./parts.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { IconName } from "./icons.js" */

/**
 * @template T
 * @param {object} page
 * @param {string} page.title In lower case, it is the route.
 * @param {string} page.about
 * @param {[IconName, title: string, about: string]} page.whenEmpty
 * @param {[label: string, act: (refresh: () => unknown) => unknown]} page.add
 * @param {(items: T[], refresh: () => unknown) => Child} page.show
 * @param {(item: T) => boolean} [page.isBusy]
 */
export function collection({ title, about, whenEmpty, add: [label, act], show, isBusy = () => false }) {
  const refresh = () => region.refresh();
  /** @type {ReturnType<typeof live<T[]>>} */
  const region = live(
    () => get(title.toLowerCase()),
    (items) => (items.length > 0 ? show(items, refresh) : empty(...whenEmpty)),
    (items) => items.some(isBusy),
  );
  const add = button(label, () => act(refresh), { kind: "primary", icon: "plus" });
  return [heading(title, about, add), region.element];
}
