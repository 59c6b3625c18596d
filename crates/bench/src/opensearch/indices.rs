//! The events as documents.

use anyhow::Result;
use chferry_services::OpenSearch;
use serde_json::{Value, json};

use crate::events::{COLUMNS, Events, Order};

const BULK_BYTES: usize = 8 << 20;

#[derive(Clone, Copy)]
pub(super) struct Indices {
    pub count: u64,
    /// Of each.
    pub shards: u64,
    /// Of all.
    pub documents: u64,
    /// The least length of each event's message.
    pub message_bytes: usize,
}

impl Indices {
    pub fn names(self) -> impl Iterator<Item = String> + Clone {
        (0..self.count).map(|number| format!("events-{number}"))
    }

    /// Returns once the server has nothing left to merge.
    pub fn fill(self, server: &OpenSearch) -> Result<()> {
        let settings = json!({"number_of_shards": self.shards, "number_of_replicas": 0, "refresh_interval": "30s"});
        let definition = json!({"settings": settings, "mappings": {"properties": properties()}}).to_string();
        self.names().try_for_each(|name| server.call(&format!("PUT /{name}"), &definition).map(drop))?;

        let (mut events, mut bulk) = (Events::new(self.documents, Order::ByTime), Vec::new());
        for (number, name) in (1..=self.documents).zip(self.names().cycle()) {
            events.advance()?;
            events.lengthen_message(self.message_bytes)?;
            bulk.extend_from_slice(format!("{}\n", json!({"index": {"_index": name}})).as_bytes());
            events.write_json(&mut bulk);
            bulk.push(b'\n');
            if bulk.len() >= BULK_BYTES || number == self.documents {
                server.call("POST /_bulk?filter_path=errors", std::mem::take(&mut bulk))?;
            }
        }
        // Without a number of segments, this only finishes the merges that are due anyway.
        ["_refresh", "_forcemerge", "_flush"]
            .iter()
            .try_for_each(|step| server.call(&format!("POST /{step}"), "").map(drop))
    }
}

fn properties() -> Value {
    let kind = |name: &str, clickhouse: &str| match (name, clickhouse) {
        ("message", _) => "text",
        ("properties", _) => "object",
        (_, "Bool") => "boolean",
        _ if clickhouse.contains("Int") => "long",
        _ if clickhouse.contains("Float") => "double",
        _ if clickhouse.contains("Date") => "date",
        _ => "keyword",
    };
    COLUMNS.iter().map(|column| (column.name, json!({"type": kind(column.name, column.clickhouse)}))).collect()
}
