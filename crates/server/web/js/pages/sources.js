// Where rows come from.

import { deleteButton } from "../forms/remove.js";
import { kindOf, sourceFields } from "../forms/source.js";
import { call, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { button } from "../ui/buttons.js";
import { collection } from "../ui/collection.js";
import { dialog } from "../ui/dialog.js";
import { checkButton } from "../ui/findings.js";
import { form } from "../ui/form.js";
import { list, titled } from "../ui/parts.js";

/** @import { Source } from "../lib/types.js" */

export function sourcesPage() {
  return collection({
    title: "Sources",
    about: "Where rows come from.",
    whenEmpty: ["source", "No sources yet", "A source is added with its first sync, and can then feed others."],
    add: ["New sync", () => location.assign("#/new-sync")],
    show,
  });
}

/**
 * @param {Source[]} sources
 * @param {() => unknown} refresh
 */
function show(sources, refresh) {
  const effect = "chferry forgets its address and secrets. Nothing in it changes.";
  const rows = list(sources, ({ name }) => name, {
    Name: ({ name, url }) => titled(name, kindOf(url)),
    Address: ({ url }) => h("code", {}, url),
    Actions: (source) => [
      deleteButton({ kind: "sources", name: source.name, effect, done: refresh }),
      button("Edit", () => edit(source, refresh)),
      checkButton(source.name, () => post(path`sources/${source.name}/check`)),
    ],
  });
  return h("section", { class: "card" }, rows);
}

/**
 * @param {Source} source
 * @param {() => unknown} done
 */
function edit(source, done) {
  const fields = sourceFields(kindOf(source.url), source);
  dialog(`Edit ${source.name}`, (close) => {
    const act = async () => {
      await call("PATCH", path`sources/${source.name}`, (await fields.read()) ?? {});
      close();
      await done();
    };
    return form({ label: "Save", act }, fields.element);
  });
}
