//! Random writes under random kills.

use std::time::Duration;

use chferry_services::Restart;
use chferry_services::mongodb::bson::{Bson, Document, doc, oid::ObjectId};
use chferry_services::mongodb::error::{ErrorKind, Result};
use chferry_services::mongodb::sync::ClientSession;

use super::{Database, Pair, private};
use crate::databases::in_both_modes;
use crate::databases::torment::{self, Body, Private, ROWS, Tormented, Transaction, Write};
use crate::support::{Server, Site};

impl Tormented for Database {
    fn write(&self, transactions: &[Transaction]) {
        let mut session = self.server.client.start_session().run().unwrap();
        for transaction in transactions {
            if let Err(error) = self.transact(&mut session, transaction) {
                let is_expected =
                    !error.labels().is_empty() || matches!(*error.kind, ErrorKind::Io(_) | ErrorKind::Command(_));
                assert!(is_expected, "{error}");
                let _ = session.abort_transaction().run();
            }
            std::thread::sleep(Duration::from_millis(30));
        }
    }

    fn add_tier(&self, table: &str) -> bool {
        self.collection(table).update_many(doc! {"id": {"$lt": 1000}}, doc! {"$set": {"tier": 7}}).run().is_ok()
    }
}

impl Private for Database {
    fn apart(site: &Site) -> Self {
        Self { server: private("--oplogSize=1000"), name: site.database.clone() }
    }

    fn server(&self) -> &dyn Restart {
        &*self.server
    }
}

impl Database {
    fn transact(&self, session: &mut ClientSession, transaction: &Transaction) -> Result<()> {
        session.start_transaction().run()?;
        for (table, write) in &transaction.writes {
            let table = self.collection(table);
            let (filter, update, upsert) = match *write {
                Write::Insert(id, n, body) => {
                    (doc! {"_id": id}, doc! {"$setOnInsert": {"id": id, "n": n, "body": text(body)}}, true)
                }
                Write::SetNumber(id, n) => (doc! {"_id": id}, doc! {"$set": {"n": n}}, false),
                Write::ClearNumbers(id) => {
                    (doc! {"_id": {"$gte": id, "$lte": id + 5}}, doc! {"$unset": {"n": 1}}, false)
                }
                Write::SetBody(id, body) => (doc! {"_id": id}, doc! {"$set": {"body": text(body)}}, false),
                // An id cannot change, so the document takes the other's place.
                Write::Move(id, other) => {
                    if let Some(mut moved) = table.find_one_and_delete(doc! {"_id": id}).session(&mut *session).run()? {
                        moved.extend(doc! {"_id": other, "id": other});
                        table.replace_one(doc! {"_id": other}, moved).upsert(true).session(&mut *session).run()?;
                    }
                    continue;
                }
                Write::Delete(_) | Write::Truncate => {
                    let filter = if let Write::Delete(id) = write {
                        doc! {"_id": id}
                    } else {
                        doc! {}
                    };
                    table.delete_many(filter).session(&mut *session).run()?;
                    continue;
                }
            };
            table.update_many(filter, update).upsert(upsert).session(&mut *session).run()?;
        }
        self.collection("ledger").insert_one(ledger_entry()).session(&mut *session).run()?;
        if transaction.commits { session.commit_transaction().run() } else { session.abort_transaction().run() }
    }
}

fn ledger_entry() -> Document {
    doc! {"id": ObjectId::new().to_hex()}
}

fn text(body: Body) -> Bson {
    match body {
        Body::Null => Bson::Null,
        Body::Short => "short".into(),
        Body::Long(seed) => format!("{seed} ").repeat(500).into(),
    }
}

/// One mode looks documents up after an update, and the other has the server keep them.
fn random_changes_end_equal(mode: &str) {
    let pair = Pair::apart(private("--oplogSize=1000"), Site::on(Server::private()).proxied());
    let document = |id: u32| doc! {"_id": id, "id": id, "n": 0, "body": text(if id.is_multiple_of(5) { Body::Long(id) } else { Body::Short })};
    pair.source.run(doc! {"create": "kept", "changeStreamPreAndPostImages": {"enabled": mode.ends_with("history")}});
    pair.source.insert("kept", (0..ROWS).map(document));
    pair.source.insert("emptied", (0..ROWS).step_by(300).map(document));
    pair.source.insert("ledger", [ledger_entry()]);
    torment::random_changes_end_equal(&pair, mode);
}

in_both_modes!([random_changes_end_equal]);
