//! What is new, by sequence numbers. The conformance suite has the basics.

use serde_json::json;

use super::Rig;
use super::fake::{Tally, refusal};
use crate::support::wait_until;

#[test]
fn late_and_updated_documents_arrive_but_deletes_do_not() {
    let rig = Rig::new();
    rig.cluster.create("docs", 2, json!({"@timestamp": "date", "id": "long"}));
    rig.cluster.put("docs", (0..4).map(|id| (id, json!({"@timestamp": "2024-05-06", "id": id}))));
    rig.sync("--mode history", 0);
    rig.cluster.put("docs", [(0, 10), (4, 4)].map(|(key, id)| (key, json!({"@timestamp": "1999-01-01", "id": id}))));
    rig.cluster.delete("docs", [1]);
    assert_eq!(rig.rows_synced(""), 2);
    rig.site.check_ids("docs__current", [10, 1, 2, 3, 4]);
    rig.site.check("SELECT __op, count() FROM docs GROUP BY 1 ORDER BY 1", &["r|4", "u|2"]);
}

#[test]
fn a_document_that_is_updated_before_the_first_load_reaches_it_is_not_missing() {
    let mut rig = Rig::with_docs(1, 300);
    let (searches, seen) = Tally::pair();
    let _fake = rig.fake(move |request, real| {
        if request.target.contains("_search") && searches.add() == 1 {
            real.call("PUT", "/docs/_doc/7?refresh", r#"{"id":1007}"#);
        }
        real.pass(&request)
    });
    assert_eq!([rig.rows_synced("--mode append"), rig.rows_synced("")], [300, 0]);
    assert!(seen.count() > 1);
    rig.site.check_ids("docs", (0..300).filter(|id| *id != 7).chain([1007]));
}

#[test]
fn a_write_that_not_every_copy_has_yet_waits_for_the_next_run() {
    let mut rig = Rig::with_docs(1, 10);
    let (calls, is_settled) = Tally::pair();
    let _fake = rig.fake(move |request, real| {
        real.edit(&request, |reply| match reply.pointer_mut("/indices/docs/shards/0/0/seq_no/global_checkpoint") {
            Some(checkpoint) if calls.count() == 0 => *checkpoint = json!(6),
            _ => {}
        })
    });
    assert_eq!([rig.rows_synced("--into {db}.whole"), rig.rows_synced("--into {db}.whole")], [10, 10]);
    rig.sync("--mode append", 0).says("Synced 7 rows").says("not safe on every copy yet");
    is_settled.add();
    assert_eq!(rig.rows_synced(""), 3);
    rig.site.check_ids("docs", 0..10);
}

#[test]
fn a_run_has_the_writes_before_it_although_the_translog_is_asynchronous() {
    let rig = Rig::new();
    let settings = json!({"number_of_replicas": 0, "translog": {"durability": "async", "sync_interval": "2s"}});
    rig.cluster.call("PUT /docs", json!({"settings": settings}));
    for ids in [0..10, 10..20] {
        rig.cluster.put_numbered("docs", ids);
        assert_eq!(rig.rows_synced("--mode append"), 10);
    }
}

#[test]
fn an_interrupted_first_load_goes_on_from_its_last_window() {
    let mut rig = Rig::with_docs(1, 250);
    let (failures, seen) = Tally::pair();
    let (first_windows, rereads) = Tally::pair();
    let _fake = rig.fake(move |request, real| match request.json().pointer("/query/bool/filter/0/range/_seq_no/gt") {
        Some(after) if *after != -1 && failures.add() == 1 => refusal(500, "broken"),
        Some(after) if *after == -1 && failures.count() > 0 => real.pass(&request).inspect(|_| _ = first_windows.add()),
        _ => real.pass(&request),
    });
    rig.sync("--mode append --rate 100", 1);
    rig.site.check("EXISTS docs", &["0"]);
    rig.sync("--mode append", 0);
    assert_eq!((seen.count() > 1, rereads.count()), (true, 0));
    rig.site.check_ids("docs", 0..250);
}

#[test]
fn an_index_that_was_made_anew_is_read_from_its_start_and_outranks_the_old() {
    let rig = Rig::with_docs(1, 10);
    rig.sync("--mode dedup", 0);
    rig.cluster.call("DELETE /docs", "");
    rig.cluster.put("docs", [(9, json!({"id": 109})), (10, json!({"id": 10}))]);
    rig.sync("", 3).says("`docs` was replaced").says("--resync");
    rig.site.check_ids("docs__current", (0..9).chain([109, 10]));
    assert_eq!(rig.rows_synced(""), 0);
}

#[test]
fn a_changed_query_or_cursor_is_not_taken_in_silence() {
    let rig = Rig::with_docs(1, 10);
    assert_eq!(rig.rows_synced("--mode dedup --query 'id:<5'"), 5);
    rig.sync("--query 'id:<8'", 3).says("--query has changed");
    rig.sync("--cursor id", 2).says("by sequence numbers so far");
    assert_eq!(rig.rows_synced("--cursor id --resync"), 8);
}

#[test]
fn following_picks_up_rolled_over_indices_and_outlasts_retention() {
    let rig = Rig::new();
    rig.cluster.create_data_stream("logs-app");
    rig.cluster.log("logs-app", 0..10);
    let running = rig.call("--stream 'logs-*' --into {db}.logs --mode append --follow").start();
    let totals = "SELECT count(), uniqExact(id) FROM logs";
    rig.site.wait_for(totals, &["10|10"]);
    rig.cluster.log("logs-app", 10..15);
    rig.cluster.call("POST /logs-app/_rollover", "");
    rig.cluster.log("logs-app", 15..20);
    rig.cluster.put_numbered("logs-other", 20..25);
    rig.site.wait_for(totals, &["25|25"]);
    rig.cluster.call("DELETE /.ds-logs-app-000001", "");
    rig.cluster.log("logs-app", 25..30);
    rig.site.wait_for(totals, &["30|30"]);
    running.end_with(libc::SIGTERM).exited(0).says("Synced 30 rows");
    assert_eq!(rig.rows_synced("--into {db}.logs"), 0);
}

#[test]
fn following_outlasts_a_time_without_any_index() {
    let mut rig = Rig::new();
    rig.cluster.put_numbered("logs-1", 0..3);
    let (empty_listings, seen) = Tally::pair();
    let _fake = rig.fake(move |request, real| {
        real.edit(&request, |reply| {
            if request.target.starts_with("/*?") && reply.get("logs-1").is_none() {
                empty_listings.add();
            }
        })
    });
    let running = rig.call("--stream 'logs-*' --into {db}.logs --mode append --follow").start();
    rig.site.wait_for("SELECT count() FROM logs", &["3"]);
    rig.cluster.call("DELETE /logs-1", "");
    wait_until("chferry has looked for indices again", || seen.count() >= 3);
    rig.cluster.put_numbered("logs-2", 3..6);
    rig.site.wait_for("SELECT count() FROM logs", &["6"]);
    running.end_with(libc::SIGTERM).exited(0);
    rig.site.check_ids("logs", 0..6);
}

#[test]
fn in_airbytes_layout_several_values_are_json_text_and_the_latest_write_wins() {
    let rig = Rig::new();
    rig.cluster.create("docs", 1, json!({"tag": "keyword", "n": "long"}));
    rig.cluster.put("docs", [(1, json!({"tag": "a", "n": [1]})), (2, json!({"tag": "old"}))]);
    rig.sync("--layout airbyte --mode dedup", 0);
    rig.cluster.put("docs", [(2, json!({"tag": ["b", "c"], "n": [2, 3]}))]);
    rig.sync("", 3);
    let rows = "SELECT tag, n, JSONExtractRaw(_airbyte_meta, 'rescued', 'n') FROM docs FINAL ORDER BY _id";
    rig.site.check(rows, &["a|1|", r#"["b","c"]|NULL|[2,3]"#]);
}
