//! `chferry verify`, beyond what the conformance suite asks of every source.

use serde_json::{Value, json};

use crate::support::http::Request;
use crate::support::{Fault, Feed, Serve, Server, Site, Via, numbered, seeded};

impl Feed {
    /// Gives the stream's counts: missing, extra, different and repaired.
    #[track_caller]
    fn verify(&self, options: &str, status: i32) -> [u64; 4] {
        let found = self.verdict(options, status);
        ["missing", "extra", "different", "repaired"].map(|count| found[count].as_u64().unwrap())
    }

    #[track_caller]
    fn verdict(&self, options: &str, status: i32) -> Value {
        self.run(&format!("verify {} --json {options}", self.source()), status).json()["streams"][0].take()
    }
}

#[test]
fn a_change_in_a_column_of_any_type_is_named() {
    let feed = Feed::new(Via::File).with(&[
        r#"{"from":1,"s":"","f":-0.5,"b":true,"m":"1.25","d":"1931-05-17","t":"2024-05-06T07:08:09.25+02:00","u":"00000000-0000-4000-8000-000000000001","a":[1,null],"unit price":["x",""],"l":"x","ip":"::1","big":1e30,"o":{"a":1},"n":{"k":1}}"#,
        r#"{"from":2,"m":"none"}"#,
    ]);
    let types =
        "--type 'm=Nullable(Decimal(9,2))' --type 'l=LowCardinality(Nullable(String))' --type 'ip=Nullable(IPv6)'";
    feed.sync(&format!("--mode dedup --key from {types} --type 'n=Map(String, UInt8)'"), 3);
    assert_eq!(feed.verdict("", 0)["notes"], json!(["not compared, for their type or DEFAULT: n"]));
    let changes = [
        ("s", "NULL"),
        ("f", "0.5"),
        ("b", "false"),
        ("m", "1.26"),
        ("d", "d + 1"),
        ("t", "t + INTERVAL 1 MICROSECOND"),
        ("u", "generateUUIDv4()"),
        ("a", "[NULL, 1]"),
        ("unit price", "['', 'x']"),
        ("l", "'y'"),
        ("ip", "toIPv6('::2')"),
        ("o", "'{}'"),
        ("__rescued", "'{}'"),
    ];
    let updates = changes.map(|(column, value)| format!("`{column}` = {value}")).join(", ");
    feed.sql(&format!(
        "ALTER TABLE events UPDATE {} WHERE `from` = 1",
        updates.replace("generateUUIDv4()", "toUUID('00000000-0000-4000-8000-000000000002')")
    ));
    let expected = json!([{"kind": "different", "key": {"from": "1"}, "columns": changes.map(|(column, _)| column)}]);
    assert_eq!(feed.verdict("", 3)["differences"], expected);
    feed.run("verify events.jsonl --repair", 0).says("different  from=1: s, f, b");
    assert_eq!(feed.verify("", 0), [0; 4]);
}

#[test]
fn tables_without_a_key_are_compared_as_multisets() {
    let feed = Feed::new(Via::File).with(&numbered([1, 1, 1, 2, 2, 3]));
    feed.sync("", 0);
    feed.sql("ALTER TABLE events ADD COLUMN note Nullable(String) DEFAULT upper('mine'), ADD COLUMN more Nullable(Int8), DELETE WHERE id = 1");
    feed.sql("INSERT INTO events (id) VALUES (1), (2), (9)");
    feed.run("verify events.jsonl", 3).says("missing    id=1").says("extra      id=9").says("lacks them: more");
    assert_eq!(feed.verify("--repair", 0), [2, 2, 0, 4]);
    feed.check_ids("events", [1, 1, 1, 2, 2, 3]);
}

#[test]
fn an_append_table_keeps_what_the_source_has_lost_and_the_rows_of_other_syncs() {
    let mut feed = Feed::new(Via::File).with(&numbered(0..3));
    feed.sync("--mode append", 0);
    feed.write("other.jsonl", numbered(10..12).join("\n"));
    feed.run("sync other.jsonl --mode append --into {db}.events", 0);
    feed.replace(&numbered(2..5));
    feed.sync("", 0);
    feed.sql("INSERT INTO events (id) VALUES (7)");
    feed.add(&numbered([5]));
    let found = feed.verdict("--repair", 0);
    assert_eq!([&found["extra"], &found["kept"], &found["changing"]], [1, 3, 1], "{found}");
    feed.check_ids("events", [0, 1, 2, 2, 3, 4, 10, 11]);
    assert_eq!(feed.verify("--repair --replace", 0), [0, 3, 0, 3]);
    feed.sync("", 0);
    feed.check_ids("events", [2, 3, 4, 5, 10, 11]);
}

