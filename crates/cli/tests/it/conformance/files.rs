//! A file that grows by inserts, and is rewritten for anything else.

use super::{Item, Subject};
use crate::support::Site;

const FILE: &str = "items.jsonl";

pub struct JsonLines(Vec<Item>);

impl Subject for JsonLines {
    const TELLS_OF_DELETES: bool = false;

    fn create(site: &Site) -> Self {
        site.write(FILE, "");
        Self(Vec::new())
    }

    fn arguments(&self) -> String {
        format!("{FILE} --key id")
    }

    fn address(&self) -> String {
        FILE.into()
    }

    fn insert(&mut self, site: &Site, items: &[Item]) {
        self.0.extend_from_slice(items);
        site.append(FILE, lines(items));
    }

    fn update(&mut self, site: &Site, items: &[Item]) {
        for item in items {
            self.0.iter_mut().find(|old| old.id == item.id).unwrap().clone_from(item);
        }
        site.write(FILE, lines(&self.0));
    }

    fn delete(&mut self, site: &Site, ids: &[u64]) {
        self.0.retain(|item| !ids.contains(&item.id));
        site.write(FILE, lines(&self.0));
    }
}

fn lines(items: &[Item]) -> String {
    items.iter().map(|item| item.json() + "\n").collect()
}
