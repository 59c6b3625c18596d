// The form of a new job. Rows are counted, and the count confirmed, before any is changed.

import { get, Problem, path, post } from "../lib/api.js";
import { h, put } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { button } from "../ui/buttons.js";
import { dialog } from "../ui/dialog.js";
import { editor, field, form, input, reveal, row, select, suggest, tiles } from "../ui/form.js";
import { cure, notice } from "../ui/notices.js";
import { destinationField } from "./destination.js";
import { POOL_TYPES } from "./pool.js";

/** @import { Job, Table } from "../lib/types.js" */
/** @import { Values } from "../ui/form.js" */

/** @type {[string, string, string][]} */
const KINDS = [
  ["delete", "Delete rows", "Those that match"],
  ["update", "Update rows", "Set one column"],
  ["add_column", "Add a column", "To a table or pool"],
];

/** @param {() => unknown} done */
export async function newJob(done) {
  const [destination, tables] = await Promise.all([destinationField(), tableNames()]);
  const table = input("table", { required: true, placeholder: "database.table" });
  const filter = editor("filter_sql", { required: true, rows: 2, placeholder: "user_id = 42" });
  const parts = {
    filter: h("fieldset", {}, field("Where", filter, "An SQL condition.")),
    set: h(
      "fieldset",
      {},
      row(
        field("Column", input("set[0].column", { required: true })),
        field("New value", input("set[0].expression", { required: true, placeholder: "'done', or n + 1" })),
      ),
    ),
    column: h(
      "fieldset",
      {},
      row(field("Column", input("column.name", { required: true })), field("Type", select("column.type", POOL_TYPES))),
    ),
  };
  const show = (/** @type {string} */ kind) => {
    reveal(parts.filter, kind !== "add_column");
    reveal(parts.set, kind === "update");
    reveal(parts.column, kind === "add_column");
  };
  show("delete");

  dialog("New job", (close) => {
    const step = h("div", {});
    const start = async (/** @type {object} */ job) => {
      await post("jobs", job);
      close();
      await done();
    };
    const asking = form(
      {
        label: "Continue",
        async act(values) {
          const job = jobOf(values);
          const rows = values.kind === "add_column" ? null : await countRows(job);
          const back = button("Back", () => put(step, asking));
          put(
            step,
            confirmation(values, rows, back, () => start(job)),
          );
          back.focus();
        },
      },
      tiles("What to do", "kind", KINDS, "delete", show),
      row(destination, field("Table", table)),
      suggest(table, tables),
      Object.values(parts),
    );
    put(step, asking);
    return step;
  });
}

async function tableNames() {
  /** @type {{tables: Table[]}} */
  const { tables } = await get("query/tables").catch(() => ({ tables: [] }));
  return tables.filter(({ engine }) => !engine.endsWith("View")).map(({ table }) => table);
}

/** @param {Values} values */
function jobOf(values) {
  const { kind, destination, table, filter_sql } = values;
  const set = [{ column: values["set[0].column"], expression: values["set[0].expression"] }];
  const column = { name: values["column.name"], type: values["column.type"] };
  return {
    kind,
    destination,
    table,
    filter_sql,
    ...(kind === "update" && { set }),
    ...(kind === "add_column" && { column }),
  };
}

/** @param {object} job */
async function countRows(job) {
  /** @type {Job} */
  let dry = await post("jobs", { ...job, dry_run: true });
  while (dry.rows === null && !dry.error) {
    await new Promise((resume) => setTimeout(resume, 200));
    dry = await get(path`jobs/${dry.id}`);
  }
  if (dry.error) throw new Problem({ detail: dry.error.message, hint: dry.error.hint });
  return dry.rows;
}

/**
 * @param {Values} values
 * @param {number | null} rows
 * @param {HTMLElement} back
 * @param {() => unknown} act
 */
function confirmation(values, rows, back, act) {
  if (rows === null) {
    const about = `${values.table} gets the column ${values["column.name"]}, of type ${values["column.type"]}.`;
    return form({ label: "Add the column", others: back, act }, h("p", {}, about));
  }
  const [verb, counted] = [values.kind === "delete" ? "Delete" : "Update", plural(rows, "row")];
  return form(
    { label: `${verb} ${counted}`, kind: "danger", others: back, act },
    notice(
      "warning",
      `${counted} of ${values.table} ${rows === 1 ? "matches" : "match"} now.`,
      cure("This cannot be undone."),
    ),
    h("pre", { class: "sql" }, values.filter_sql),
  );
}
