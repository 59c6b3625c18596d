//! Snapshots in ranges, and cursors.

use chferry_pipeline::failpoint::Failpoint;
use chferry_services::mongodb::bson::{Bson, DateTime, doc, oid::ObjectId};

use super::Pair;

#[test]
fn ranges_over_ids_of_several_types_give_each_document_once_through_a_kill() {
    let id = |n: i32| [Bson::from(n), format!("id {n}").into(), ObjectId::new().into()][n as usize % 3].clone();
    let pair = Pair::with((0..1500).map(|n| doc! {"_id": id(n), "id": n, "pad": "x".repeat(24_000)}));
    let options = "--memory 32MB --parallel 3 --mode append";
    pair.call_sync(options).killed_at(Failpoint::AfterCheckpoint, 3).run().killed();
    // Both the change stream and the rest of the snapshot have the new one.
    pair.source.insert("t", [doc! {"id": 1500}]);
    pair.source.delete("t", doc! {"_id": 0});
    pair.sync(options, 0);
    // The second run went on, and did not start over.
    pair.check("SELECT length(pad) FROM t WHERE id = 0", &["24000"]);
    pair.check_ids("t", 0..1501);
}

#[test]
fn documents_that_share_a_cursors_value_land_once_each() {
    let at = |id: i32, millis| doc! {"id": id, "at": DateTime::from_millis(millis)};
    let pair = Pair::with([doc! {"id": 0}, at(1, 400)]);
    pair.source.run(doc! {"create": "v", "viewOn": "t", "pipeline": []});
    pair.source.run(doc! {"create": "series", "timeseries": {"timeField": "at"}});
    pair.source.insert("series", [at(1, 400)]);
    pair.sync("--mode append --cursor at --stream t --stream v --stream series", 0);
    for documents in [vec![at(2, 400), at(3, 401)], vec![at(4, 401)]] {
        pair.source.insert("t", documents.clone());
        pair.source.insert("series", documents.clone());
        assert_eq!(pair.sync("--json", 0).json()["rows"], 3 * documents.len());
    }
    pair.check_ids("t", 0..5);
    pair.check_ids("v", 0..5);
    pair.check_ids("series", 1..5);
    pair.sync("--into {db}.other --stream v --mode append", 2).says("view or a time series");
    pair.sync("--into {db}.other --stream t --mode dedup --key id", 2).says("by `_id` alone");
}
