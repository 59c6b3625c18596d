//! The configured catalog, as streams and the orders for them.

use std::collections::HashSet;
use std::path::Path;

use serde_json::Value;

use chferry_core::source::Stream;
use chferry_core::{Error, Result};
use chferry_pipeline::{Mode, Order};
use chferry_source_airbyte::catalog::Entry;

/// The three lists are in the same order.
pub struct Catalog {
    pub entries: Vec<Entry>,
    pub streams: Vec<Stream>,
    pub orders: Vec<Order>,
}

impl Catalog {
    pub fn read(path: &Path, wants_replicas: bool) -> Result<Self> {
        let json = crate::read_json(path)?;
        let is_named = |configured: &Value| configured["stream"]["name"].is_string();
        let listed = json["streams"].as_array().filter(|streams| streams.iter().all(is_named));
        let listed =
            listed.ok_or_else(|| Error::usage("the catalog is not a list of configured streams, each with a name"))?;
        let mut catalog = Self { entries: Vec::new(), streams: Vec::new(), orders: Vec::new() };
        let mut labels = HashSet::new();
        for configured in listed {
            let entry = Entry::of_configured(configured);
            let stream = Stream { incremental: true, repeatable: false, ..entry.stream() };
            if !labels.insert(stream.label()) {
                return Err(Error::usage(format!("the catalog has the stream `{}` twice", stream.label())));
            }
            catalog.orders.push(order(configured, &stream, wants_replicas)?);
            catalog.entries.push(entry);
            catalog.streams.push(stream);
        }
        Ok(catalog)
    }
}

fn order(configured: &Value, stream: &Stream, wants_replicas: bool) -> Result<Order> {
    let wrong = |problem: &str| Error::usage(format!("the stream `{}` {problem}", stream.label()));
    let number = |name: &str| match &configured[name] {
        Value::Null => Ok(0),
        given => given.as_u64().ok_or_else(|| wrong(&format!("has a `{name}` that is no count"))),
    };
    let mode = match configured["destination_sync_mode"].as_str() {
        Some("append") => Mode::Append,
        Some("overwrite") => Mode::Overwrite,
        Some("append_dedup") if stream.key.is_empty() => return Err(wrong("is deduplicated, but has no primary key")),
        Some("append_dedup") => Mode::Dedup,
        _ => return Err(wrong("needs a `destination_sync_mode` of append, overwrite or append_dedup")),
    };
    let (generation, minimum) = (number("generation_id")?, number("minimum_generation_id")?);
    if minimum != 0 && minimum != generation {
        return Err(wrong("asks to keep some older generations and not others")
            .with_hint("`minimum_generation_id` is 0, or equals `generation_id`"));
    }
    if u32::try_from(generation).is_err() {
        return Err(wrong("has a `generation_id` beyond 32 bits"));
    }
    let replaces = mode == Mode::Overwrite || minimum != 0;
    Ok(Order { stream: stream.label(), mode, replaces, generation, job: number("sync_id")?, wants_replicas })
}
