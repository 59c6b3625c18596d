// Deleting a resource, which leaves its data unless asked not to.

import { call, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { button } from "../ui/buttons.js";
import { dialog } from "../ui/dialog.js";
import { checkbox, form, input } from "../ui/form.js";
import { toast } from "../ui/notices.js";

/**
 * @param {{kind: string, name: string, effect: string, data?: string, done: () => unknown}} what
 *   `data` names what could be dropped with it.
 */
export function deleteButton({ kind, name, effect, data, done }) {
  const confirm = (/** @type {() => void} */ close) =>
    form(
      {
        label: "Delete",
        kind: "danger",
        others: button("Keep it", close),
        async act({ drop_data }) {
          await call("DELETE", path`${kind}/${name}?drop_data=${drop_data ? "true" : "false"}`);
          close();
          toast(`Deleted ${name}`);
          await done();
        },
      },
      h("p", {}, effect),
      data && checkbox(`Also drop ${data}. This cannot be undone.`, input("drop_data", { type: "checkbox" })),
    );
  return button("Delete", () => dialog(`Delete ${name}?`, confirm), { kind: "quiet" });
}
