//! A table that is read from the log, or by a cursor.

use chferry_services::Restart;

use super::{Item, Subject};
use crate::databases::torment::Private;
use crate::postgres::Database;
use crate::support::Site;

pub struct Table<const BY_LOG: bool>(Database);

impl<const BY_LOG: bool> Table<BY_LOG> {
    fn within(database: Database) -> Self {
        database.sql("CREATE TABLE items (id int8 PRIMARY KEY, name text, amount int8 NOT NULL, revision serial)");
        Self(database)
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

    fn insert(&mut self, _: &Site, items: &[Item]) {
        self.0.sql(&format!("INSERT INTO items SELECT id, name, amount FROM {}", rows(items)));
    }

    fn update(&mut self, _: &Site, items: &[Item]) {
        let changes = "name = new.name, amount = new.amount, revision = DEFAULT";
        self.0.sql(&format!("UPDATE items SET {changes} FROM {} WHERE items.id = new.id", rows(items)));
    }

    fn delete(&mut self, _: &Site, ids: &[u64]) {
        self.0.sql(&format!("DELETE FROM items WHERE id = ANY (ARRAY{ids:?})"));
    }
}

fn rows(items: &[Item]) -> String {
    format!(
        "json_populate_recordset(NULL::items, $$[{}]$$) new",
        Vec::from_iter(items.iter().map(Item::json)).join(",")
    )
}
