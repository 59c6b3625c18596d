// The fields of a source: its address, or a connector and its settings.

import { post } from "../lib/api.js";
import { h, put } from "../lib/dom.js";
import { button } from "../ui/buttons.js";
import { field, input, suggest } from "../ui/form.js";
import { failure } from "../ui/notices.js";
import { specificationForm } from "./specification.js";

/** @import { Source } from "../lib/types.js" */
/**
 * @typedef {object} SourceFields
 * @property {HTMLElement} element
 * @property {() => Promise<{url: string, config?: unknown} | null>} read Null if there is more to fill in first.
 */

const PASSWORD = "A password in it is stored encrypted, and never shown again.";
const CONNECTORS = ["faker", "github", "google-sheets", "hubspot", "salesforce", "shopify", "slack", "stripe"];

export const SOURCE_KINDS = [
  {
    title: "Postgres",
    about: "Snapshots and changes",
    match: /^postgres/,
    example: "postgres://user:password@host/database",
  },
  { title: "MySQL", about: "Snapshots and changes", match: /^mysql/, example: "mysql://user:password@host/database" },
  {
    title: "MongoDB",
    about: "Collections and changes",
    match: /^mongodb/,
    example: "mongodb://user:password@host/database",
  },
  {
    title: "Elasticsearch",
    about: "Also OpenSearch",
    match: /^(elasticsearch|opensearch)\+/,
    example: "elasticsearch+https://user:password@host:9200",
  },
  { title: "Airbyte", about: "Any of its connectors", match: /^airbyte[:+]/, example: "source-stripe" },
  { title: "Files", about: "JSON, CSV or TSV", match: /^/, example: "/data/orders/*.jsonl" },
];

/** @param {string} url */
export function kindOf(url) {
  return SOURCE_KINDS.find(({ match }) => match.test(url))?.title ?? "";
}

/**
 * @param {string} kind A title of `SOURCE_KINDS`.
 * @param {Source} [old]
 * @returns {SourceFields}
 */
export function sourceFields(kind, old) {
  const placeholder = SOURCE_KINDS.find(({ title }) => title === kind)?.example;
  const url = input("url", { required: true, placeholder, value: old?.url });
  if (kind === "Airbyte") return connectorFields(url, old !== undefined);
  const hint = old?.has_password ? "Its password stays, unless you give another or change the host." : PASSWORD;
  const element =
    kind === "Files" ? field("Path", url, "A file, a folder or a pattern, on the server.") : field("URL", url, hint);
  return { element, read: async () => ({ url: url.value.trim() }) };
}

/**
 * @param {HTMLInputElement} box
 * @param {boolean} isEdit
 * @returns {SourceFields}
 */
function connectorFields(box, isEdit) {
  const settings = h("div", { class: "stack" });
  const url = () => (kindOf(box.value.trim()) === "Airbyte" ? "" : "airbyte:") + box.value.trim();
  /** @type {{url: string, read: () => unknown} | undefined} */
  let loaded;

  async function load() {
    const asked = url();
    loaded = undefined;
    put(settings, h("p", { class: "muted" }, "Installing the connector. The first time, this can take a minute."));
    try {
      const { specification } = await post("connector-spec", { url: asked });
      const { element, read } = specificationForm(specification ?? {}, isEdit);
      put(settings, element);
      loaded = { url: asked, read };
    } catch (error) {
      put(settings, failure(error));
    }
  }

  const hint = "A name in Airbyte's list, or airbyte+pypi:PACKAGE, airbyte+docker:IMAGE or airbyte:manifest.yaml.";
  const names = CONNECTORS.map((name) => `source-${name}`);
  const show = button("Show its settings", () => box.reportValidity() && load());
  const element = h(
    "div",
    { class: "stack" },
    field("Connector", box, hint),
    suggest(box, names),
    h("div", {}, show),
    settings,
  );
  async function read() {
    if (loaded?.url === url()) return { url: loaded.url, config: loaded.read() };
    if (isEdit) return { url: url() };
    await load();
    return null;
  }
  return { element, read };
}
