//! Names, changes of schema, and deduplication.

use super::*;
use crate::layouts::{V2_COLUMNS, check_engine};

const COLUMNS: &str = "SELECT name, type FROM system.columns WHERE database = currentDatabase() AND table = 't' \
                       AND name NOT LIKE '\\_airbyte%' AND name != '__batch' ORDER BY name";

#[test]
fn namespaces_are_databases_and_odd_names_are_cleaned() {
    let platform = Platform::new();
    let other = format!("{}-other", platform.database);
    let placed = |mut message: Value, part: &str, namespace: Option<&str>| {
        message[part]["namespace"] = namespace.into();
        message
    };
    let namespaces = [None, Some(other.as_str()), Some(platform.database.as_str())];
    let mut streams =
        Vec::from_iter(namespaces.map(|namespace| placed(stream("t", "append", "id:integer"), "stream", namespace)));
    let mut input = Vec::from_iter(
        namespaces.into_iter().zip(1..).map(|(namespace, id)| placed(row("t", id), "record", namespace)),
    );
    let odd = "1 Crème; DROP";
    streams.push(keyed(
        stream(odd, "append_dedup", "order:string,Order:integer,é-`':integer,__batch:string"),
        &["Order"],
        &["é-`'"],
    ));
    input.extend([2, 1].map(|at| record(odd, json!({"order": "a", "Order": 1, "é-`'": at, "__batch": "b"}))));
    streams.extend([stream("idle", "append", "id:integer"), stream("bare", "append", "")]);
    input.push(record("bare", json!({})));
    for _ in 0..2 {
        platform.send(&streams, &input, 0);
    }
    let other = other.replace('-', "_");
    let found = platform.try_rows(&format!("SELECT id FROM {other}.t"));
    platform.sql(&format!("DROP DATABASE {other}"));
    assert_eq!(found.unwrap(), ["2", "2"]);
    let hash = platform.sql("SELECT left(lower(hex(SHA1(currentDatabase() || '&airbyte&t'))), 3)").concat();
    platform.check_ids("t", [1, 1]);
    platform.check_ids(&format!("t_{hash}"), [3, 3]);
    platform.check("SELECT order, Order_1, e___, __batch_1 FROM _1_Creme__DROP FINAL", &["a|1|2|b"]);
    check_engine(&platform, "_1_Creme__DROP", "ReplacingMergeTree(e___) ORDER BY Order_1");
    platform.check("SELECT (SELECT count() FROM idle), count() FROM bare", &["0|2"]);
}

