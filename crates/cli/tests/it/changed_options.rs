//! Runs of one sync whose options, streams or table differ from the run before.

use serde_json::json;

use crate::support::{Connector, Feed, Site, StreamSpec, Via, numbered};

#[test]
fn updates_under_another_cursor_outrank_the_rows_before() {
    for mode in ["dedup", "history"] {
        let mut feed = Feed::new(Via::File).with(&[r#"{"id":1,"at":"2024-01-01","n":1}"#]);
        feed.sync(&format!("--mode {mode} --key id --cursor at"), 0);
        feed.add(&[r#"{"id":1,"at":"2024-01-02","n":3}"#]);
        feed.sync("--cursor n", 0);
        feed.check("SELECT n FROM events__current", &["3"]);

        feed.add(&[r#"{"id":1,"at":"2024-01-03","n":2}"#]);
        feed.sync("", 0);
        feed.check("SELECT n FROM events__current", &["3"]);
    }
}

#[test]
fn a_key_that_is_given_twice_has_both_columns() {
    let feed = Feed::new(Via::File).with(&[r#"{"a":1,"b":1}"#, r#"{"a":2,"b":1}"#]);
    feed.sync("--mode dedup --key a --key b", 0);
    feed.check("SELECT a, b FROM events__current ORDER BY a", &["1|1", "2|1"]);
}

#[test]
fn a_shared_table_goes_on_when_the_streams_that_remain_agree_on_a_key() {
    let site = Site::new();
    let keyed = StreamSpec::new("a").field("id", json!({"type": "integer"})).key("id");
    let mut connector = Connector::new(&site, [keyed, StreamSpec::new("b")]);
    connector.append(&site, "a", &numbered([1]));
    connector.append(&site, "b", &[r#"{"other":2}"#]);
    let sync = format!("sync {} --into {{db}}.all --mode overwrite", connector.source());
    site.run(&sync, 0);
    connector.withdraw(&site, "b");
    site.run(&sync, 0);
    site.check("SELECT __stream, id, other FROM all ORDER BY __stream", &["a|1|NULL", "b|NULL|2"]);
}

#[test]
fn an_interrupted_first_append_joins_a_table_that_was_made_since() {
    let feed = Feed::new(Via::Airbyte).with(&numbered(0..120));
    feed.fail_after(Some(60));
    feed.sync("--mode append", 1);
    feed.write("other.jsonl", r#"{"id":120}"#);
    feed.run("sync other.jsonl --into {db}.events --mode append", 0);
    feed.fail_after(None);
    feed.sync("", 0);
    feed.check_ids("events", 0..121);
    feed.check_no_staging();
}
