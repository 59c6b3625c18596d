//! The forms that a line can have.

use std::io::Write;

use super::*;

#[test]
fn flattened_fields_feed_the_system_columns() {
    let site = Site::new();
    let events = [
        r#"{"id":1,"op":"new","__op":"u","__source_ts_ms":7,"__lsn":2,"__table":"orders","__deleted":"false"}"#,
        r#"{"id":1,"op":"old","__op":"c","__source_ts_ms":7,"__lsn":1,"__table":"orders","__deleted":"false"}"#,
        r#"{"id":2,"op":"a","__op":"c","__source_ts_ms":8,"__lsn":3,"__deleted":false}"#,
        r#"{"id":2,"op":null,"__source_ts_ms":9,"__lsn":4,"__deleted":"true"}"#,
        r#"{"schema":null,"payload":{"id":3,"__source_ts_ms":9,"__lsn":5,"__deleted":true}}"#,
    ];
    load(&site, &events, "--key id --mode history", 0);
    site.check(CURRENT, &["1|new"]);
    site.check("SELECT __op, __source_ts_ms FROM orders ORDER BY __version", &["c|7", "u|7", "c|8", "d|9", "d|9"]);
}

#[test]
fn kafka_keys_give_the_key_and_their_tombstones_delete_once() {
    let site = Site::new();
    let keyed = |id: u64, value: Value| format!("{}\t{value}", json!({"schema": null, "payload": {"id": id}}));
    let wrapped = |id: u64, value: Value| json!({"topic": "t", "key": {"id": id}, "value": value}).to_string();
    let events = [
        keyed(1, row("c", 1, 1, "a")),
        wrapped(2, row("c", 2, 2, "b")),
        keyed(3, row("c", 3, 3, "c")),
        keyed(1, event("d", 4, NULL, NULL)),
        keyed(4, row("c", 5, 4, "d")),
        keyed(1, NULL),
        wrapped(2, NULL),
        "null".into(),
        r#"{"schema":null,"payload":null}"#.into(),
        event("m", 6, NULL, NULL).to_string(),
    ];
    load(&site, &events, "--mode history", 0);
    site.check(CURRENT, &["3|c", "4|d"]);
    load(&site, &["{\"id\":3}\t", "4\tnull", &keyed(4, row("c", 7, 4, "back"))], "", 0);
    site.check(CURRENT, &["4|back"]);
    site.check("SELECT id FROM orders WHERE __op = 'd' ORDER BY id", &["1", "2", "3", "4"]);
}

#[test]
fn a_key_whose_value_is_not_written_yet_deletes_nothing() {
    let site = Site::new();
    site.write("events.jsonl", format!("{{\"id\":1}}\t{}\n{{\"id\":1}}\t", row("c", 1, 1, "a")));
    site.run(SYNC, 3);
    site.check(CURRENT, &["1|a"]);
    load(&site, &[row("u", 2, 1, "b")], "", 0);
    site.check(CURRENT, &["1|b"]);
}

#[test]
fn two_tables_are_never_mixed() {
    let site = Site::new();
    let mut other = event("c", 2, NULL, json!({"name": "x"}));
    other["source"]["table"] = "users".into();
    load(&site, &[row("c", 1, 1, "a")], "--key id", 0);
    load(&site, &[other, row("c", 3, 2, "b")], "", 2).says("shop.public.users").says("--source-table");
    site.run(&format!("{SYNC} --source-table public.orders"), 0);
    site.check(CURRENT, &["1|a", "2|b"]);
    let users = "sync events.jsonl --format debezium --key name --into {db}.users --source-table";
    site.run(&format!("{users} users"), 0);
    site.check("SELECT * FROM users__current", &["x"]);
}

#[test]
fn what_is_no_event_is_rejected_or_stops_the_run() {
    let site = Site::new();
    for content in ["{\"id\":1}\n{\"id\":2}\n", "id\tnote\n1\t\n"] {
        site.write("events.jsonl", content);
        site.run(&format!("{SYNC} --key id"), 1).says("does not hold Debezium's change events");
    }
    site.write("events.jsonl", "{\"ts_ms\":1}\n{\"op\":\n");
    load(&site, &[row("c", 1, 1, "a"), row("x", 2, 2, "b"), event("c", 3, NULL, NULL)], "--key id", 3);
    site.check(CURRENT, &["1|a"]);
    let positions = ["events.jsonl:1", "events.jsonl:2", "events.jsonl:4", "events.jsonl:5"];
    site.check("SELECT position FROM orders__rejects ORDER BY position", &positions);
}

#[test]
fn an_excluded_column_reaches_no_reject() {
    let site = Site::new();
    let keyless = json!({"id": null, "n": 5, "note": "secret"});
    let events = [
        row("c", 1, 1, "secret").to_string(),
        event("u", 2, keyless.clone(), keyless.clone()).to_string(),
        row("x", 3, 1, "secret").to_string(),
        format!("{{\"id\":1}}\t{}", json!({"after": keyless})),
        r#"{"after":{"note":"secret""#.into(),
    ];
    load(&site, &events, "--key id --exclude note", 3).never_says("secret");
    site.check(CURRENT, &["1"]);
    site.check("SELECT record FROM orders__rejects ORDER BY position", &[r#"{"id":null,"n":5}"#, "", "", ""]);
}

#[test]
fn a_followed_pipe_lands_events_as_they_come() {
    let site = Site::new();
    let mut running = site.call("sync - --format debezium --key id --into {db}.orders --follow").piped().start();
    let mut input = running.input();
    input.write_all(lines(&[row("c", 1, 1, "a"), row("c", 2, 2, "b")]).as_bytes()).unwrap();
    site.wait_for(CURRENT, &["1|a", "2|b"]);
    input.write_all(lines(&[row("u", 3, 1, UNCHANGED), delete(4, 2)]).as_bytes()).unwrap();
    site.wait_for(CURRENT, &["1|a"]);
    input.write_all(lines(&[truncate(5)]).as_bytes()).unwrap();
    site.wait_for(CURRENT, &[]);
    drop(input);
    running.wait().exited(0);
}
