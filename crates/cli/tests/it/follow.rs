//! Following, and how a run ends at a signal.

use std::io::Write;

use chferry_pipeline::failpoint::Failpoint;

use crate::support::http::Request;
use crate::support::{Feed, Site, Via, for_each, numbered};

fn a_signal_ends_following_after_a_flush(via: Via) {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let mut feed = Feed::at(Site::new().proxied(), via).with(&numbered(0..3));
        let mut running = feed.follow("--json");
        feed.wait_for("SELECT count() FROM events", &["3"]);
        let trap = feed.proxy().hold(1, Request::inserts_rows);
        feed.add(&numbered([3]));
        let held = trap.wait();
        running.signal(signal);
        held.let_through();
        assert_eq!(running.wait().exited(0).json()["rows"], 4);
        feed.check_ids("events", 0..4);
        assert_eq!(feed.sync("--json", 0).json()["rows"], 0);
    }
}

fn following_goes_on_after_a_kill(via: Via) {
    let mut feed = Feed::new(via).with(&numbered(0..3));
    let running = feed.call_sync("--follow").killed_at(Failpoint::AfterSwap, 1).start();
    running.wait().killed();
    for end in [3, 6, 9] {
        let running = feed.follow("");
        feed.add(&numbered(end..end + 3));
        feed.wait_for("SELECT max(id) FROM events", &[&(end + 2).to_string()]);
        running.end_with(libc::SIGKILL).killed();
    }
    feed.sync("", 0);
    feed.check_ids("events", 0..12);
}

fn following_a_source_that_is_still_empty_makes_the_table_later(via: Via) {
    let mut feed = Feed::new(via);
    let running = feed.follow("--key id");
    feed.wait_for("SELECT count() > 0 FROM _chferry_state WHERE kind = 'success'", &["1"]);
    feed.add(&numbered(0..3));
    feed.wait_for("SELECT count(), any(toTypeName(id)) FROM events__current", &["3|Int64"]);
    running.end_with(libc::SIGTERM).exited(0);
}

for_each!([
    a_signal_ends_following_after_a_flush,
    following_goes_on_after_a_kill,
    following_a_source_that_is_still_empty_makes_the_table_later,
] {
    file: (Via::File),
    airbyte: (Via::Airbyte),
});

#[test]
fn a_followed_pipe_lands_records_as_they_come_and_ends_with_it() {
    let site = Site::new();
    let mut running = site.call("sync - --into {db}.t --format jsonl --follow").piped().start();
    let mut input = running.input();
    for id in 0..3 {
        writeln!(input, r#"{{"id":{id}}}"#).unwrap();
        site.wait_for("SELECT max(id) FROM t", &[&id.to_string()]);
    }
    drop(input);
    running.wait().exited(0);
    site.check_ids("t", 0..3);
}

#[test]
fn a_signal_during_an_overwrite_leaves_the_old_table() {
    let feed = Feed::new(Via::Stdin).with(&numbered(0..3));
    feed.sync("", 0);
    let mut running = feed.call_sync("--memory 16MB").piped().start();
    let mut input = running.input();
    input.write_all(format!("{{\"id\":9,\"pad\":\"{}\"}}\n", "x".repeat(50_000)).repeat(150).as_bytes()).unwrap();
    feed.wait_for(
        "SELECT count() FROM system.tables WHERE database = currentDatabase() AND name LIKE '%staging%'",
        &["1"],
    );
    running.end_with(libc::SIGINT).exited(1).says("interrupted");
    feed.check_ids("events", 0..3);
    feed.check_tables(&["events"]);
}

#[test]
fn a_table_whose_merges_have_stopped_slows_the_sync_and_loses_nothing() {
    let mut feed = Feed::new(Via::File).with(&numbered([0]));
    feed.sync("--mode append", 0);
    feed.sql("ALTER TABLE events MODIFY SETTING parts_to_throw_insert = 3");
    feed.sql("SYSTEM STOP MERGES events");
    let running = feed.follow("--flush-every 20ms");
    for id in 1..3 {
        feed.add(&numbered([id]));
        feed.wait_for("SELECT max(id) FROM events", &[&id.to_string()]);
    }
    (3..200).for_each(|id| feed.add(&numbered([id])));
    running.wait_until_it_says("trying again");
    feed.sql("SYSTEM START MERGES events");
    feed.sql("OPTIMIZE TABLE events FINAL");
    feed.wait_for("SELECT max(id) FROM events", &["199"]);
    running.end_with(libc::SIGTERM).exited(0);
    feed.check_ids("events", 0..200);
}
