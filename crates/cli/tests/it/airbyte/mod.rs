//! `chferry airbyte`, driven as the platform drives it. The scenarios are those of Airbyte's own destination tests.

mod connectors;
mod generations;
mod kills;
mod protocol;
mod tables;
mod tunnel;
mod values;

use std::ops::Deref;

use serde_json::{Value, json};

use crate::support::{Call, Ended, Site};

const WRITE: &str = "airbyte write --config config.json --catalog catalog.json";
const EMITTED_AT: u64 = 1_700_000_000_123;

struct Platform {
    site: Site,
    config: Value,
}

impl Platform {
    fn new() -> Self {
        Self::at(Site::new())
    }

    fn at(site: Site) -> Self {
        let address = chferry_clickhouse::Address::parse(&site.url_as(&site.server.login())).unwrap();
        let config = json!({
            "host": address.host, "port": address.port.to_string(), "protocol": address.to_string().split(':').next(),
            "database": site.database, "username": address.user, "password": address.password,
            "enable_json": false, "record_window_size": 100_000, "tunnel_method": {"tunnel_method": "NO_TUNNEL"},
        });
        Self { site, config }
    }

    fn with(mut self, setting: &str, value: impl Into<Value>) -> Self {
        self.config[setting] = value.into();
        self
    }

    fn call_write(&self, streams: &[Value]) -> Call {
        self.site.write("config.json", self.config.to_string());
        self.site.write("catalog.json", json!({"streams": streams}).to_string());
        self.call(WRITE)
    }

    #[track_caller]
    fn send(&self, streams: &[Value], messages: &[Value], status: i32) -> Ended {
        self.call_write(streams).input(lines(messages)).exits(status)
    }

    /// The message of a check that fails.
    #[track_caller]
    fn problem(&self) -> Option<String> {
        self.site.write("config.json", self.config.to_string());
        let status = messages(&self.run("airbyte check --config config.json", 0).stdout, "connectionStatus").remove(0);
        assert_eq!(status["status"], if status["message"].is_string() { "FAILED" } else { "SUCCEEDED" });
        status["message"].as_str().map(Into::into)
    }
}

impl Deref for Platform {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

/// A configured stream. `fields` are `name:type`, with commas between them.
fn stream(name: &str, mode: &str, fields: &str) -> Value {
    let fields = fields.split(',').filter_map(|field| field.rsplit_once(':'));
    let properties = Value::from_iter(fields.map(|(name, kind)| (name, json!({"type": ["null", kind]}))));
    json!({
        "stream": {"name": name, "json_schema": {"type": "object", "properties": properties}, "supported_sync_modes": ["full_refresh"]},
        "sync_mode": "incremental", "destination_sync_mode": mode,
        "generation_id": 1, "minimum_generation_id": 0, "sync_id": 42,
    })
}

fn keyed(mut stream: Value, key: &[&str], cursor: &[&str]) -> Value {
    stream["primary_key"] = key.iter().map(|field| json!([field])).collect();
    stream["cursor_field"] = json!(cursor);
    stream
}

/// The stream, in a generation that replaces all others.
fn refresh(mut stream: Value, generation: u64) -> Value {
    (stream["generation_id"], stream["minimum_generation_id"]) = (generation.into(), generation.into());
    stream
}

fn record(stream: &str, data: Value) -> Value {
    json!({"type": "RECORD", "record": {"stream": stream, "data": data, "emitted_at": EMITTED_AT}})
}

fn row(stream: &str, id: u64) -> Value {
    record(stream, json!({"id": id}))
}

fn state(stream: &str, id: u64) -> Value {
    let body = json!({"stream_descriptor": {"name": stream}, "stream_state": {"after": id}});
    json!({"type": "STATE", "state": {"type": "STREAM", "stream": body, "id": id}})
}

fn status(stream: &str, status: &str) -> Value {
    let body = json!({"stream_descriptor": {"name": stream}, "status": status});
    json!({"type": "TRACE", "trace": {"type": "STREAM_STATUS", "emitted_at": EMITTED_AT, "stream_status": body}})
}

fn complete(stream: &str) -> Value {
    status(stream, "COMPLETE")
}

fn lines(messages: &[Value]) -> String {
    messages.iter().map(|message| format!("{message}\n")).collect()
}

/// The bodies of one kind. Every whole line must be a message.
#[track_caller]
fn messages(output: &str, body: &str) -> Vec<Value> {
    let all = output.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    all.filter_map(|line| serde_json::from_str::<Value>(line).expect(line).get(body).cloned()).collect()
}

/// Each echoed state's id and count.
fn echoes(ended: &Ended) -> Vec<(u64, u64)> {
    let facts = |state: Value| {
        (state["id"].as_u64().unwrap(), state["destinationStats"]["recordCount"].as_f64().unwrap() as u64)
    };
    messages(&ended.stdout, "state").into_iter().map(facts).collect()
}

#[track_caller]
fn check_trace(ended: &Ended, failure_type: &str, words: &str) {
    let error = &messages(&ended.stdout, "trace")[0]["error"];
    assert!(error["failure_type"] == failure_type && error["message"].as_str().unwrap().contains(words), "{error}");
}
