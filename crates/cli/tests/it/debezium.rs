//! `--format debezium`, and the history tables that only change events can put to the test.

mod history;
mod order;
mod random;
mod shapes;
mod values;

use serde_json::{Value, json};

use crate::support::Site;

const NULL: Value = Value::Null;
const UNCHANGED: &str = "__debezium_unavailable_value";
const SYNC: &str = "sync events.jsonl --format debezium --into {db}.orders";
const CURRENT: &str = "SELECT * FROM orders__current ORDER BY id";

/// A Postgres event. Ten of them share each millisecond.
fn event(op: &str, lsn: u64, before: Value, after: Value) -> Value {
    let source = json!({"ts_ms": 1000 + lsn / 10, "db": "shop", "schema": "public", "table": "orders", "lsn": lsn});
    json!({"before": before, "after": after, "source": source, "op": op, "ts_ms": 5})
}

fn row(op: &str, lsn: u64, id: u64, note: impl Into<Value>) -> Value {
    event(op, lsn, NULL, json!({"id": id, "note": note.into()}))
}

fn delete(lsn: u64, id: u64) -> Value {
    event("d", lsn, json!({"id": id, "note": null}), NULL)
}

fn truncate(lsn: u64) -> Value {
    event("t", lsn, NULL, NULL)
}

fn lines(events: &[impl ToString]) -> String {
    events.iter().map(|event| event.to_string() + "\n").collect()
}

/// Appends the events to the site's file, and syncs that.
#[track_caller]
fn load(site: &Site, events: &[impl ToString], flags: &str, status: i32) -> crate::support::Ended {
    site.append("events.jsonl", lines(events));
    site.run(&format!("{SYNC} {flags}"), status)
}
