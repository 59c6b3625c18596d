//! What a sync leaves on the shards.

use super::feed;
use crate::support::{Feed, numbered};

/// ClickHouse asks only the shard that the front's key names, so it finds a row only in its right home.
#[track_caller]
fn check_homes(feed: &Feed, key: &str) {
    let shards = feed.server.nodes().len();
    let engine =
        feed.sql("SELECT engine_full FROM system.tables WHERE database = currentDatabase() AND name = 'events'");
    let sharding = engine[0].splitn(4, ", ").last().unwrap().strip_suffix(')').unwrap();
    assert!(sharding.contains(key), "{sharding}");
    for shard in 0..shards {
        let sql = format!("SELECT groupUniqArray({sharding} % {shards}) FROM {}", feed.local("events"));
        assert_eq!(feed.on_shard(shard, &sql), [format!("[{shard}]")]);
    }
}

#[test]
fn a_key_of_any_type_has_the_home_that_clickhouse_gives_it() {
    let record = |n: u32| {
        format!(
            r#"{{"n":{n},"s":"é{n}","u":"00000000-0000-4000-8000-{n:012}","d":"2024-01-{:02}","t":"2024-01-01T00:00:{n:02}Z","m":{n}.5,"ip":"10.0.0.{n}","l":"l{n}","b":{},"a":[{n},null]}}"#,
            n % 28 + 1,
            n.is_multiple_of(2)
        )
    };
    let feed = feed(3).with(&Vec::from_iter((0..60).map(record)));
    let types = "--type 'm=Decimal(9,2)' --type ip=IPv4 --type 'l=LowCardinality(String)'";
    feed.sync(&format!("--cluster shards --mode dedup --key n,s,u,d,t,m,ip,l,b {types}"), 0);
    check_homes(&feed, "ip");
    feed.check_everywhere(
        "SELECT count(), sum(n), sum(a[1] = n), sum(s = concat('é', toString(n))) FROM events__current",
        &["60|1770|60|60"],
    );
    feed.check_tables_everywhere(&["events", "events__current", "events__local"]);
}

