// The ClickHouse servers that rows go to.

import { editDestination } from "../forms/destination.js";
import { deleteButton } from "../forms/remove.js";
import { path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { button } from "../ui/buttons.js";
import { collection } from "../ui/collection.js";
import { checkButton } from "../ui/findings.js";
import { list, titled } from "../ui/parts.js";

/** @import { Destination } from "../lib/types.js" */

export function destinationsPage() {
  return collection({
    title: "Destinations",
    about: "The ClickHouse servers that rows go to.",
    whenEmpty: ["destination", "No destinations", "Add a ClickHouse server."],
    add: ["New destination", (refresh) => editDestination(null, refresh)],
    show,
  });
}

/**
 * @param {Destination[]} destinations
 * @param {() => unknown} refresh
 */
function show(destinations, refresh) {
  const effect = "chferry forgets this server and its password. Nothing on it changes.";
  const rows = list(destinations, ({ name }) => name, {
    Name: (destination) => titled(destination.name, origin(destination)),
    Address: ({ host, port }) => h("code", {}, `${host}:${port}`),
    Protocol: ({ protocol, secure }) => (protocol === "http" ? "HTTP" : "Native") + (secure ? " with TLS" : ""),
    User: ({ username }) => username,
    Database: ({ database }) => database,
    Actions: (destination) => [
      !destination.built_in && [
        deleteButton({ kind: "destinations", name: destination.name, effect, done: refresh }),
        button("Edit", () => editDestination(destination, refresh)),
      ],
      checkButton(destination.name, () => post(path`destinations/${destination.name}/check`)),
    ],
  });
  return h("section", { class: "card" }, rows);
}

/** @param {Destination} destination */
function origin({ embedded, built_in, cluster }) {
  if (built_in) return embedded ? "The embedded ClickHouse" : "Named by --to";
  return cluster && `Cluster ${cluster}`;
}
