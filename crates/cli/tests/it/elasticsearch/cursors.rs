//! What is new, by `--cursor`.

use serde_json::{Value, json};

use super::Rig;
use super::fake::Tally;
use crate::support::for_each;

fn documents_that_tie_with_the_cursor_land_once(mapping: Value, [low, high, higher]: [Value; 3]) {
    let rig = Rig::new();
    rig.cluster.create("docs", 2, json!({"id": "long", "at": mapping}));
    let put = |ids: std::ops::Range<u64>, at: &Value| {
        rig.cluster.put("docs", ids.map(|id| (id, json!({"id": id, "at": at}))))
    };
    put(0..1, &Value::Null);
    put(1..2, &low);
    put(2..3, &high);
    assert_eq!(rig.rows_synced("--mode append --cursor at"), 3);
    put(3..5, &high);
    assert_eq!([rig.rows_synced(""), rig.rows_synced("")], [2, 0]);
    put(5..6, &high);
    put(6..8, &higher);
    assert_eq!([rig.rows_synced(""), rig.rows_synced("")], [3, 0]);
    rig.site.check_ids("docs", 0..8);
}

fn instants() -> [Value; 3] {
    ["07:00:00", "08:00:00.000400", "08:00:00.000401"].map(|time| json!(format!("2024-05-06T{time}Z")))
}

for_each!([documents_that_tie_with_the_cursor_land_once] {
    milliseconds: (json!("date"), instants()),
    nanoseconds: (json!("date_nanos"), instants()),
    epochs: (json!({"type": "date", "format": "epoch_second"}), [-5, 0, 1].map(Value::from)),
    numbers: (json!("long"), [1, 9_007_199_254_740_992_u64, 9_007_199_254_740_993].map(Value::from)),
    keywords: (json!("keyword"), ["a", "b", "b\"sort\":[1]"].map(Value::from)),
});

#[test]
fn a_cursor_follows_updates_that_raise_it_and_misses_what_comes_late() {
    let rig = Rig::new();
    rig.cluster.put("docs", (0..3).map(|id| (id, json!({"id": id, "version": 10}))));
    let running = rig.call("--cursor version --follow").start();
    let ids = "SELECT groupArraySorted(9)(id) FROM docs__current";
    rig.site.wait_for(ids, &["[0,1,2]"]);
    rig.cluster.put("docs", [(3, json!({"id": 3, "version": 9})), (0, json!({"id": 5, "version": 11}))]);
    rig.site.wait_for(ids, &["[1,2,5]"]);
    running.end_with(libc::SIGTERM).exited(0);
    rig.sync("--full", 0);
    rig.site.check(ids, &["[1,2,3,5]"]);
}

#[test]
fn a_cursor_passes_no_document_whose_shard_has_yet_to_refresh() {
    let mut rig = Rig::with_docs(2, 10);
    let (looks, _) = Tally::pair();
    let _fake = rig.fake(move |request, real| {
        if request.target == "/docs/_search" && looks.add() == 1 {
            let write = |id| format!("{{\"index\":{{\"_id\":\"{id}\"}}}}\n{{\"id\":{id}}}\n");
            real.call("POST", "/docs/_bulk", &String::from_iter((10..19).map(write)));
            // This refreshes only the shard that it writes to.
            real.call("POST", "/docs/_bulk?refresh", &write(19));
        }
        real.pass(&request)
    });
    assert_eq!([rig.rows_synced("--mode append --cursor id"), rig.rows_synced("")], [20, 0]);
    rig.site.check_ids("docs", 0..20);
}

#[test]
fn a_field_that_cannot_be_a_cursor_is_refused() {
    let rig = Rig::new();
    rig.cluster.put("docs", [(1, json!({"body": "some text"}))]);
    rig.sync("--cursor body", 2).says("`body` is of type text").briefly();
    rig.sync("--cursor bdoy", 2).says("no such column");
    rig.site.check_tables(&[]);
}
