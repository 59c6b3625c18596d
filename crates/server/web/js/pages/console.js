// The SQL console.

import { get, path, post } from "../lib/api.js";
import { h, put } from "../lib/dom.js";
import { button, whileBusy } from "../ui/buttons.js";
import { editor, select } from "../ui/form.js";
import { failure } from "../ui/notices.js";
import { columnList, empty, heading } from "../ui/parts.js";
import { resultCards } from "./console-result.js";

/** @import { Destination, Table } from "../lib/types.js" */

// Handed over in storage and not in the address, so that no link can put SQL before the user.
const [DRAFT, DESTINATION] = ["chferry.sql", "chferry.destination"];
let runsAtOnce = false;

/** @param {string} table Quoted as SQL needs it. */
function firstRows(table) {
  return `SELECT *\nFROM ${table}\nLIMIT 100`;
}

/**
 * Opens the console on a table's first rows.
 * @param {string} destination
 * @param {string} table
 */
export function queryButton(destination, table) {
  return button("Query", () => {
    sessionStorage.setItem(DRAFT, firstRows(table));
    sessionStorage.setItem(DESTINATION, destination);
    runsAtOnce = true;
    location.assign("#/sql");
  });
}

/** @param {string} scope */
export function consolePage(scope) {
  const attributes = { rows: 7, "aria-label": "SQL", placeholder: "SELECT …" };
  const text = editor("query", attributes, sessionStorage.getItem(DRAFT) ?? "");
  const destination = select("destination", [sessionStorage.getItem(DESTINATION) ?? "default"]);
  destination.ariaLabel = "Destination";
  const tables = h("div", { class: "tables" });
  const start = empty(
    "console",
    "Run a SELECT",
    "Write one, or pick a table. Numbers over time or by name also get a chart.",
  );
  const result = h("div", { class: "stack", "aria-live": "polite" }, start);

  async function run() {
    sessionStorage.setItem(DRAFT, text.value);
    if (!text.value.trim()) return text.focus();
    const asked = post("sql", { destination: destination.value, query: text.value });
    put(result, await asked.then(resultCards, failure));
  }
  const runButton = button("Run", run, { kind: "primary", icon: "play" });

  async function listTables() {
    const pick = (/** @type {string} */ table) => {
      text.value = firstRows(table);
      whileBusy(runButton, run);
    };
    const asked = get(path`query/tables?destination=${destination.value}`);
    put(tables, await asked.then((reply) => tableList(reply.tables, destination.value, pick), failure));
  }

  text.oninput = () => sessionStorage.setItem(DRAFT, text.value);
  text.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) whileBusy(runButton, run);
  };
  destination.onchange = () => {
    sessionStorage.setItem(DESTINATION, destination.value);
    listTables();
  };
  if (scope === "admin") offerDestinations(destination).then(listTables, (error) => put(tables, failure(error)));
  else listTables();
  if (runsAtOnce) whileBusy(runButton, run);
  runsAtOnce = false;

  const tools = h("footer", {}, h("small", {}, "Ctrl+Enter runs it"), runButton);
  return [
    heading("SQL", "Read-only, and always on the current rows."),
    h(
      "div",
      { class: "console" },
      h("div", { class: "stack" }, h("section", { class: "card editor" }, text, tools), result),
      h("section", { class: "card" }, h("header", {}, h("h2", {}, "Tables"), destination), tables),
    ),
  ];
}

/** @param {HTMLSelectElement} menu */
async function offerDestinations(menu) {
  /** @type {Destination[]} */
  const destinations = await get("destinations");
  const names = destinations.map(({ name }) => name);
  const chosen = names.includes(menu.value) ? menu.value : "default";
  put(
    menu,
    names.map((name) => new Option(name, name)),
  );
  menu.value = chosen;
}

/**
 * @param {Table[]} tables
 * @param {string} destination
 * @param {(table: string) => void} pick
 */
function tableList(tables, destination, pick) {
  if (tables.length === 0) return h("p", { class: "muted padded" }, "There are no tables yet.");
  return tables.map(({ table }) => {
    const details = h("details", {}, h("summary", { title: table }, h("span", {}, table)));
    const fill = async () => {
      const asked = post("sql", { destination, query: `SELECT * FROM ${table} LIMIT 0` });
      details.append(await asked.then(({ columns }) => columnList(columns), failure));
    };
    details.addEventListener("toggle", fill, { once: true });
    const show = button(`Show rows of ${table}`, () => pick(table), { kind: "quiet", icon: "play", iconOnly: true });
    return h("div", {}, details, show);
  });
}
