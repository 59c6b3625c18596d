// What a check found.

import { h, put } from "../lib/dom.js";
import { button, snippet } from "./buttons.js";
import { dialog } from "./dialog.js";
import { attempt } from "./form.js";
import { cure, notice } from "./notices.js";

/** @import { Checked } from "../lib/types.js" */
/** @import { Values } from "./form.js" */

/** @param {Checked} checked */
export function findings(checked) {
  const passed = [
    checked.source && `Read from ${checked.source}`,
    checked.version && `Reached ClickHouse ${checked.version}`,
    checked.rehearsed.length > 0 && `Rehearsed ${checked.modes.join(", ")} in ${checked.rehearsed.join(", ")}`,
  ];
  const steps = passed.map((step) => step && h("p", { class: "cure" }, step));
  return [
    checked.ok && notice("good", "Everything works.", steps),
    checked.problems.map((problem) => notice("bad", problem.message, cure(problem.cure))),
    checked.grants.length > 0 && [
      notice("bad", "The user lacks some rights.", cure("Run this as an administrator, and check again.")),
      snippet(checked.grants.join("\n")),
    ],
    checked.notes.map((note) => notice("warning", note)),
  ];
}

/**
 * A button that checks a stored thing, and shows the findings in a window.
 * @param {string} name
 * @param {() => Promise<Checked>} check
 */
export function checkButton(name, check) {
  return button("Check", async () => {
    const checked = await check();
    dialog(`Check of ${name}`, () => findings(checked));
  });
}

/**
 * A button that checks what a form holds, and the place in that form where the findings go.
 * @param {(values: Values) => Promise<Checked>} check
 */
export function formCheck(check) {
  const results = h("div", { class: "stack" });
  const control = button("Check", () => {
    put(results);
    return control.form && attempt(control.form, async (values) => put(results, findings(await check(values))));
  });
  return { control, results };
}
