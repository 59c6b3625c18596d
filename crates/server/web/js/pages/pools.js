// Tables that take events by webhook.

import { newPool } from "../forms/pool.js";
import { deleteButton } from "../forms/remove.js";
import { h } from "../lib/dom.js";
import { plural, shellWord } from "../lib/format.js";
import { snippet } from "../ui/buttons.js";
import { collection } from "../ui/collection.js";
import { cure, notice } from "../ui/notices.js";
import { badge, card } from "../ui/parts.js";
import { queryButton } from "./console.js";

/** @import { Pool } from "../lib/types.js" */

/** @type {Record<string, unknown>} */
const EXAMPLES = {
  BOOLEAN: true,
  DATE: "2025-01-31",
  DOUBLE: 1.5,
  FLOAT: 1.5,
  STRING: "text",
  TIMESTAMP: "2025-01-31T12:00:00Z",
};

export function poolsPage() {
  return collection({
    title: "Pools",
    about: "Tables that take events by webhook.",
    whenEmpty: [
      "pool",
      "No pools yet",
      "A pool has a URL to post JSON to. An event that it accepts is on disk, even while ClickHouse is down.",
    ],
    add: ["New pool", newPool],
    show: (/** @type {Pool[]} */ pools, refresh) => pools.map((pool) => poolCard(pool, refresh)),
  });
}

/**
 * @param {Pool} pool
 * @param {() => unknown} refresh
 */
function poolCard(pool, refresh) {
  const { name, table, columns, error, queued_events } = pool;
  const effect = "Its URL stops taking events. Its table stays.";
  const actions = [
    deleteButton({ kind: "pools", name, effect, data: "its table", done: refresh }),
    queryButton(pool.destination, table),
  ];
  const waiting = `${plural(queued_events, "event")} waiting`;
  const element = card(
    [name, badge(error ? "retrying" : "live"), h("small", {}, `${table} · ${waiting}`)],
    h("div", { class: "actions" }, actions),
    h(
      "div",
      { class: "stack padded" },
      snippet(curlLine(pool)),
      h(
        "ul",
        { class: "chips", "aria-label": "Columns" },
        columns.map(({ name, type }) => h("li", {}, name, h("small", {}, type))),
      ),
      error && notice("warning", error, cure("Events are kept on disk until they can be delivered.")),
    ),
  );
  element.dataset.key = name;
  return element;
}

/** @param {Pool} pool */
function curlLine({ webhook_url, basic_auth, columns }) {
  const event = columns.length > 0 ? Object.create(null) : { hello: "world" };
  for (const { name, json_property, type } of columns) {
    const keys = (json_property ?? name).split(".");
    const last = keys.pop() ?? "";
    let parent = event;
    for (const key of keys) {
      if (typeof parent[key] !== "object") parent[key] = Object.create(null);
      parent = parent[key];
    }
    parent[last] ??= type === "JSON" ? Object.create(null) : (EXAMPLES[type] ?? 1);
  }
  const login = basic_auth ? ` -u ${shellWord(basic_auth.username)}` : "";
  return `curl ${shellWord(webhook_url)}${login} \\\n  -H 'Content-Type: application/json' \\\n  -d ${shellWord(JSON.stringify(event))}`;
}
