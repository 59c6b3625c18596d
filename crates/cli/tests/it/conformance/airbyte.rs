//! A connector that gives changed rows again, and marks deleted ones as database connectors do.

use serde_json::json;

use super::{Item, Subject};
use crate::support::{Connector, Site, StreamSpec};

const STREAM: &str = "items";

pub struct Scripted(Connector);

impl Subject for Scripted {
    const TELLS_OF_DELETES: bool = true;

    fn create(site: &Site) -> Self {
        let stream = StreamSpec::new(STREAM)
            .field("id", json!({"type": "integer"}))
            .field("name", json!({"type": ["null", "string"]}))
            .field("amount", json!({"type": "integer"}))
            .field("_ab_cdc_deleted_at", json!({"type": "string"}))
            .key("id");
        Self(Connector::new(site, [stream]))
    }

    fn arguments(&self) -> String {
        format!("{} --poll-every 100ms", self.0.source())
    }

    fn address(&self) -> String {
        self.0.source()
    }

    fn insert(&mut self, site: &Site, items: &[Item]) {
        self.0.append(site, STREAM, &Vec::from_iter(items.iter().map(Item::json)));
    }

    fn update(&mut self, site: &Site, items: &[Item]) {
        self.0.remove(site, STREAM, |record| items.iter().any(|item| has_id(record, item.id)));
        self.insert(site, items);
    }

    fn delete(&mut self, site: &Site, ids: &[u64]) {
        self.0.remove(site, STREAM, |record| ids.iter().any(|id| has_id(record, *id)));
        let deletes = ids.iter().map(|id| json!({"id": id, "_ab_cdc_deleted_at": "2024-05-06T07:08:09Z"}).to_string());
        self.0.append(site, STREAM, &Vec::from_iter(deletes));
    }
}

fn has_id(record: &str, id: u64) -> bool {
    record.contains(&format!(r#"{{"id":{id},"#))
}
