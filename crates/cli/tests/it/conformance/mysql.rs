//! A table that is read from the binary log, or by a cursor.

use chferry_services::Restart;

use super::{Item, Subject};
use crate::databases::Source;
use crate::databases::torment::Private;
use crate::mysql::Database;
use crate::support::Site;

/// With the last revision that a row was given.
pub struct Table<const BY_LOG: bool>(Database, u32);

impl<const BY_LOG: bool> Table<BY_LOG> {
    fn within(database: Database) -> Self {
        database.sql("CREATE TABLE items (id bigint PRIMARY KEY, name text, amount bigint NOT NULL, revision int)");
        Self(database, 0)
    }
}

impl<const BY_LOG: bool> Subject for Table<BY_LOG> {
    const TELLS_OF_DELETES: bool = BY_LOG;
    const FULL_READ_HAS_A_PLACE: bool = !BY_LOG;

    fn create(site: &Site) -> Self {
        Self::within(Database::new(site))
    }

    fn create_apart(site: &Site) -> Self {
        Self::within(Database::apart(site))
    }

    fn server(&self) -> Option<&dyn Restart> {
        Some(self.0.server())
    }

    fn arguments(&self) -> String {
        self.address() + if BY_LOG { "" } else { " --cursor revision" }
    }

    fn address(&self) -> String {
        self.0.url()
    }

    fn insert(&mut self, site: &Site, items: &[Item]) {
        self.update(site, items);
    }

    fn update(&mut self, _: &Site, items: &[Item]) {
        self.1 += 1;
        let row = |item: &Item| {
            let name = item.name.as_ref().map_or("NULL".into(), |name| serde_json::json!(name).to_string());
            format!("({}, {name}, {}, {})", item.id, item.amount, self.1)
        };
        self.0.sql(&format!("REPLACE INTO items VALUES {}", Vec::from_iter(items.iter().map(row)).join(",")));
    }

    fn delete(&mut self, _: &Site, ids: &[u64]) {
        self.0.sql(&format!("DELETE FROM items WHERE id MEMBER OF ('{ids:?}')"));
    }
}
