// The form of a new pool.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { button } from "../ui/buttons.js";
import { dialog } from "../ui/dialog.js";
import { field, form, input, row, select } from "../ui/form.js";
import { destinationField } from "./destination.js";

export const POOL_TYPES = "STRING INT64 DOUBLE BOOLEAN TIMESTAMP DATE JSON INT32 INT16 INT8 FLOAT".split(" ");

/** @param {() => unknown} done */
export async function newPool(done) {
  const destination = await destinationField();
  const columns = h("div", { class: "stack tight" });
  const add = () => columns.appendChild(columnRow()).querySelector("input")?.focus();
  dialog("New pool", (close) =>
    form(
      {
        label: "Create pool",
        async act({ name, destination, into, timestamp, unique_id, username, password }) {
          const keys = { into: into || null, timestamp: timestamp || null, unique_id: unique_id || null };
          const basic_auth = username || password ? { username, password } : null;
          await post("pools", { name, destination, ...keys, basic_auth, columns: [...columns.children].map(columnOf) });
          close();
          await done();
        },
      },
      field("Name", input("name", { required: true, placeholder: "events" }), "Also the name of its table."),
      row(destination, field("Database", input("into", { placeholder: "The destination's" }))),
      h(
        "fieldset",
        { class: "stack tight" },
        h("legend", {}, "Columns"),
        h("small", {}, "The whole event is always kept as JSON. A column makes one of its values quick to query."),
        columns,
        h("div", {}, button("Add a column", add, { icon: "plus" })),
      ),
      row(
        field("Time column", input("timestamp", { placeholder: "The time of arrival" })),
        field("Unique id column", input("unique_id", { placeholder: "None" })),
      ),
      row(
        field("Senders' user", input("username", { placeholder: "None" })),
        field("Senders' password", input("password", { type: "password" })),
      ),
    ),
  );
}

function columnRow() {
  const type = select(null, POOL_TYPES);
  type.ariaLabel = "Column type";
  /** @type {HTMLElement} */
  const element = h(
    "div",
    { class: "column-row" },
    input(null, { required: true, placeholder: "Name", "aria-label": "Column name" }),
    input(null, { placeholder: "Path, such as user.id", "aria-label": "Path in the event" }),
    type,
    button("Remove the column", () => element.remove(), { kind: "quiet", icon: "close", iconOnly: true }),
  );
  return element;
}

/** @param {Element} element */
function columnOf(element) {
  const [name, path] = element.querySelectorAll("input");
  return { name: name.value, json_property: path.value || null, type: element.querySelector("select")?.value };
}
