//! What a pool takes and refuses, and what its table then holds.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::hook::{Hook, statuses};
use crate::support::{Answer, Serve, Site};

#[track_caller]
fn fails(answer: Answer, status: u16, text: &str) -> Answer {
    assert!(answer.is(status)["errors"].as_str().is_some_and(|errors| errors.contains(text)), "{answer}");
    answer
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

#[test]
fn events_become_typed_rows_and_bad_ones_are_refused_alone() {
    let site = Site::new();
    let server = Serve::start(&site);
    let columns = [
        "id INT64!",
        "at TIMESTAMP!",
        "ok BOOLEAN",
        "it's STRING user.name",
        "tiny INT8",
        "ratio FLOAT",
        "amount DOUBLE items.0.price",
        "day DATE",
        "user JSON",
    ];
    let login = json!({"username": "ann", "password": "s3cret-word"});
    let hook = Hook::create(&server, "events", &columns, json!({"timestamp": "at", "basic_auth": login}));
    let ann = ("authorization", "Basic YW5uOnMzY3JldC13b3Jk");
    let send = |headers: &[(&str, &str)], body: &[u8]| hook.send("POST", &[headers, &[ann]].concat(), body);
    let first = r#"{"id":9007199254740993,"at":"2025-03-01T12:00:00.123456+02:00","ok":true,"user":{"name":"Z\u00f6e"},"tiny":-128,"ratio":0.5,"items":[{"price":1.25}],"day":"1900-01-01"}"#;
    let body = format!(
        r#"[{first},{{"id":2,"at":1740823200999,"tiny":128}},{{"at":0}},7,{{"id":3,"at":0,"x":NaN}},{{"id":4,"at":-1}}]"#
    );
    let answer = send(&[], body.as_bytes());
    assert_eq!(statuses(&answer), [200, 400, 400, 400, 400, 200]);
    assert_eq!(answer.is(200)[1]["statusMessage"], "the column `tiny` needs an integer from -128 to 127");

    let strict = format!("{}?disable_partial_success=true", hook.path);
    fails(hook.sender.send("POST", &strict, &[ann], r#"[{"id":5,"at":0},{"id":6}]"#), 400, "index 1");
    let lines = gzip(b"{\"id\":7,\"at\":0}\r\n\n{\"id\":\n{\"id\":8,\"at\":0}");
    let packed_lines = [("content-type", "application/x-ndjson"), ("content-encoding", "gzip")];
    assert_eq!(statuses(&send(&packed_lines, &lines)), [200, 400, 200]);
    for _ in 0..2 {
        assert_eq!(statuses(&send(&[("idempotency-key", "k")], br#"{"id":9,"at":0}"#)), [200]);
    }
    fails(send(&[("idempotency-key", "k")], br#"{"id":10,"at":0}"#), 422, "another request");
    assert!(statuses(&send(&[], b"[]")).is_empty());
    assert_eq!(statuses(&send(&[], format!("[{}0]", "{},".repeat(9000)).as_bytes())), [400; 9001]);
    fails(hook.send("POST", &[], first), 401, "password");
    fails(hook.send("POST", &[("authorization", "Basic YW5uOg==")], first), 401, "password");
    fails(hook.send("DELETE", &[ann], first), 400, "delete job");
    fails(hook.sender.send("POST", "/v1/WHK0", &[], first), 404, "no pool");

    hook.wait_until_delivered(&server);
    site.check_ids("events", [9007199254740993, 4, 7, 8, 9]);
    site.check(
        "SELECT * EXCEPT _propel_received_at FROM events WHERE id NOT IN (7, 8, 9) ORDER BY id",
        &[
            r#"4|1969-12-31 23:59:59.999|NULL|NULL|NULL|NULL|NULL|NULL|NULL|{"id":4,"at":-1}"#,
            &format!(r#"9007199254740993|2025-03-01 10:00:00.123|true|Zöe|-128|0.5|1.25|1900-01-01|{{"name":"Z\u00f6e"}}|{first}"#),
        ],
    );
    site.check("SELECT DISTINCT abs(now() - toDateTime(_propel_received_at)) < 3600 FROM events", &["1"]);
    site.check_table("events", "engine, sorting_key", "MergeTree|at");
    assert!(server.get("/metrics").text.contains("chferry_pool_rows_total{pool=\"events\"} 5"));
    assert!(!server.get("pools").text.contains("s3cret"));

    server.patch("pools/events", json!({"columns": []})).refuses("columns");
    server.patch("pools/events", json!({"timestamp": null})).refuses("timestamp");
    let refuses = |pool: Value, field: &str| server.post("pools", pool).refuses(field);
    refuses(json!({"name": "p", "timestamp": "at"}), "timestamp");
    refuses(json!({"name": "p", "columns": [{"name": "_propel_x", "type": "STRING"}]}), "columns[0].name");
    refuses(json!({"name": "p", "table_settings": {"order_by": ["1) ENGINE = Log --"]}}), "table_settings.order_by");
    refuses(json!({"name": "p", "table_settings": {"order_by": ["missing"]}}), "table_settings");
    let aggregating = json!({"engine": {"type": "AGGREGATING_MERGE_TREE"}, "order_by": ["k"]});
    Hook::create(&server, "any", &["k STRING!"], json!({"table_settings": aggregating})).post(json!({"k": "a"}));
    site.wait_for("SELECT k FROM any", &["a"]);
    server.delete("pools/any?drop_data=true").is(204);
    site.sql("CREATE TABLE mine (id Int64) ENGINE = Log");
    refuses(json!({"name": "mine"}), "name");

    // Deleting a pool delivers what it has accepted, and a new one takes its table over.
    assert_eq!(statuses(&send(&[], br#"{"id":11,"at":0}"#)), [200]);
    server.delete("pools/events").is(204);
    fails(send(&[], first.as_bytes()), 404, "no pool");
    let again = Hook::create(&server, "events", &columns, json!({"timestamp": "at"}));
    assert_eq!(again.post(json!({"id": 12, "at": 0})), [200]);
    again.wait_until_delivered(&server);
    site.check_ids("events", [9007199254740993, 4, 7, 8, 9, 11, 12]);
    server.delete("pools/events?drop_data=true").is(204);
    site.check_tables(&["mine"]);
    server.stop().never_says("s3cret").never_says("WHK").never_says("WARN");
}

#[test]
fn later_events_replace_and_delete_earlier_ones() {
    let site = Site::new();
    let server = Serve::start(&site);
    let by_id = Hook::create(
        &server,
        "by_id",
        &["id STRING!", "at TIMESTAMP!", "n INT64!"],
        json!({"timestamp": "at", "unique_id": "id"}),
    );
    let engine = json!({"type": "REPLACING_MERGE_TREE", "ver": "n"});
    let settings = json!({"engine": engine, "order_by": ["id"], "ttl": "toDateTime(at) + INTERVAL 30 YEAR"});
    let by_version = Hook::create(
        &server,
        "by_version",
        &["id STRING!", "at TIMESTAMP!", "n INT64!"],
        json!({"table_settings": settings}),
    );
    let events = |list: &[(&str, i64, i64)]| {
        Value::from_iter(list.iter().map(|(id, at, n)| json!({"id": id, "at": 1_700_000_000_000 + at, "n": n})))
    };
    for hook in [&by_id, &by_version] {
        hook.post(events(&[("a", 1, 5), ("a", 1, 4), ("a", 2, 3), ("b", 1, 7), ("c", 1, 1)]));
    }
    let deletes = json!([{"id": "b", "at": 1_700_000_000_001i64}, {"id": "c"}]).to_string();
    assert_eq!(statuses(&by_id.send("DELETE", &[], deletes)), [200, 400]);
    assert_eq!(statuses(&by_version.send("DELETE", &[], r#"[{"id":"b"},{"id":"c","n":2},{}]"#)), [200, 200, 400]);
    by_version.post(events(&[("c", 1, 3)]));
    for hook in [&by_id, &by_version] {
        hook.wait_until_delivered(&server);
    }
    for _ in 0..2 {
        site.check("SELECT id, n FROM by_id FINAL ORDER BY id, at", &["a|4", "a|3", "c|1"]);
        site.check("SELECT id, n FROM by_version FINAL ORDER BY id", &["a|5", "c|3"]);
        for table in ["by_id", "by_version"] {
            site.sql(&format!("OPTIMIZE TABLE {table} FINAL"));
        }
    }
    site.check_table("by_id", "engine, sorting_key", "ReplacingMergeTree|at, id");
}

#[test]
fn the_door_refuses_what_is_too_much_and_loses_nothing() {
    let site = Site::new().proxied();
    let server = Serve::run(site.call("serve --listen 127.0.0.1:0").file_size_limit(1 << 20));
    let hook = Hook::create(&server, "events", &["id INT64!"], json!({}));
    let stalled = |length: usize| {
        let mut stream = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
        write!(stream, "POST {} HTTP/1.0\r\ncontent-length: {length}\r\n\r\n{{\"id\":", hook.path).unwrap();
        stream
    };
    let reply_to = |mut stream: TcpStream| {
        let mut reply = String::new();
        let _ = stream.read_to_string(&mut reply);
        reply
    };
    let slow = stalled(100);

    assert!(reply_to(stalled(17 << 20)).contains("413 Payload Too Large"));
    let bomb = gzip(&[b' '; 1 << 20]).repeat(200);
    fails(hook.send("POST", &[("content-encoding", "gzip")], bomb), 413, "after decompression");
    fails(hook.send("POST", &[("content-encoding", "gzip")], "{}"), 400, "gzip");
    fails(hook.send("POST", &[], format!(r#"{{"id":1,"a":{}"#, "[".repeat(100_000))), 400, "nested over 512");
    fails(hook.send("POST", &[], r#"[{"id":1},{"id":"#), 400, "not valid JSON");
    fails(hook.send("POST", &[], *b"{\"id\":1,\"a\":\"\xff\"}"), 400, "UTF-8");
    fails(hook.send("POST", &[], ""), 400, "empty");

    // No file can hold this one, as on a full disk. Its key stays unused.
    let padded = |id: u64, size: usize| json!({"id": id, "padding": "x".repeat(size)}).to_string();
    assert_eq!(hook.post(padded(1, 10)), [200]);
    let refused =
        fails(hook.send("POST", &[("idempotency-key", "k")], padded(2, 2 << 20)), 429, "cannot be written to disk");
    assert!(refused.headers.contains(&("retry-after".into(), "1".into())));
    assert_eq!(statuses(&hook.send("POST", &[("idempotency-key", "k")], padded(3, 10))), [200]);
    hook.wait_until_delivered(&server);

    server.patch("pools/events", json!({"max_queue_bytes": 2500})).is(200);
    let insert = site.proxy().hold(1, |request| request.inserts_rows());
    assert_eq!([hook.post(padded(4, 1000)), hook.post(padded(5, 1000))], [[200]; 2]);
    fails(hook.send("POST", &[], padded(6, 1000)), 429, "queue is full");
    assert_eq!(server.get("pools/events").is(200)["queued_events"], 2);
    insert.wait().let_through();
    hook.wait_until_delivered(&server);
    assert_eq!(hook.post(padded(7, 1000)), [200]);

    assert!(reply_to(slow).contains("too slowly"));
    hook.wait_until_delivered(&server);
    site.check_ids("events", [1, 3, 4, 5, 7]);
}
