//! What a change stream gives, and what is done when it no longer can.

use chferry_services::mongodb::bson::doc;

use super::{Pair, numbered, private};
use crate::support::{Site, wait_until};

#[test]
fn a_history_has_each_change_once_and_in_order() {
    let pair = Pair::with(numbered([9]));
    pair.source.run(doc! {"collMod": "t", "changeStreamPreAndPostImages": {"enabled": true}});
    pair.sync("--mode history", 0);
    let (t, mut session) = (pair.source.collection("t"), pair.source.server.client.start_session().run().unwrap());
    session.start_transaction().run().unwrap();
    t.insert_many(numbered([1, 2])).session(&mut session).run().unwrap();
    t.update_one(doc! {"_id": 1}, doc! {"$inc": {"n": 10}}).session(&mut session).run().unwrap();
    t.replace_one(doc! {"_id": 1}, doc! {"other": "new"}).session(&mut session).run().unwrap();
    t.delete_one(doc! {"_id": 9}).session(&mut session).run().unwrap();
    session.commit_transaction().run().unwrap();
    for _ in 0..2 {
        pair.sync("", 0);
        let changes = ["r|9|9|NULL", "c|1|1|NULL", "c|2|2|NULL", "u|1|11|NULL", "u|1|NULL|new", "d|9|NULL|NULL"];
        pair.check("SELECT __op, _id, n, other FROM t ORDER BY __version", &changes);
    }
}

#[test]
fn a_huge_update_lands_whole_and_an_updated_document_that_is_gone_stays_gone() {
    let pair = Pair::with(numbered(1..=3));
    pair.sync("--mode dedup", 0);
    pair.source.set("t", 1, doc! {"body": "x".repeat(10 << 20)});
    pair.source.set("t", 2, doc! {"n": 0});
    pair.source.set("t", 3, doc! {"n": 0});
    pair.source.delete("t", doc! {"_id": 2});
    pair.sync("--memory 64MB", 0);
    pair.check("SELECT _id, n, length(body) FROM t__current ORDER BY _id", &["1|1|10485760", "3|0|NULL"]);
}

#[test]
fn collections_that_come_go_and_are_renamed_are_followed() {
    let pair = Pair::with(numbered(1..=3));
    pair.source.run(doc! {"create": "empty"});
    let mut running = pair.follow("");
    pair.wait_until_equal(&mut running, "t", "_id, n");
    pair.source.insert("empty", numbered([1]));
    pair.wait_until_equal(&mut running, "empty", "_id, n");
    pair.source.insert("u", numbered(3..=5));
    pair.wait_until_equal(&mut running, "u", "_id, n");
    let [from, to] = ["u", "t"].map(|name| format!("{}.{name}", pair.source.name));
    let rename = doc! {"renameCollection": from, "to": to, "dropTarget": true};
    pair.source.server.client.database("admin").run_command(rename).run().unwrap();
    pair.wait_until_equal(&mut running, "t", "_id, n");
    pair.source.run(doc! {"dropDatabase": 1});
    pair.source.insert("t", numbered([7]));
    pair.wait_until_equal(&mut running, "t", "_id, n");
    running.end_with(libc::SIGTERM).exited(0).says("dropped or renamed");
    pair.check("SELECT _id FROM u__current ORDER BY _id", &["3", "4", "5"]);

    pair.source.run(doc! {"drop": "t"});
    pair.source.insert("t", numbered([8]));
    pair.sync("", 0).says("created anew");
    pair.check_equal("t", "_id, n");
}

#[test]
fn an_append_takes_the_documents_of_a_new_collection_and_stops_where_old_ones_would_come_again() {
    let pair = Pair::with(numbered([1]));
    pair.sync("--mode append", 0);
    pair.source.run(doc! {"drop": "t"});
    pair.source.insert("t", numbered([2]));
    pair.sync("", 3).says("another table now");
    for names in [["t", "u"], ["u", "t"]] {
        let [from, to] = names.map(|name| format!("{}.{name}", pair.source.name));
        let rename = doc! {"renameCollection": from, "to": to};
        pair.source.server.client.database("admin").run_command(rename).run().unwrap();
    }
    pair.sync("", 1).says("without repeating rows").says("--resync");
    pair.check("SELECT _id FROM t ORDER BY _id", &["1", "2"]);
}

#[test]
fn an_idle_sync_keeps_up_with_the_oplog_and_one_that_has_lost_its_place_stops() {
    let server = private("--oplogSize=1 --syncdelay=1 --setParameter=minSnapshotHistoryWindowInSeconds=1");
    let pair = Pair::apart(server, Site::new());
    let oplog =
        pair.source.server.client.database("local").collection::<chferry_services::mongodb::bson::Document>("oplog.rs");
    let roll_over = || {
        let now = pair.source.run(doc! {"ping": 1}).get_timestamp("operationTime").unwrap();
        wait_until("the oplog has rolled over", || {
            pair.source.insert("busy", [doc! {"pad": "x".repeat(100_000)}]);
            std::thread::sleep(std::time::Duration::from_millis(50));
            oplog.find_one(doc! {}).run().unwrap().unwrap().get_timestamp("ts").unwrap() > now
        });
    };
    pair.source.insert("t", numbered(1..=3));
    let mut running = pair.follow("--stream t");
    pair.wait_until_equal(&mut running, "t", "_id, n");
    roll_over();
    running.end_with(libc::SIGTERM).exited(0);
    pair.source.insert("t", numbered([4]));
    pair.sync("", 0).never_says("snapshot");
    pair.check_equal("t", "_id, n");

    pair.source.delete("t", doc! {"_id": 1});
    roll_over();
    pair.sync("", 1).says("oplog no longer reaches").says("--resync").briefly();
    pair.check("SELECT count() FROM t__current", &["4"]);
    pair.sync("--resync", 0);
    pair.check_equal("t", "_id, n");
}
