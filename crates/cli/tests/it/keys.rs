//! Keys, cursors and deletes: which version of a row wins.

use chferry_pipeline::failpoint::Failpoint;
use serde_json::json;

use crate::support::{Feed, StreamSpec, Via, for_each};

fn at(id: u64, time: &str) -> String {
    format!(r#"{{"id":{id},"at":"2024-05-06T{time}Z"}}"#)
}

fn rows_that_share_a_cursor_value_land_once_each(via: Via) {
    for options in ["--mode append --cursor at", "--cursor at --key id"] {
        let mut feed = Feed::new(via).with(&[at(1, "08:00:00.000400")]);
        feed.sync(options, 0);
        feed.add(&[at(2, "08:00:00.000400"), at(3, "08:00:00.000401")]);
        feed.sync("", 0);
        feed.sync("", 0);
        feed.check_ids("events", 1..=3);
    }
}

fn a_late_row_with_an_earlier_cursor_is_not_missed(via: Via) {
    let mut feed = Feed::new(via).with(&[at(2, "08:01:00")]);
    feed.sync("--cursor at --key id", 0);
    feed.add(&[at(1, "08:00:00")]);
    feed.sync("", 0);
    feed.check_ids("events__current", 1..=2);
}

fn the_highest_cursor_wins_within_and_across_runs(via: Via) {
    let mut feed = Feed::new(via).with(&[at(1, "09:00:00"), at(1, "08:00:00"), at(2, "08:00:00")]);
    feed.sync("--cursor at --key id", 0);
    feed.add(&[at(1, "08:30:00"), at(2, "10:00:00")]);
    feed.sync("", 0);
    feed.check("SELECT id, toHour(at) FROM events__current ORDER BY id", &["1|9", "2|10"]);
}

fn without_a_cursor_or_in_a_tie_the_later_record_wins(via: Via) {
    for options in ["--key id --mode dedup", "--key id --cursor n"] {
        let mut feed = Feed::new(via).with(&[r#"{"id":1,"n":5,"v":"c"}"#, r#"{"id":1,"n":5,"v":"b"}"#]);
        feed.sync(options, 0);
        feed.check("SELECT v FROM events__current", &["b"]);
        feed.add(&[r#"{"id":1,"n":5,"v":"a"}"#]);
        feed.sync("", 0);
        feed.check("SELECT v FROM events__current", &["a"]);
    }
}

fn rows_without_a_key_are_never_folded(via: Via) {
    let feed = Feed::new(via).with(&[r#"{"v":"a"}"#, r#"{"v":"a"}"#, r#"{"v":"b"}"#]);
    feed.sync("--mode dedup --follow", 2).says("events").says("--key").says("--mode append");
    feed.check_tables(&[]);
    let running = feed.call_sync("--follow").start();
    feed.wait_for("SELECT v FROM events ORDER BY v", &["a", "a", "b"]);
    running.end_with(libc::SIGTERM).exited(0);
    feed.check_table("events", "engine", "MergeTree");
}

fn a_record_without_its_key_is_rejected_whole(via: Via) {
    let feed =
        Feed::new(via).with(&[r#"{"a":1,"b":"x"}"#, r#"{"a":1,"b":"y"}"#, r#"{"a":null,"b":"x"}"#, r#"{"a":2}"#]);
    assert_eq!(feed.sync("--mode dedup --key a,b --json", 3).json()["rejected"], 2);
    feed.check("SELECT a, b FROM events__current ORDER BY b", &["1|x", "1|y"]);
    let sql = r#"SELECT reason, record LIKE '%{"a":2}%' OR record LIKE '%{"a":null,"b":"x"}%' FROM events__rejects ORDER BY 1"#;
    feed.check(sql, &["no value for `a`|1", "no value for `b`|1"]);
}

fn a_dedup_table_is_sorted_and_partitioned_by_its_key_alone(via: Via) {
    let mut feed = Feed::new(via).with(&[r#"{"id":1,"seen":"2024-05-06"}"#]);
    for options in ["--partition-by toYYYYMM(seen)", "--order-by seen,id"] {
        feed.sync(&format!("--mode dedup --key id {options}"), 2).says("seen");
        feed.check("SHOW TABLES", &[]);
    }
    feed.sync("--mode dedup --key id --partition-by 'id % 4'", 0);
    feed.add(&[r#"{"id":1,"seen":"2024-06-06"}"#]);
    feed.sync("", 0);
    feed.sql("OPTIMIZE TABLE events FINAL");
    feed.check("SELECT id, seen, _partition_id FROM events", &["1|2024-06-06|1"]);
}

for_each!([
    rows_that_share_a_cursor_value_land_once_each,
    a_late_row_with_an_earlier_cursor_is_not_missed,
    the_highest_cursor_wins_within_and_across_runs,
    without_a_cursor_or_in_a_tie_the_later_record_wins,
    rows_without_a_key_are_never_folded,
    a_record_without_its_key_is_rejected_whole,
    a_dedup_table_is_sorted_and_partitioned_by_its_key_alone,
] {
    file: (Via::File),
    airbyte: (Via::Airbyte),
});

/// A database's changes, after its row 5 has been synced. The key and the cursor make dedup the default.
fn changes(records: &[String]) -> Feed {
    let stream =
        StreamSpec::new("events").field("_ab_cdc_deleted_at", json!({"type": "string"})).key("id").cursor("lsn");
    let feed = Feed::declared(stream).with(&[upsert(5, 1, "first")]);
    feed.sync("--type v=String", 0);
    feed.with(records)
}

fn upsert(id: u64, lsn: u64, value: &str) -> String {
    json!({"id": id, "lsn": lsn, "v": value, "_ab_cdc_deleted_at": null}).to_string()
}

fn delete(id: u64) -> String {
    json!({"id": id, "_ab_cdc_deleted_at": "2024-05-06T07:08:09Z"}).to_string()
}

#[test]
fn changes_of_one_transaction_apply_in_order() {
    let feed = changes(&[
        upsert(1, 2, "a"),
        upsert(1, 2, "b"),
        delete(1),
        upsert(2, 2, "c"),
        delete(2),
        upsert(2, 2, "d"),
        delete(9),
    ]);
    feed.sync("", 0);
    for _ in 0..2 {
        feed.check("SELECT id, v FROM events__current ORDER BY id", &["2|d", "5|first"]);
        feed.sql("OPTIMIZE TABLE events FINAL");
    }
}

#[test]
fn a_row_that_was_deleted_and_inserted_again_survives_a_replay() {
    let feed = changes(&[delete(5), upsert(5, 2, "again")]);
    feed.call_sync("").short_lease().killed_at(Failpoint::BeforeCheckpoint, 1).run().killed();
    std::fs::remove_dir_all(feed.path("data")).unwrap();
    feed.sync("", 0);
    feed.check("SELECT id, v FROM events__current", &["5|again"]);
}
