// The form of a destination, and the choice of one.

import { call, get, path, post } from "../lib/api.js";
import { dialog } from "../ui/dialog.js";
import { formCheck } from "../ui/findings.js";
import { checkbox, field, form, input, row, select } from "../ui/form.js";

/** @import { Destination } from "../lib/types.js" */
/** @import { Values } from "../ui/form.js" */

/**
 * @param {string} protocol
 * @param {boolean} secure
 */
function usualPort(protocol, secure) {
  if (protocol === "http") return secure ? 8443 : 8123;
  return secure ? 9440 : 9000;
}

/**
 * @param {Destination | null} old
 * @param {() => unknown} done
 */
export function editDestination(old, done) {
  const protocols = /** @type {[string, string][]} */ ([
    ["http", "HTTP"],
    ["native", "Native"],
  ]);
  const protocol = select("protocol", protocols, old?.protocol);
  const secure = input("secure", { type: "checkbox", checked: old?.secure });
  const port = input("port", { type: "number", min: 1, max: 65535, value: old?.port ?? usualPort("http", false) });
  let isPortEdited = old !== null && old.port !== usualPort(old.protocol, old.secure);
  port.oninput = () => {
    isPortEdited = port.value !== "";
  };
  protocol.onchange = secure.onchange = () => {
    if (!isPortEdited) port.value = String(usualPort(protocol.value, secure.checked));
  };

  const fields = (/** @type {Values} */ values) => ({
    ...values,
    port: Number(values.port) || null,
    secure: secure.checked,
  });
  const check = formCheck((values) => post("check", { destination: fields(values) }));
  const kept = old?.has_password ? "Leave it blank to keep it, unless the host changes." : undefined;
  dialog(old ? `Edit ${old.name}` : "New destination", (close) =>
    form(
      {
        label: "Save",
        others: check.control,
        async act(values) {
          await (old
            ? call("PATCH", path`destinations/${old.name}`, fields(values))
            : post("destinations", fields(values)));
          close();
          await done();
        },
      },
      field(
        "Name",
        input("name", { required: true, value: old?.name, readonly: old !== null, placeholder: "warehouse" }),
      ),
      field("Host", input("host", { required: true, value: old?.host, placeholder: "clickhouse.example.com" })),
      row(field("Protocol", protocol), field("Port", port)),
      checkbox("Use TLS", secure),
      row(
        field("User", input("username", { value: old?.username, placeholder: "default" })),
        field("Password", input("password", { type: "password" }), kept),
      ),
      row(
        field("Database", input("database", { value: old?.database, placeholder: "default" })),
        field("Cluster", input("cluster", { value: old?.cluster, placeholder: "None" })),
      ),
      check.results,
    ),
  );
}

export async function destinationField() {
  /** @type {Destination[]} */
  const destinations = await get("destinations");
  const names = destinations.map(({ name }) => name);
  return field("Destination", select("destination", names, "default"));
}
