// A part of the page that keeps itself up to date.

import { failure } from "../ui/notices.js";
import { h, put, update } from "./dom.js";

/** @import { Child } from "./dom.js" */

const CALM_MS = 4000;
const BUSY_MS = 700;

/**
 * Loads and shows, again and again, for as long as its element is in the document and the tab is in view.
 * @template T
 * @param {() => Promise<T>} load
 * @param {(data: T) => Child} show
 * @param {(data: T) => boolean} [isBusy] Whether it is about to change.
 */
export function live(load, show, isBusy = () => false) {
  const trouble = h("div", { class: "stack" });
  const content = h("div", { class: "stack", "data-loading": true });
  const element = h("div", { class: "stack" }, trouble, content);
  /** @type {{data: T} | undefined} */
  let latest;
  let timer = 0;
  let turn = 0;

  function redraw() {
    if (latest) update(content, show(latest.data));
  }

  async function refresh() {
    clearTimeout(timer);
    const mine = ++turn;
    const outcome = await load().then(
      (data) => ({ data }),
      (error) => ({ error }),
    );
    if (mine !== turn) return;
    content.removeAttribute("data-loading");
    if ("data" in outcome) {
      latest = outcome;
      put(trouble);
      redraw();
    } else {
      update(trouble, failure(outcome.error));
    }
    wait();
  }

  function wait() {
    const next = () => element.isConnected && (document.hidden ? wait() : refresh());
    timer = setTimeout(next, latest && isBusy(latest.data) ? BUSY_MS : CALM_MS);
  }

  refresh();
  return { element, refresh, redraw };
}