#[test]
fn a_key_that_widens_moves_to_its_new_home() {
    let pad = "x".repeat(10_000);
    let mut records = Vec::from_iter((0..400).map(|id| format!(r#"{{"id":{id},"v":1,"pad":"{pad}"}}"#)));
    records.extend([r#"{"id":"last","v":1}"#.into(), r#"{"id":7,"v":2}"#.into()]);
    let feed = feed(2).with(&records);
    feed.sync("--cluster shards --mode history --key id --order-by v --memory 16MB", 0);
    check_homes(&feed, "id");
    feed.check_everywhere("SELECT count(), sum(v) FROM events__current", &["401|402"]);
}

#[test]
fn a_sync_remembers_its_cluster_and_is_found_from_any_node() {
    let mut feed = feed(2).with(&numbered(0..100));
    let other = format!("http://{}@127.0.0.1:{}/{}", feed.server.login(), feed.server.nodes()[1].port(), feed.database);
    feed.sync("--cluster shards --mode append", 0);
    feed.check_everywhere(&format!("SELECT count() FROM {}", feed.local("events")), &["50"]);
    feed.add(&[r#"{"id":100,"note":"new"}"#, "{broken"]);
    feed.call_sync("").env("CHFERRY_TO", &other).exits(3);
    feed.check_everywhere(
        "SELECT count(), count(note), (SELECT count() FROM events__rejects) FROM events",
        &["101|1|1"],
    );
    feed.call("status").env("CHFERRY_TO", &other).exits(0).says(&format!("{}.events", feed.database));

    feed.sync("--cluster reversed", 2).says("runs on the cluster `shards`");
    feed.sync("--name another --mode append", 2).says("give --cluster shards");
    feed.sync("--name another --cluster nowhere", 2).says("reversed");
    feed.call("drop events.jsonl").env("CHFERRY_TO", &other).exits(0);
    feed.run("status", 0).never_says(&format!("{}.events", feed.database));
}

#[test]
fn an_overwrite_keeps_what_the_user_added_and_the_rows_that_it_loses() {
    let mut feed = feed(2).with(&numbered(0..100));
    feed.sync("--cluster shards", 0);
    feed.check_everywhere(&format!("ALTER TABLE {} ADD INDEX seen id TYPE minmax", feed.local("events")), &[]);
    feed.replace(&numbered(0..10));
    feed.sync("", 0).says("events__previous");
    feed.check_everywhere("SELECT count(), (SELECT count() FROM events__previous) FROM events", &["10|100"]);
    let indexes = "SELECT count() FROM system.data_skipping_indices WHERE database = currentDatabase()";
    feed.check_everywhere(&format!("{indexes} AND table = '{}'", feed.local("events")), &["1"]);
    feed.replace(&numbered(0..11));
    feed.sync("", 0);
    feed.check_tables_everywhere(&["events", "events__local"]);
}

#[test]
fn deletes_truncates_and_unchanged_values_reach_every_shard() {
    let event = |lsn: u32, op: &str, id: u32, body: &str| {
        let row = format!(r#"{{"id":{id},"body":"{body}"}}"#);
        let (before, after) = match op {
            "d" => (row.as_str(), "null"),
            "t" => ("null", "null"),
            _ => ("null", row.as_str()),
        };
        let source =
            format!(r#"{{"connector":"postgresql","schema":"public","table":"events","lsn":{lsn},"ts_ms":1}}"#);
        format!(r#"{{"before":{before},"after":{after},"op":"{op}","source":{source}}}"#)
    };
    for mode in ["dedup", "history"] {
        let mut feed = feed(3).with(&Vec::from_iter((1..20).map(|id| event(id, "c", id, "old"))));
        let options = format!("--format debezium --cluster shards --key id --mode {mode}");
        feed.sync(&options, 0);
        feed.add(&[event(20, "t", 0, "")]);
        feed.add(&Vec::from_iter((1..10).map(|id| event(20 + id, "c", id, "new"))));
        feed.sync(&options, 0);
        feed.add(&Vec::from_iter((1..9).map(|id| event(30 + id, "u", id, "__debezium_unavailable_value"))));
        feed.add(&[event(40, "d", 9, "")]);
        feed.sync(&options, 0);
        feed.check_everywhere("SELECT body, sum(id) FROM events__current GROUP BY body", &["new|36"]);
    }
}

#[test]
fn a_table_that_is_not_whole_or_not_ours_is_refused() {
    let mut feed = feed(2).with(&numbered(0..50));
    feed.on_shard(1, "CREATE TABLE events (id Int64) ENGINE = Memory");
    feed.sync("--cluster shards --mode dedup --key id --replace", 2).says("shard 2 has a table");
    feed.on_shard(1, "DROP TABLE events");
    feed.sync("--cluster shards --mode dedup --key id", 0);

    let local = feed.local("events");
    feed.on_shard(1, &format!("INSERT INTO {local} (id) SELECT id FROM events WHERE _shard_num = 1 LIMIT 1"));
    feed.sync("", 1).says("other homes");
    feed.on_shard(1, &format!("DROP TABLE {local}"));
    feed.sync("", 1).says("shard 2 lacks");
    feed.sync("--resync", 0);

    // As after a crash between two shards.
    feed.on_shard(1, &format!("ALTER TABLE {} ADD COLUMN late Nullable(String)", feed.local("events")));
    feed.on_shard(1, "DROP TABLE events");
    feed.add(&numbered(50..60));
    feed.sync("", 0);
    feed.check_everywhere("SELECT count(), count(late) FROM events__current", &["60|0"]);
    feed.check_tables_everywhere(&["events", "events__current", "events__local"]);
}

#[test]
fn check_rehearses_on_every_shard_and_leaves_nothing() {
    let feed = feed(2);
    feed.run("check --cluster shards", 0).says("rehearsed");
    feed.check_tables_everywhere(&[]);
}