#[test]
fn a_live_table_only_gains_columns_and_a_refresh_follows_the_catalog() {
    let platform = Platform::new();
    let (before, after) =
        ("id:integer,gone:string,turns:integer,free:unheard-of", "id:integer,new:boolean,turns:string,free:string");
    let later = record("t", json!({"id": 2, "new": true, "turns": "two", "free": "text"}));
    platform.send(
        &[stream("t", "append", before)],
        &[record("t", json!({"id": 1, "gone": "g", "turns": 1, "free": {"a": 1}}))],
        0,
    );
    platform.send(&[stream("t", "append", after)], std::slice::from_ref(&later), 0).says("kept in _airbyte_meta");
    platform.check(
        "SELECT gone, new, turns, free, JSONExtractString(_airbyte_meta, 'rescued', 'turns') FROM t ORDER BY id",
        &[r#"g|NULL|1|{"a":1}|"#, "NULL|true|NULL|text|two"],
    );
    platform.sql("ALTER TABLE t ADD COLUMN doubled Int64 DEFAULT id * 2");
    for generation in [2, 3] {
        platform.send(&[refresh(stream("t", "append", after), generation)], &[later.clone(), complete("t")], 0);
        platform.check(
            COLUMNS,
            &[
                "doubled|Int64",
                "free|Nullable(String)",
                "id|Nullable(Int64)",
                "new|Nullable(Bool)",
                "turns|Nullable(String)",
            ],
        );
        platform.check("SELECT turns, doubled FROM t", &["two|4"]);
    }
}

#[test]
fn the_highest_cursor_wins_and_deletes_are_soft() {
    let platform = Platform::new();
    let fields = "a:integer,b:string,at:integer,note:string,_ab_cdc_deleted_at:string";
    let streams = [
        keyed(stream("t", "append_dedup", fields), &["a", "b"], &["at"]),
        keyed(stream("u", "append_dedup", fields), &["a"], &[]),
    ];
    let write = |a: u64, at: u64, note: &str| {
        record("t", json!({"a": a, "b": "x", "at": at, "note": note, "_ab_cdc_deleted_at": null}))
    };
    let delete =
        |a: u64, at: Option<u64>| record("t", json!({"a": a, "b": "x", "at": at, "_ab_cdc_deleted_at": "2024-01-01"}));
    let extracted = |at: u64, note: &str| json!({"type": "RECORD", "record": {"emitted_at": at, "data": {"a": 1, "note": note}, "stream": "u"}});
    platform.send(
        &streams,
        &[
            write(1, 5, "high"),
            write(1, 4, "low"),
            write(2, 5, "old"),
            write(3, 9, ""),
            write(4, 9, ""),
            extracted(2000, "late"),
        ],
        0,
    );
    let second = [
        delete(4, None),
        write(1, 3, "lower"),
        write(2, 5, "tie"),
        delete(3, Some(10)),
        write(5, 1, ""),
        delete(5, Some(2)),
        delete(6, Some(1)),
        extracted(1000, "early"),
    ];
    platform.send(&streams, &second, 0);
    check_engine(&platform, "t", "ReplacingMergeTree(at) ORDER BY (a, b)");
    platform.check("SELECT a, note FROM t FINAL WHERE _ab_cdc_deleted_at IS NULL ORDER BY a", &["1|high", "2|tie"]);
    platform.check(
        "SELECT count(), (SELECT count() FROM t__current), (SELECT note FROM u FINAL) FROM t FINAL",
        &["6|2|late"],
    );
}

#[test]
fn a_table_of_version_2_goes_on_in_place_and_through_changes_of_cursor_key_and_mode() {
    let platform = Platform::new();
    platform.sql(&format!(
        "CREATE TABLE t ({V2_COLUMNS}, the_id Int64, v1 Int64, other Nullable(Int64)) ENGINE = ReplacingMergeTree(v1) ORDER BY (the_id)"
    ));
    platform.sql("INSERT INTO t (the_id, v1, other) VALUES (1, 5, 10), (2, 5, 20)");
    let uuid =
        platform.sql("SELECT uuid FROM system.tables WHERE database = currentDatabase() AND name = 't'").concat();
    let of = |mode, key, cursor| {
        [keyed(stream("t", mode, &format!("the id:integer,{cursor}:integer,other:integer")), &[key], &[cursor])]
    };
    let rows = "SELECT the_id, other FROM t FINAL ORDER BY ALL";

    platform.send(&of("append_dedup", "the id", "v1"), &[record("t", json!({"the id": 1, "v1": 6, "other": 11}))], 0);
    platform.check(rows, &["1|11", "2|20"]);
    platform.check_table("t", "uuid", &uuid);
    platform.sql("OPTIMIZE TABLE t FINAL");

    platform
        .send(&of("append_dedup", "the id", "v2"), &[record("t", json!({"the id": 2, "v2": 1, "other": 21}))], 0)
        .never_says("did not fit");
    check_engine(&platform, "t", "ReplacingMergeTree(v2) ORDER BY the_id");
    platform.check(rows, &["1|11", "2|21"]);
    platform.sql("OPTIMIZE TABLE t FINAL");

    check_trace(
        &platform.send(&of("append_dedup", "absent", "v2"), &[], 2),
        "config_error",
        "no value for the new key",
    );
    platform.send(&of("append_dedup", "other", "v2"), &[record("t", json!({"v2": 2, "other": 21}))], 0);
    platform.check(rows, &["1|11", "NULL|21"]);
    platform.sql("OPTIMIZE TABLE t FINAL");

    platform.send(&of("append", "other", "v2"), &[record("t", json!({"the id": 3, "other": 11}))], 0);
    check_engine(&platform, "t", "MergeTree ORDER BY _airbyte_raw_id");
    platform.check(&rows.replace("FINAL", ""), &["1|11", "3|11", "NULL|21"]);
    platform.check_tables(&["t"]);
}

#[test]
fn the_plain_layout_goes_through_every_mode() {
    let platform = Platform::new().with("layout", "plain");
    let of = |mode| [keyed(stream("t", mode, "id:integer,v:number"), &["id"], &["v"])];
    let version = |id: u64, v: f64| record("t", json!({"id": id, "v": v}));
    platform.send(&of("overwrite"), &[version(1, 0.5)], 0);
    platform.send(&of("append"), &[version(2, 0.5)], 0);
    platform.send(&of("append_dedup"), &[version(2, 2.5), version(2, 1.5)], 0);
    platform.check("SELECT * FROM t__current ORDER BY id", &["1|0.5", "2|2.5"]);
    platform.check_columns("t", &["id|Int64", "v|Nullable(Float64)"]);
    let platform = platform.with("layout", "airbyte");
    check_trace(&platform.send(&of("append_dedup"), &[], 2), "config_error", "has the plain layout");
}
