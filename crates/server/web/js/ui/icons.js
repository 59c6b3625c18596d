// Line icons, on a grid of 24.

import { svg } from "../lib/dom.js";

const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z";
const PATHS = {
  alert: `${RING}M12 7.5v5.5M12 16.5v.1`,
  check: "M5 12.5l4.5 4.5L19 7.5",
  close: "M6 6l12 12M18 6L6 18",
  console: "M5 7l5 5-5 5M13 17h6",
  copy: "M9 9h11v11H9zM15 5V4H4v11h1",
  destination: "M5 6c0-4 14-4 14 0s-14 4-14 0v12c0 4 14 4 14 0V6M5 12c0 4 14 4 14 0",
  file: "M6 3h8l4 4v14H6zM13 3v5h5",
  job: "M4 7l2 2 3-4M4 17l2 2 3-4M13 7h7M13 17h7",
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  pause: "M9 6v12M15 6v12",
  play: "M8 5.5v13l10-6.5z",
  plus: "M12 5v14M5 12h14",
  pool: "M12 3v10M8 9l4 4 4-4M4 14v6h16v-6",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM16 16l4 4",
  source: "M9 3v5M15 3v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4",
  sync: "M4 8h15M15 4l4 4-4 4M20 16H5M9 12l-4 4 4 4",
  theme: `${RING}M12 3v18M12 8l6-2M12 13l8.5-3M12 18l8.5-3`,
  token: "M8 11a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM11.5 12.5L20 4M16.5 7.5l3 3",
  view: "M12 4l9 5-9 5-9-5zM3 14.5l9 5 9-5",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}
