//! A collection that is read by its change stream, or by a cursor.

use chferry_services::Restart;
use chferry_services::mongodb::bson::{Document, doc};

use super::{Item, Subject};
use crate::databases::Source;
use crate::databases::torment::Private;
use crate::mongodb::Database;
use crate::support::Site;

/// With the last revision that a document was given.
pub struct Collection<const BY_LOG: bool>(Database, i32);

impl<const BY_LOG: bool> Collection<BY_LOG> {
    fn revise(&mut self, items: &[Item]) -> Vec<Document> {
        self.1 += 1;
        let document = |Item { id, name, amount }: &Item| {
            doc! {"_id": *id as i64, "id": *id as i64, "name": name, "amount": amount, "revision": self.1}
        };
        items.iter().map(document).collect()
    }
}

impl<const BY_LOG: bool> Subject for Collection<BY_LOG> {
    const TELLS_OF_DELETES: bool = BY_LOG;
    const FULL_READ_HAS_A_PLACE: bool = !BY_LOG;

    fn create(site: &Site) -> Self {
        Self(Database::new(site), 0)
    }

    fn create_apart(site: &Site) -> Self {
        Self(Database::apart(site), 0)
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
        let documents = self.revise(items);
        self.0.insert("items", documents);
    }

    fn update(&mut self, _: &Site, items: &[Item]) {
        let update = |document: Document| doc! {"q": {"_id": document.get("_id")}, "u": {"$set": &document}};
        let updates = Vec::from_iter(self.revise(items).into_iter().map(update));
        self.0.run(doc! {"update": "items", "updates": updates});
    }

    fn delete(&mut self, _: &Site, ids: &[u64]) {
        self.0.delete("items", doc! {"_id": {"$in": Vec::from_iter(ids.iter().map(|id| *id as i64))}});
    }
}
