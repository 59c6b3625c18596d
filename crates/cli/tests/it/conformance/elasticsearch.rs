//! An index of two shards, whose documents have their `id` as `_id` too.

use chferry_services::Restart;
use serde_json::json;

use super::{Item, Subject};
use crate::elasticsearch::Cluster;
use crate::support::Site;

pub struct Index(Cluster);

impl Subject for Index {
    const TELLS_OF_DELETES: bool = false;

    fn create(_: &Site) -> Self {
        let cluster = Cluster::borrow();
        cluster.create("items", 2, json!({"id": "long", "name": "keyword", "amount": "long"}));
        Self(cluster)
    }

    fn server(&self) -> Option<&dyn Restart> {
        Some(self.0.server())
    }

    fn arguments(&self) -> String {
        self.0.url()
    }

    fn address(&self) -> String {
        self.0.url()
    }

    fn insert(&mut self, _: &Site, items: &[Item]) {
        self.0.put("items", items.iter().map(|item| (item.id, item.json())));
    }

    fn update(&mut self, site: &Site, items: &[Item]) {
        self.insert(site, items);
    }

    fn delete(&mut self, _: &Site, ids: &[u64]) {
        self.0.delete("items", ids.iter().copied());
    }
}
