// Who may call the API.

import { deleteButton } from "../forms/remove.js";
import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { snippet } from "../ui/buttons.js";
import { collection } from "../ui/collection.js";
import { dialog } from "../ui/dialog.js";
import { field, form, input, tiles } from "../ui/form.js";
import { cure, notice } from "../ui/notices.js";
import { list } from "../ui/parts.js";

/** @type {[string, string, string][]} */
const SCOPES = [
  ["query", "Query", "Reads tables. For dashboards"],
  ["admin", "Admin", "Does anything. For people and Terraform"],
];

export function tokensPage() {
  return collection({
    title: "Tokens",
    about: "Keys to the API and to this page.",
    whenEmpty: [
      "token",
      "No tokens but the server's own",
      "Give each dashboard or colleague one, so that it can be withdrawn.",
    ],
    add: ["New token", newToken],
    show,
  });
}

/**
 * @param {{name: string, scope: string}[]} tokens
 * @param {() => unknown} refresh
 */
function show(tokens, refresh) {
  const effect = "Whatever uses this token is refused from now on.";
  const rows = list(tokens, ({ name }) => name, {
    Name: ({ name }) => h("strong", {}, name),
    Scope: ({ scope }) => SCOPES.find(([value]) => value === scope)?.[1],
    Actions: ({ name }) => deleteButton({ kind: "tokens", name, effect, done: refresh }),
  });
  return h("section", { class: "card" }, rows);
}

/** @param {() => unknown} done */
function newToken(done) {
  dialog("New token", (close) =>
    form(
      {
        label: "Create token",
        async act(values) {
          const { name, token } = await post("tokens", values);
          close();
          dialog(`The token ${name}`, () => [
            notice("warning", "Copy it now.", cure("Only its hash is kept, so it cannot be shown again.")),
            snippet(token),
          ]);
          await done();
        },
      },
      field("Name", input("name", { required: true, placeholder: "dashboard" })),
      tiles("Scope", "scope", SCOPES, "query"),
    ),
  );
}
