//! Appending to a table that the user, or another sync, has made.

use chferry_pipeline::failpoint::Failpoint;

use crate::databases::Pair;
use crate::postgres::Database;
use crate::support::{Feed, Site, Via, numbered};

const TABLE: &str = "CREATE TABLE events (id UInt8, kind LowCardinality(String) DEFAULT 'plain', at DateTime('Asia/Tokyo')) ORDER BY id";

#[test]
fn a_users_table_keeps_its_types_and_settings() {
    let feed = Feed::new(Via::File).with(&[
        r#"{"id":1,"kind":"odd","at":"2024-05-06T07:08:09Z"}"#,
        r#"{"id":300,"kind":"odd","at":"2024-05-06T07:08:09Z"}"#,
    ]);
    feed.sql(TABLE);
    let before = feed.sql("SHOW CREATE TABLE events");
    feed.sync("--mode append", 3).says("non_replicated_deduplication_window").says("__batch").says("__rescued");
    feed.check("SELECT * FROM events", &["1|odd|2024-05-06 16:08:09"]);
    feed.check(r#"SELECT record LIKE '{"id":300,%' FROM events__rejects"#, &["1"]);
    assert_eq!(feed.sql("SHOW CREATE TABLE events"), before);
}

#[test]
fn a_field_that_is_absent_takes_the_columns_default() {
    let feed = Feed::new(Via::File).with(&numbered([1]));
    feed.sql(TABLE);
    feed.sync("--mode append", 0);
    feed.check("SELECT id, kind FROM events", &["1|plain"]);
}

#[test]
fn the_suggested_statements_give_a_users_table_every_promise() {
    let mut feed = Feed::new(Via::File).with(&numbered([1]));
    feed.sql(TABLE);
    feed.sql("INSERT INTO events (id) VALUES (0)");
    let warnings = feed.sync("--mode append", 0).stderr;
    let cures = Vec::from_iter(warnings.lines().filter_map(|line| Some(&line[line.find("ALTER TABLE")?..])));
    assert_eq!(cures.len(), 3, "{warnings}");
    cures.into_iter().for_each(|cure| drop(feed.sql(cure)));

    feed.add(&numbered(2..5));
    feed.call_sync("").short_lease().killed_at(Failpoint::AfterInsert, 1).run().killed();
    feed.sql("INSERT INTO events (id) VALUES (5)");
    std::fs::remove_dir_all(feed.path("data")).unwrap();
    feed.sync("", 0).never_says("ALTER TABLE");
    feed.sql("INSERT INTO events (id) VALUES (6)");
    feed.check_ids("events", 0..7);
}

#[test]
fn undoing_one_sync_spares_the_rows_of_another_in_the_same_table() {
    let feed = Feed::new(Via::File).with(&numbered(0..2));
    feed.sync("--mode append", 0);
    let other = "sync other.jsonl --mode append --into {db}.events";
    feed.write("other.jsonl", numbered(2..4).join("\n"));
    feed.call(other).short_lease().killed_at(Failpoint::AfterInsert, 1).run().killed();
    let feed = feed.with(&numbered(4..6));
    feed.sync("", 0);
    feed.call(other).env("CHFERRY_DATA_DIR", feed.path("elsewhere")).exits(0);
    let feed = feed.with(&numbered(6..8));
    feed.sync("", 0);
    feed.check_ids("events", 0..8);
}

#[test]
fn a_table_of_ours_gets_its_deduplication_window_and_its_view_back() {
    let feed = Feed::new(Via::File).with(&numbered(0..2));
    feed.sync("--mode dedup --key id", 0);
    feed.sql("ALTER TABLE events RESET SETTING non_replicated_deduplication_window");
    feed.sql("DROP VIEW events__current");
    feed.sync("", 0);
    feed.check_table("events", "engine_full LIKE '%non_replicated_deduplication_window%'", "1");
    feed.check_ids("events__current", 0..2);
}

#[test]
fn a_detached_table_is_not_taken_for_a_dropped_one() {
    let mut feed = Feed::new(Via::File).with(&numbered(0..2));
    feed.sync("--mode append", 0);
    feed.replace(&numbered(2..4));
    feed.sql("DETACH TABLE events");
    feed.sync("", 1).says("ATTACH TABLE");
    feed.sql("ATTACH TABLE events");
    feed.sync("", 0);
    feed.check_ids("events", 0..4);
}

#[test]
fn a_table_that_is_dropped_while_it_is_followed_is_rebuilt() {
    let mut feed = Feed::new(Via::File).with(&numbered(0..2));
    let follower = feed.follow("--mode dedup --key id");
    feed.wait_for("SELECT count() FROM events__current", &["2"]);
    feed.sql("DROP TABLE events");
    feed.add(&numbered(2..4));
    feed.wait_for("SELECT count() FROM events__current", &["4"]);
    follower.end_with(libc::SIGTERM).exited(0).says("rebuilt");
}

#[test]
fn a_dropped_table_that_a_log_feeds_gets_a_new_snapshot() {
    let site = Site::new();
    let pair = Pair { source: Database::new(&site), site };
    pair.source
        .sql("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); INSERT INTO a VALUES (1)");
    let mut follower = pair.follow("");
    pair.wait_until_equal(&mut follower, "a", "id");
    pair.sql("DROP TABLE a");
    pair.source.sql("INSERT INTO a VALUES (2); INSERT INTO b VALUES (3)");
    ["a", "b"].iter().for_each(|table| pair.wait_until_equal(&mut follower, table, "id"));
    follower.end_with(libc::SIGTERM).exited(0);
}
