//! What tokens rest on: a table's deduplication window, and the settings of an insert.

use crate::support::{Fault, Feed, Site, Via, numbered, wait_until};

const TABLES: [&str; 3] = ["_chferry_state", "events", "events__rejects"];

fn lose_window(site: &Site, table: &str) {
    site.sql(&format!("ALTER TABLE {table} MODIFY SETTING non_replicated_deduplication_window = 0"));
}

fn has_window(site: &Site, table: &str) -> bool {
    site.sql(&format!("SHOW CREATE TABLE {table}")).concat().contains("non_replicated_deduplication_window = 10000")
}

#[test]
fn every_table_of_ours_gets_a_lost_window_back() {
    let feed = Feed::new(Via::File).with(&[r#"{"id":0}"#, "{broken"]);
    feed.sync("--mode append", 3);
    TABLES.iter().for_each(|table| lose_window(&feed, table));
    feed.sync("", 0).says("has lost its deduplication window");
    assert_eq!(TABLES.map(|table| has_window(&feed, table)), [true; 3]);
}

#[test]
fn a_window_that_is_lost_while_following_comes_back_and_lost_replies_double_nothing() {
    let mut feed = Feed::at(Site::new().proxied(), Via::File).with(&[r#"{"id":0}"#, "{broken"]);
    let follower = feed.call_sync("--follow --mode append --flush-every 100ms").env("CHFERRY_LEASE", "2s").start();
    feed.wait_for("SELECT (SELECT count() FROM events), (SELECT count() FROM events__rejects)", &["1|1"]);
    TABLES[1..].iter().for_each(|table| lose_window(&feed, table));
    feed.proxy().spoil(|request| request.inserts_block().then_some(Fault::LoseReply));
    let mut end = 1;
    wait_until("the windows are back", || {
        feed.add(&[&numbered([end])[0], "{broken"]);
        end += 1;
        feed.wait_for("SELECT uniqExact(id) FROM events", &[&end.to_string()]);
        TABLES.iter().all(|table| has_window(&feed, table))
    });
    follower.end_with(libc::SIGTERM).exited(3);
    feed.check_ids("events", 0..end);
    feed.check("SELECT count() FROM events__rejects", &[&end.to_string()]);
}

/// The embedded engine has no queue, so only the requests show what a full server would do.
#[test]
fn only_small_blocks_for_live_unpartitioned_tables_are_queued_and_always_awaited() {
    let cases = [
        ("--async-below 1MB", true),
        ("--async-below 10", false),
        ("--async-below 1MB --partition-by id", false),
        ("", false),
    ];
    for (options, is_queued) in cases {
        let mut feed = Feed::at(Site::new().proxied(), Via::File);
        for (ids, is_live) in [(0..3, false), (3..6, true)] {
            feed.add(&numbered(ids));
            let requests = feed.proxy().record();
            feed.sync(&format!("--mode append {options}"), 0);
            let inserts = Vec::from_iter(requests.try_iter().filter(|request| request.sql().starts_with("INSERT")));
            assert!(inserts.iter().any(|insert| insert.inserts_rows()));
            for insert in inserts {
                let sent = ["async_insert", "wait_for_async_insert", "async_insert_deduplicate"]
                    .map(|it| insert.parameter(it));
                let expected = if is_queued && is_live && insert.inserts_rows() {
                    [Some("1"); 3]
                } else {
                    [Some("0"), None, None]
                };
                assert_eq!(sent, expected, "{options}");
            }
        }
        feed.check_ids("events", 0..6);
    }
}

#[test]
fn a_queued_block_is_queued_again_under_its_token_by_a_run_without_the_option() {
    let mut feed = Feed::at(Site::new().proxied(), Via::File).with(&numbered(0..3));
    feed.sync("--mode append", 0);
    feed.add(&numbered(3..6));
    let trap = feed.proxy().hold(1, |request| request.inserts_rows());
    let running = feed.call_sync("--async-below 1MB").start();
    let held = trap.wait();
    running.end_with(libc::SIGKILL).killed();
    let first = held.spoil(Fault::Refuse);
    let requests = feed.proxy().record();
    feed.sync("", 0);
    let again = requests.try_iter().find(|request| request.inserts_rows()).unwrap();
    assert_eq!((again.token(), again.parameter("async_insert")), (first.token(), Some("1")));
    feed.check_ids("events", 0..6);
}