#[test]
fn a_repair_spares_old_rows_that_equal_the_sources() {
    let mut feed = Feed::new(Via::File).with(&numbered([1, 1, 2, 3]));
    feed.sync("--mode append", 0);
    feed.replace(&numbered([2, 1]));
    feed.sync("", 0);
    feed.sql("INSERT INTO events (id) VALUES (1), (3)");
    let found = feed.verdict("--repair", 0);
    assert_eq!([&found["extra"], &found["kept"]], [2, 4], "{found}");
    feed.check_ids("events", [1, 1, 1, 2, 2, 3]);
}

#[test]
fn a_row_on_the_wrong_shard_is_moved_and_then_judged() {
    let feed = Feed::at(Site::on(Server::cluster(2)), Via::File).with(&[r#"{"id":1,"v":"right"}"#]);
    feed.sync("--cluster shards --mode dedup --key id", 0);
    let local = feed.sql("SHOW TABLES LIKE 'events__local%'").concat();
    let copies = format!("INSERT INTO {local} (id, v, __version) VALUES (1, 'wrong', bitShiftLeft(toUInt256(1), 200))");
    feed.server.nodes().iter().for_each(|node| drop(node.query(&feed.database, &copies).unwrap()));
    feed.run("verify events.jsonl", 3).says("1 not on their key's shard");
    assert_eq!(feed.verify("--repair", 0), [0, 0, 1, 1]);
    feed.check("SELECT id, v FROM events__current", &["1|right"]);
    feed.sync("", 0);
}

#[test]
fn rows_that_differ_only_in_a_column_that_is_not_compared_are_neither_lost_nor_mixed_up() {
    let record = |n: u8| format!(r#"{{"id":1,"m":{{"k":{n}}}}}"#);
    let mut feed = Feed::new(Via::File).with(&[record(1), record(2)]);
    feed.sync("--mode append --type 'm=Map(String, UInt8)'", 0);
    feed.sql("ALTER TABLE events DELETE WHERE m['k'] = 2");
    assert_eq!(feed.verify("--repair", 3), [1, 0, 0, 0]);
    assert_eq!(feed.verify("--repair --replace", 0), [1, 0, 0, 1]);
    feed.replace(&[record(3)]);
    feed.sync("", 0);
    assert_eq!(feed.verdict("--repair", 0)["kept"], 2);
    feed.check("SELECT m['k'] AS k FROM events ORDER BY k", &["1", "2", "3"]);
}

#[test]
fn a_run_that_overtakes_a_repair_wins() {
    for (options, table, status) in
        [("--mode dedup --key id --layout airbyte", "events__current", 0), ("", "events", 1)]
    {
        let mut feed = Feed::at(Site::new().proxied(), Via::File).with(&[r#"{"id":1,"v":"old"}"#]);
        feed.sync(options, 0);
        feed.sql("ALTER TABLE events UPDATE v = 'wrong' WHERE 1");
        let (trap, repair) =
            (feed.proxy().hold(1, Request::writes_state), feed.call("verify events.jsonl --repair").start());
        let held = trap.wait();
        feed.replace(&[r#"{"id":1,"v":"newer"}"#]);
        feed.sync("", 0);
        held.let_through();
        repair.wait().exited(status);
        feed.check(&format!("SELECT v FROM {table}"), &["newer"]);
    }
}

#[test]
fn random_damage_is_mended_in_every_mode_layout_and_on_shards() {
    let mut random = seeded("damage");
    let cases = [
        "history",
        "dedup --cursor at",
        "dedup --layout airbyte",
        "overwrite --layout propel",
        "history --cluster shards",
        "overwrite --cluster shards",
    ];
    for options in cases {
        let server = if options.contains("cluster") { Server::cluster(2) } else { Server::shared() };
        let mut record =
            |at| format!(r#"{{"id":{},"at":{},"v":"{}"}}"#, random.u16(..300), at * 7 % 1000, random.u8(..));
        let feed = Feed::at(Site::on(server), Via::File).with(&Vec::from_iter((0..600).map(&mut record)));
        feed.sync(&format!("--key id --mode {options}"), 0);
        let sql =
            format!("SELECT id, at, v FROM events{}", if options.starts_with("overwrite") { "" } else { "__current" });
        let right = feed.sql(&sql);
        assert_eq!(feed.verify("", 0), [0; 4], "{options}");
        let holders = "SELECT name FROM system.tables WHERE database = currentDatabase() AND name LIKE 'events%' AND engine LIKE '%Tree'";
        let (table, offset) = (feed.sql(holders).concat(), random.u8(..7));
        for sql in [
            format!("ALTER TABLE {table} UPDATE v = 'wrong' WHERE id % 7 = {offset}, DELETE WHERE id % 11 = {offset}"),
            format!(
                "INSERT INTO events SELECT * REPLACE (id + 1000 AS id) FROM {table} WHERE id % 13 = 0 SETTINGS insert_distributed_sync = 1"
            ),
        ] {
            feed.server.nodes().iter().for_each(|node| drop(node.query(&feed.database, &sql).unwrap()));
        }
        let [missing, extra, different, repaired] = feed.verify("--repair --memory 16MB", 0);
        assert!(missing.min(extra).min(different) > 0 && repaired == missing + extra + different, "{options}");
        feed.check_all(&sql, right);
        assert_eq!(feed.verify("", 0), [0; 4], "{options}");
    }
}

#[test]
fn change_events_count_by_their_order_with_deletes_and_truncates() {
    let event = |lsn: u32, op: &str, id: u32, body: &str| {
        let row = if op == "t" { "null".into() } else { format!(r#"{{"id":{id},"body":"{body}"}}"#) };
        let side = if op == "d" { r#""after":null,"before""# } else { r#""before":null,"after""# };
        format!(
            r#"{{{side}:{row},"op":"{op}","source":{{"connector":"postgresql","schema":"public","table":"events","lsn":{lsn},"ts_ms":1}}}}"#
        )
    };
    let events = [
        (1, "c", 1, "old"),
        (2, "t", 0, ""),
        (5, "u", 2, "late"),
        (3, "c", 2, "early"),
        (6, "c", 3, "x"),
        (7, "d", 3, ""),
    ];
    let feed = Feed::new(Via::File).with(&events.map(|(lsn, op, id, body)| event(lsn, op, id, body)));
    let feed = feed.with(&[event(8, "c", 4, "long"), event(9, "u", 4, "__debezium_unavailable_value")]);
    feed.sync("--format debezium --key id --mode history", 0);
    assert_eq!(feed.verify("--format debezium", 0), [0; 4]);
    feed.sql("ALTER TABLE events DELETE WHERE id = 2 OR __op = 'd'");
    assert_eq!(feed.verify("--format debezium --repair", 0), [1, 1, 0, 2]);
    feed.check("SELECT id, body FROM events__current ORDER BY id", &["2|late", "4|long"]);
}

#[test]
fn a_block_that_was_encoded_wrongly_is_caught_and_so_is_a_wrong_reading() {
    let mut site = Site::new();
    site.is_native = false;
    let feed = Feed::at(site.proxied(), Via::File).with(&[r#"{"id":1,"text":"right"}"#]);
    let swap = |request: &mut Request, from: &str, to: &str| {
        let place = request.body.windows(from.len()).position(|bytes| bytes == from.as_bytes()).unwrap();
        request.body[place..place + to.len()].copy_from_slice(to.as_bytes());
        String::from_utf8(request.send(feed.server.port()).unwrap().body).unwrap()
    };
    let (trap, running) = (feed.proxy().hold(1, Request::inserts_rows), feed.call_sync("--key id").start());
    let mut held = trap.wait();
    swap(&mut held.request, "right", "wrong");
    held.spoil(Fault::Refuse);
    running.wait().exited(0);

    let requests = feed.proxy().record();
    assert_eq!(feed.verify("", 3), [0, 0, 1, 0]);
    let mut question = requests.try_iter().find(|request| request.sql().contains("accurateCastOrNull")).unwrap();
    assert!(swap(&mut question, "01310100000000000000", "013102").contains(r#"["0","2","1"]"#));
}

#[test]
fn too_many_differences_are_counted_and_a_wrong_call_is_told() {
    let feed = Feed::new(Via::File).with(&numbered(0..10_000));
    feed.run("verify events.jsonl", 2).says("no sync");
    feed.sync("--key id", 0);
    feed.run("verify events.jsonl --stream other", 2).says("it has: events");
    feed.run("verify - --into {db}.events", 2).says("standard input");
    feed.sql("TRUNCATE TABLE events");
    assert_eq!(feed.verdict("--repair --memory 16MB", 3)["unexamined"], 10_000 - 8192);
    assert_eq!(feed.verify("--repair --memory 16MB", 0), [1808, 0, 0, 1808]);
    feed.check_ids("events", 0..10_000);
    feed.sql("DROP TABLE events");
    feed.run("verify events.jsonl", 3).says("does not exist");
}

#[test]
fn the_server_verifies_and_repairs_beside_a_continuous_run() {
    let feed = Feed::new(Via::File).with(&numbered(0..5));
    let server = Serve::start(&feed);
    server.create("sources", json!({"name": "events", "url": "events.jsonl"}));
    server.create("syncs", json!({"name": "events", "source": "events", "key": "id", "schedule": "continuous"}));
    feed.wait_for("SELECT count() FROM events__current", &["5"]);
    feed.sql("ALTER TABLE events DELETE WHERE id = 3");
    server.wait_for("syncs/events/runs", |runs| runs[0]["rows"] == 5);
    let found = server.post("syncs/events/verify", json!({})).is(200);
    assert_eq!((&found["equal"], &found["streams"][0]["differences"][0]["key"]), (&json!(false), &json!({"id": "3"})));
    assert_eq!(server.post("syncs/events/verify", json!({"repair": true})).is(200)["equal"], true);
    feed.check_ids("events__current", 0..5);
}
