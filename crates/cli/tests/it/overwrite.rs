//! No table is lost: what may replace one, and what survives when something does.

use std::collections::BTreeSet;
use std::thread;

use crate::support::{Feed, Site, Via, for_each, numbered};

fn filled(via: Via) -> Feed {
    let feed = Feed::new(via).with(&numbered(0..100));
    feed.sync("", 0);
    feed
}

#[test]
fn a_source_that_fails_replaces_nothing() {
    for via in [Via::Airbyte, Via::AirbyteRefresh] {
        let mut feed = filled(via);
        feed.replace(&numbered(100..300));
        // The first messages are what is left of the old records.
        for messages in [0, 142, 200] {
            feed.fail_after(Some(messages));
            feed.sync("--allow-empty", 1).says("the API went away");
            feed.check_ids("events", 0..100);
        }
        feed.fail_after(None);
        feed.sync("", 0);
        feed.check_ids("events", 100..300);
        feed.check_tables(&["events"]);
    }
}

#[test]
fn a_pattern_without_files_empties_a_table_only_with_permission() {
    let site = Site::new();
    site.write("in/a.jsonl", numbered(0..100).join("\n"));
    site.run("sync in/*.jsonl --into {db}.t", 0);
    std::fs::remove_file(site.path("in/a.jsonl")).unwrap();
    site.run("sync in/*.jsonl --into {db}.t", 1).says("--allow-empty");
    site.check_ids("t", 0..100);
    site.run("sync in/*.jsonl --into {db}.t --allow-empty", 0);
    site.check_ids("t", []);
}

fn no_rows_empty_a_table_only_with_permission(via: Via) {
    let mut feed = filled(via);
    feed.replace(&numbered([]));
    feed.sync("", 1).says("--allow-empty");
    feed.check_ids("events", 0..100);
    feed.check_tables(&["events"]);
    feed.sync("--allow-empty", 0);
    feed.check_ids("events", []);
}

