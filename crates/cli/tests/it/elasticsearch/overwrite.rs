//! The default mode: one view of each index, and no reading of one that has not changed.

use serde_json::json;

use super::Rig;
use super::fake::Tally;

#[test]
fn an_index_is_read_again_exactly_when_it_has_changed() {
    let rig = Rig::with_docs(2, 10);
    assert_eq!(rig.rows_synced(""), 10);
    rig.cluster.call("POST /docs/_forcemerge?max_num_segments=1", "");
    rig.sync("", 0).says("Synced 0 rows").says("overwrite (unchanged)");
    assert_eq!(rig.rows_synced("--full"), 10);

    rig.cluster.put("docs", [(0, json!({"id": 100}))]);
    assert_eq!([rig.rows_synced(""), rig.rows_synced("")], [10, 0]);
    rig.cluster.delete("docs", [1]);
    assert_eq!(rig.rows_synced(""), 9);
    rig.site.check_ids("docs", (2..10).chain([100]));
    rig.site.sql("ALTER TABLE docs DELETE WHERE id = 100");
    assert_eq!(rig.rows_synced(""), 9);
}

#[test]
fn an_index_that_was_made_anew_with_as_many_writes_has_changed() {
    let rig = Rig::new();
    for ids in [0..5, 5..10] {
        rig.cluster.put_numbered("docs", ids.clone());
        rig.sync("", 0);
        rig.site.check_ids("docs", ids);
        rig.cluster.call("DELETE /docs", "");
    }
}

#[test]
fn tables_are_sorted_by_the_timestamp_and_never_by_the_id() {
    let rig = Rig::with_docs(1, 2);
    rig.cluster.create("logs", 1, json!({"@timestamp": "date", "a_day": "date"}));
    rig.cluster.put("logs", [(1, json!({"a_day": 1})), (2, json!({"@timestamp": 2, "a_day": 2}))]);
    for mode in ["overwrite", "append --replace"] {
        rig.sync(&format!("--mode {mode}"), 0);
        rig.site.check_table("logs", "sorting_key, total_rows", "`@timestamp`|2");
        rig.site.check_table("docs", "sorting_key", "");
    }
}

#[test]
fn writes_during_a_read_are_in_no_shard_of_its_view_and_all_in_the_next() {
    let mut rig = Rig::with_docs(3, 900);
    let (pages, seen) = Tally::pair();
    let _fake = rig.fake(move |request, real| {
        if request.turns_page() && pages.add() == 1 {
            let rewrite = (0..1000).map(|id| format!("{{\"index\":{{\"_id\":\"{id}\"}}}}\n{{\"id\":{}}}\n", id + 5000));
            real.call("POST", "/docs/_bulk?refresh", &String::from_iter(rewrite));
        }
        real.pass(&request)
    });
    rig.sync("--parallel 1", 0);
    assert!(seen.count() > 3);
    rig.site.check_ids("docs", 0..900);
    assert_eq!(rig.cluster.open_views(), 0);
    rig.sync("", 0);
    rig.site.check_ids("docs", 5000..6000);
}

#[test]
fn a_query_filters_and_is_remembered() {
    let rig = Rig::with_docs(2, 300);
    rig.sync("--query 'id:[10 TO 249]'", 0);
    rig.site.check_ids("docs", 10..250);
    rig.cluster.put_numbered("docs", [300]);
    assert_eq!([rig.rows_synced(""), rig.rows_synced("")], [240, 0]);
    rig.sync(r#"--query '{"query":{"range":{"id":{"gte":100}}}}'"#, 0);
    rig.site.check_ids("docs", 100..301);
    assert_eq!(rig.rows_synced("--query ''"), 301);

    rig.sync("--query '{broken'", 2).says("--query is not valid JSON");
    rig.sync(r#"--query '{"no_such_clause":{}}'"#, 1).says("no_such_clause").says("check --query").briefly();
    rig.site.check_ids("docs", 0..301);
}

#[test]
fn an_index_is_never_unchanged_for_a_query_that_looks_at_the_clock() {
    let rig = Rig::new();
    rig.cluster.put("logs", [(1, json!({"at": "2020-01-01"}))]);
    assert_eq!([rig.rows_synced("--query 'at:<now'"), rig.rows_synced("")], [1, 1]);
}

#[test]
fn a_rate_keeps_pages_small() {
    let mut rig = Rig::with_docs(1, 60);
    let (pages, seen) = Tally::pair();
    let _fake = rig.fake(move |request, real| {
        let size = request.json()["size"].as_u64();
        size.into_iter().for_each(|_| _ = pages.add());
        if size.is_some_and(|size| size > 50) { super::fake::refusal(400, "too_greedy") } else { real.pass(&request) }
    });
    rig.sync("--rate 50", 0);
    assert!(seen.count() > 1);
    rig.site.check_ids("docs", 0..60);
}

#[test]
fn pages_shrink_when_documents_grow() {
    let mut rig = Rig::new();
    rig.cluster.create(
        "docs",
        1,
        json!({"id": "long", "pad": {"type": "keyword", "index": false, "doc_values": false}}),
    );
    rig.cluster.put_numbered("docs", 0..300);
    rig.cluster.put("docs", (300..400).map(|id| (id, json!({"id": id, "pad": "x".repeat(100_000)}))));
    let (small_pages, seen) = Tally::pair();
    let _fake = rig.fake(move |request, real| {
        request.json()["size"].as_u64().filter(|size| *size < 50).into_iter().for_each(|_| _ = small_pages.add());
        real.pass(&request)
    });
    rig.sync("--memory 64MB", 0);
    assert!(seen.count() > 1);
    rig.site.check("SELECT uniqExact(id), count(), sum(length(pad)) FROM docs", &["400|400|10000000"]);
}
