//! MongoDB as a source, on a real server.

mod access;
mod changes;
mod random;
mod snapshots;
mod types;

use std::sync::Arc;

use chferry_services::MongoDb;
use chferry_services::mongodb::bson::{Bson, Document, doc};
use chferry_services::mongodb::sync::Collection;

use crate::databases::{self, Shared, Source};
use crate::support::Site;

type Pair = databases::Pair<Database>;

/// One test's own database.
pub struct Database {
    server: Arc<MongoDb>,
    name: String,
}

/// A replica set for one test, which may restart it.
fn private(settings: &str) -> Arc<MongoDb> {
    Arc::new(MongoDb::start(&format!("--replSet=set {settings}")).unwrap())
}

impl Database {
    /// On the replica set that all tests share.
    pub fn new(site: &Site) -> Self {
        static SHARED: Shared<MongoDb> = Shared::new();
        Self { server: SHARED.get(|| private("--oplogSize=1000")), name: site.database.clone() }
    }

    fn collection(&self, name: &str) -> Collection<Document> {
        self.server.client.database(&self.name).collection(name)
    }

    #[track_caller]
    pub fn run(&self, command: Document) -> Document {
        let reply = self.server.client.database(&self.name).run_command(command).run().unwrap();
        assert!(!reply.contains_key("writeErrors"), "{reply}");
        reply
    }

    #[track_caller]
    pub fn insert(&self, collection: &str, documents: impl IntoIterator<Item = Document>) {
        self.collection(collection).insert_many(documents).run().unwrap();
    }

    #[track_caller]
    fn set(&self, collection: &str, id: i32, fields: Document) {
        self.collection(collection).update_one(doc! {"_id": id}, doc! {"$set": fields}).run().unwrap();
    }

    #[track_caller]
    pub fn delete(&self, collection: &str, filter: Document) {
        self.collection(collection).delete_many(filter).run().unwrap();
    }
}

impl Source for Database {
    fn url(&self) -> String {
        self.server.url(&self.name)
    }

    /// For integers and text.
    fn rows(&self, table: &str, columns: &str) -> Vec<String> {
        let row = |document: Document| {
            let cell = |name| match document.get(name) {
                None | Some(Bson::Null) => "NULL".into(),
                Some(Bson::String(text)) => text.clone(),
                Some(other) => other.to_string(),
            };
            Vec::from_iter(columns.split(", ").map(cell)).join("|")
        };
        self.collection(table).find(doc! {}).run().unwrap().map(|document| row(document.unwrap())).collect()
    }
}

impl Pair {
    /// The documents go into the collection `t`.
    #[track_caller]
    fn with(documents: impl IntoIterator<Item = Document>) -> Self {
        let site = Site::new();
        let source = Database::new(&site);
        source.insert("t", documents);
        Self { source, site }
    }

    fn apart(server: Arc<MongoDb>, site: Site) -> Self {
        Self { source: Database { server, name: site.database.clone() }, site }
    }
}

fn numbered(ids: impl IntoIterator<Item = i32>) -> impl Iterator<Item = Document> {
    ids.into_iter().map(|id| doc! {"_id": id, "n": id})
}