fn records_that_are_all_rejected_replace_nothing(via: Via) {
    let mut feed = filled(via);
    feed.replace(&[r#"{"id":null}"#, r#"{"id":null}"#]);
    feed.sync("--key id --replace", 1).says("rejected");
    feed.check_ids("events", 0..100);
}

fn losing_over_half_of_the_rows_keeps_the_old_table_until_the_next_time(via: Via) {
    let mut feed = filled(via);
    feed.replace(&numbered(100..149));
    feed.sync("", 0).says("events__previous");
    feed.check_ids("events", 100..149);
    feed.check_ids("events__previous", 0..100);
    feed.replace(&numbered(200..225));
    feed.sync("", 0).never_says("__previous");
    feed.check_tables(&["events"]);
}

fn rejects_are_replaced_with_their_rows(via: Via) {
    let mut feed = Feed::new(via).with(&[r#"{"id":1}"#, r#"{"id":2,}"#]);
    feed.sync("", 3);
    feed.replace(&numbered(1..3));
    feed.sync("", 0);
    feed.check("SELECT count() FROM events__rejects", &["0"]);
}

for_each!([
    no_rows_empty_a_table_only_with_permission,
    records_that_are_all_rejected_replace_nothing,
    losing_over_half_of_the_rows_keeps_the_old_table_until_the_next_time,
    rejects_are_replaced_with_their_rows,
] {
    file: (Via::File),
    stdin: (Via::Stdin),
    airbyte: (Via::Airbyte),
});

#[test]
fn a_reader_sees_all_old_rows_or_all_new_ones() {
    let mut feed = filled(Via::File);
    feed.replace(&Vec::from_iter((0..200_000).map(|id| format!(r#"{{"id":{id},"s":"some text to fill blocks"}}"#))));
    let mut running = feed.call_sync("--memory 16MB").start();
    let mut seen = feed.sql("SELECT 100");
    while !running.has_ended() {
        seen.extend(feed.sql("SELECT count() FROM events"));
        thread::yield_now();
    }
    running.wait().exited(0);
    seen.extend(feed.sql("SELECT count() FROM events"));
    seen.dedup();
    assert_eq!(seen, ["100", "200000"]);
}

#[test]
fn a_rebuild_keeps_what_the_user_added() {
    let record = |id| format!(r#"{{"id":{id},"s":"x","at":"2024-05-06T07:08:09Z"}}"#);
    let mut feed = Feed::new(Via::File).with(&[record(1)]);
    feed.sync("--order-by at", 0);
    for change in [
        "MODIFY TTL toDate(at) + INTERVAL 100 YEAR",
        "MODIFY COLUMN s CODEC(ZSTD(3))",
        "ADD INDEX by_id id TYPE minmax GRANULARITY 1",
        "ADD COLUMN twice Int64 DEFAULT ifNull(id, 0) * 2",
        "MODIFY SETTING merge_with_ttl_timeout = 600",
    ] {
        feed.sql(&format!("ALTER TABLE events {change}"));
    }
    // Without the comment, which counts builds, and with the settings in any order.
    let definition = || {
        let lines = feed.sql("SHOW CREATE TABLE events");
        let kept = lines.iter().filter(|line| !line.starts_with("COMMENT"));
        BTreeSet::from_iter(kept.flat_map(|line| line.trim_start_matches("SETTINGS ").split(", ")).map(str::to_owned))
    };
    let before = definition();
    feed.write("events.jsonl", record(2));
    feed.sync("", 0);
    assert_eq!(definition(), before);
    feed.check("SELECT id, twice FROM events", &["2|4"]);

    feed.sql("CREATE MATERIALIZED VIEW watcher ENGINE = Log AS SELECT id FROM events");
    feed.replace(&[record(3)]);
    feed.sync("", 2).says("watcher").says("--ignore-views");
    feed.check_ids("events", [2]);
    feed.sync("--ignore-views", 0);
    feed.check_ids("events", [3]);
}

#[test]
fn a_table_that_the_sync_did_not_build_is_replaced_only_with_permission() {
    let feed = Feed::new(Via::File).with(&numbered(0..3));
    feed.sql("CREATE TABLE events ORDER BY id AS SELECT 7 AS id");
    for options in ["", "--mode dedup --key id"] {
        feed.sync(options, 2).says("--replace");
        feed.check_ids("events", [7]);
    }
    feed.sync("--mode overwrite --replace", 0);
    feed.check_ids("events", 0..3);

    feed.write("other.jsonl", numbered(10..13).join("\n"));
    feed.run("sync other.jsonl --into {db}.events", 2).says("another sync").says("--replace");
    feed.check_ids("events", 0..3);
}

#[test]
fn a_new_mode_or_key_or_a_resync_of_an_append_table_needs_permission() {
    let feed = Feed::new(Via::File).with(&[r#"{"a":1,"b":1}"#, r#"{"a":1,"b":2}"#, r#"{"a":1,"b":2}"#]);
    feed.sync("--mode dedup --key a", 0);
    let (mut table, mut rows) = ("events__current", "1");
    for (change, new_table, new_rows) in
        [("--key b", table, "2"), ("--mode append", "events", "3"), ("--resync", "events", "3")]
    {
        feed.sync(change, 2).says("--replace");
        feed.check(&format!("SELECT count() FROM {table}"), &[rows]);
        feed.sync(&format!("{change} --replace"), 0);
        (table, rows) = (new_table, new_rows);
        feed.check(&format!("SELECT count() FROM {table}"), &[rows]);
    }
    feed.check_tables(&["events"]);
}

#[test]
fn a_users_table_with_a_companions_name_is_left_alone() {
    let mut feed = filled(Via::File);
    feed.sql("CREATE TABLE events__previous ORDER BY id AS SELECT 7 AS id");
    feed.sql("CREATE TABLE events__current ORDER BY id AS SELECT 8 AS id");
    feed.replace(&numbered(0..1));
    feed.sync("", 0);
    feed.sync("--mode dedup --key id --replace", 2).says("events__current");
    feed.check_ids("events__previous", [7]);
    feed.check_ids("events__current", [8]);
}
