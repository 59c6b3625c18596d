// Queries whose results are kept in tables.

import { destinationField } from "../forms/destination.js";
import { deleteButton } from "../forms/remove.js";
import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { collection } from "../ui/collection.js";
import { dialog } from "../ui/dialog.js";
import { checkbox, editor, field, form, input, row } from "../ui/form.js";
import { notice } from "../ui/notices.js";
import { badge, card } from "../ui/parts.js";
import { queryButton } from "./console.js";

/** @import { View } from "../lib/types.js" */

export function viewsPage() {
  return collection({
    title: "Views",
    about: "Queries whose results are kept in tables.",
    whenEmpty: [
      "view",
      "No views yet",
      "A view flattens, filters, joins or sums rows as they arrive, so that dashboards stay quick.",
    ],
    add: ["New view", newView],
    show: (/** @type {View[]} */ views, refresh) => views.map((view) => viewCard(view, refresh)),
    isBusy: ({ status }) => status === "building",
  });
}

/**
 * @param {View} view
 * @param {() => unknown} refresh
 */
function viewCard(view, refresh) {
  const { name, into, error } = view;
  const effect = "Its table gets no more rows, and stays.";
  const actions = [
    deleteButton({ kind: "views", name, effect, data: "its table", done: refresh }),
    queryButton(view.destination, into),
  ];
  const timing = view.refresh ? `replaced every ${view.refresh}` : "as rows arrive";
  const element = card(
    [name, badge(view.status), h("small", {}, `${into} · ${timing}`)],
    h("div", { class: "actions" }, actions),
    h("div", { class: "stack padded" }, h("pre", { class: "sql" }, view.sql), error && notice("bad", error)),
  );
  element.dataset.key = name;
  return element;
}

/** @param {() => unknown} done */
async function newView(done) {
  const destination = await destinationField();
  const example = "SELECT toDate(at) AS day, count() AS orders\nFROM shop.orders\nGROUP BY day";
  dialog("New view", (close) =>
    form(
      {
        label: "Create view",
        async act(values) {
          await post("views", { ...values, refresh: values.refresh || null, backfill: Boolean(values.backfill) });
          close();
          await done();
        },
      },
      row(field("Name", input("name", { required: true, placeholder: "daily-orders" })), destination),
      field("Query", editor("sql", { required: true, rows: 6, placeholder: example })),
      row(
        field("Into", input("into", { required: true, placeholder: "database.table" }), "Created if it is missing."),
        field(
          "Replace the result every",
          input("refresh", { placeholder: "Never" }),
          "Such as 15m. Else each insert adds to it.",
        ),
      ),
      checkbox("Include the rows that are there already", input("backfill", { type: "checkbox", checked: true })),
    ),
  );
}
