// Asks for a token.

import { Problem } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, form, input } from "../ui/form.js";
import { brand } from "../ui/shell.js";

/** @param {(token: string) => Promise<boolean>} logIn */
export function loginPage(logIn) {
  const box = input("token", { type: "password", required: true, autofocus: true, autocomplete: "current-password" });
  const act = async () => {
    if (!(await logIn(box.value.trim())))
      throw new Problem({ detail: "This server has no such token.", field: "token" });
  };
  const hint = "The first one is printed by chferry serve, and kept in its data folder as server/admin-token.";
  const content = form({ label: "Log in", act }, h("h1", {}, "Log in"), field("Token", box, hint));
  return h("main", { class: "login" }, brand(), h("div", { class: "card padded" }, content));
}
