//! Prepares what `connector.sh` prints.

use std::fs;

use serde_json::{Map, Value, json};

use super::Site;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/support/connector.sh");
const RECORDS_PER_STATE: usize = 50;

pub struct Connector {
    streams: Vec<Stream>,
}

struct Stream {
    spec: StreamSpec,
    lines: usize,
    is_listed: bool,
}

/// A stream as the catalog has it.
#[derive(Clone)]
pub struct StreamSpec(Value);

impl StreamSpec {
    /// Incremental, and with no declared fields.
    pub fn new(name: &str) -> Self {
        Self(json!({
            "name": name,
            "json_schema": {"type": "object", "properties": Map::new()},
            "supported_sync_modes": ["full_refresh", "incremental"],
            "source_defined_cursor": true,
        }))
    }

    pub fn field(mut self, name: &str, schema: Value) -> Self {
        self.0["json_schema"]["properties"][name] = schema;
        self
    }

    pub fn key(self, field: &str) -> Self {
        self.with("source_defined_primary_key", json!([[field]]))
    }

    pub fn cursor(self, field: &str) -> Self {
        self.with("default_cursor_field", json!([field]))
    }

    pub fn namespace(self, namespace: &str) -> Self {
        self.with("namespace", namespace.into())
    }

    /// Its states only resume a full refresh.
    pub fn resumable_refresh(self) -> Self {
        self.with("supported_sync_modes", json!(["full_refresh"])).with("is_resumable", true.into())
    }

    fn with(mut self, member: &str, value: Value) -> Self {
        self.0[member] = value;
        self
    }
}

impl Connector {
    pub fn new(site: &Site, streams: impl IntoIterator<Item = StreamSpec>) -> Self {
        let streams = streams.into_iter().map(|spec| Stream { spec, lines: 0, is_listed: true });
        let connector = Self { streams: streams.collect() };
        site.write("config.json", json!({"folder": site.path("connector")}).to_string());
        for (index, stream) in connector.streams.iter().enumerate() {
            site.write(&format!("connector/{index}.name"), stream.spec.0["name"].to_string());
            site.write(&messages(index), "");
        }
        connector.write_catalog(site);
        connector
    }

    /// What names it on the command line.
    pub fn source(&self) -> String {
        format!("'airbyte+exec:{SCRIPT}' --config config.json")
    }

    /// Adds records, which need not be valid JSON, with a state after every few and after the last.
    pub fn append(&mut self, site: &Site, name: &str, records: &[impl AsRef<str>]) {
        let index = self.index(name);
        let Stream { spec: StreamSpec(spec), lines, .. } = &mut self.streams[index];
        let (name, namespace) = (&spec["name"], &spec["namespace"]);
        let mut text = String::new();
        for page in records.chunks(RECORDS_PER_STATE) {
            let start = format!(r#"{{"type":"RECORD","record":{{"stream":{name},"namespace":{namespace},"data":"#);
            text.extend(page.iter().flat_map(|record| [&start, record.as_ref(), ",\"emitted_at\":1}}\n"]));
            *lines += page.len() + 1;
            let stream = json!({
                "stream_descriptor": {"name": name, "namespace": namespace},
                "stream_state": {"read": format!("{index}:{lines}")},
            });
            text += &format!("{}\n", json!({"type": "STATE", "state": {"type": "STREAM", "stream": stream}}));
        }
        site.append(&messages(index), text);
    }

    /// Takes away the records that `is_gone` picks. States keep their meaning, as a cursor's would.
    pub fn remove(&self, site: &Site, name: &str, is_gone: impl Fn(&str) -> bool) {
        let file = messages(self.index(name));
        let text = fs::read_to_string(site.path(&file)).unwrap();
        let kept =
            text.lines().map(|line| if line.starts_with(r#"{"type":"RECORD""#) && is_gone(line) { "" } else { line });
        site.write(&file, String::from_iter(kept.flat_map(|line| [line, "\n"])));
    }

    pub fn replace(&mut self, site: &Site, name: &str, records: &[impl AsRef<str>]) {
        self.remove(site, name, |_| true);
        self.append(site, name, records);
    }

    /// Takes a stream out of the catalog.
    pub fn withdraw(&mut self, site: &Site, name: &str) {
        let index = self.index(name);
        self.streams[index].is_listed = false;
        self.write_catalog(site);
    }

    pub fn redeclare(&mut self, site: &Site, spec: StreamSpec) {
        let index = self.index(spec.0["name"].as_str().unwrap());
        self.streams[index].spec = spec;
        self.write_catalog(site);
    }

    /// Makes reads fail after so many messages, or with `None` work again.
    pub fn fail_after(&self, site: &Site, messages: Option<usize>) {
        match messages {
            Some(messages) => site.write("connector/fail-after", messages.to_string()),
            None => fs::remove_file(site.path("connector/fail-after")).unwrap(),
        }
    }

    fn index(&self, name: &str) -> usize {
        self.streams.iter().position(|stream| stream.spec.0["name"] == name).expect("the connector has the stream")
    }

    fn write_catalog(&self, site: &Site) {
        let streams =
            Vec::from_iter(self.streams.iter().filter(|stream| stream.is_listed).map(|stream| &stream.spec.0));
        site.write("connector/catalog", format!("{}\n", json!({"type": "CATALOG", "catalog": {"streams": streams}})));
    }
}

fn messages(stream: usize) -> String {
    format!("connector/{stream}.messages")
}
