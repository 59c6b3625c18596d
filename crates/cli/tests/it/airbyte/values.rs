//! Declared types, and what becomes of each kind of value.

use super::*;
use crate::layouts::check_engine;

const WRONG: &str = "SERIALIZATION_ERROR";
const LARGE: &str = "FIELD_SIZE_LIMITATION";

/// A schema, its type in `airbyte` and in `propel`, and values: each with its cell in `airbyte`, or why it is nulled.
type Kind = (&'static str, &'static str, &'static str, &'static [(&'static str, &'static str)]);

#[rustfmt::skip]
const KINDS: &[Kind] = &[
    (r#"{"type":"string"}"#, "String", "String", &[(r#""a\n\r\u2028\u0000b""#, "a\n\r\u{2028}\0b"), ("12.50", "12.50"), (r#""""#, "")]),
    (r#"{"type":"boolean"}"#, "Bool", "Bool", &[("false", "false"), (r#""yes""#, WRONG), ("1", WRONG)]),
    (r#"{"type":"integer"}"#, "Int64", "Int64", &[("0", "0"), ("-9223372036854775808", "-9223372036854775808"), (r#""42""#, "42"), ("99999999999999999999999999999999", LARGE), ("1.5", WRONG), (r#""foo""#, WRONG), (r#""+007""#, "7"), ("-9223372036854775809", LARGE), ("[NaN]", WRONG), (r#""\ud800""#, WRONG)]),
    (r#"{"type":"number","airbyte_type":"integer"}"#, "Int64", "Float64", &[("7", "7")]),
    (r#"{"type":"number"}"#, "Decimal(38, 9)", "Float64", &[("-0.5", "-0.5"), ("1.0123456789", "1.012345679"), ("1e-30", "0"), ("99999999999999999999999999999.9999999999", LARGE), ("1e39", LARGE), ("1e400", LARGE), (r#"".5""#, "0.5"), ("NaN", WRONG), ("{}", WRONG)]),
    (r#"{"type":"string","format":"date"}"#, "Date32", "Date32", &[(r#""1900-01-01""#, "1900-01-01"), (r#""2020/1/2""#, "2020-01-02"), (r#""0001-01-01""#, LARGE), (r#""foo""#, WRONG)]),
    (r#"{"type":"string","format":"date-time"}"#, "DateTime64(3)", "DateTime64(3, 'UTC')", &[(r#""2023-01-23T11:34:56.789999-01:00""#, "2023-01-23 12:34:56.789"), (r#""2300-01-01T00:00:00Z""#, LARGE), ("1700000000", WRONG)]),
    (r#"{"type":"string","format":"date-time","airbyte_type":"timestamp_without_timezone"}"#, "DateTime64(3)", "String", &[(r#""2023-01-23T12:34:56""#, "2023-01-23 12:34:56.000")]),
    (r#"{"type":"string","format":"time"}"#, "String", "String", &[(r#""12:34:56Z""#, "12:34:56Z")]),
    (r#"{"type":"object","properties":{"a":{"type":"integer"}}}"#, "String", "String", &[(r#"{"a": 1, "undeclared": [2]}"#, r#"{"a":1,"undeclared":[2]}"#)]),
    (r#"{"type":"object","properties":{}}"#, "String", "String", &[("{}", "{}")]),
    (r#"{"type":"array","items":{"type":"integer"}}"#, "String", "String", &[(r#"[1, "a", null]"#, r#"[1,"a",null]"#), ("[]", "[]")]),
    (r#"{"type":"array"}"#, "String", "String", &[("[{}]", "[{}]")]),
    (r#"{"type":["string","integer"]}"#, "String", "String", &[(r#""a\"b""#, r#""a\"b""#), ("5", "5")]),
    (r#"{"oneOf":[{"type":"object"},{"type":"boolean"}]}"#, "String", "String", &[(r#"{"a": 1}"#, r#"{"a":1}"#), ("true", "true")]),
    ("{}", "String", "String", &[(r#""a""#, "a"), ("[1.10]", "[1.10]")]),
];

fn with_every_kind(mode: &str) -> Value {
    let mut stream = stream("t", mode, "id:integer");
    for (index, (schema, ..)) in KINDS.iter().enumerate() {
        stream["stream"]["json_schema"]["properties"][format!("c{index}")] = serde_json::from_str(schema).unwrap();
    }
    stream
}

#[track_caller]
fn check_types(platform: &Platform, table: &str, of: fn(&Kind) -> &str) {
    let sql = format!(
        "SELECT type FROM system.columns WHERE database = currentDatabase() AND table = '{table}' AND name LIKE 'c%'"
    );
    assert_eq!(
        platform.sql(&format!("{sql} ORDER BY position")),
        Vec::from_iter(KINDS.iter().map(|kind| format!("Nullable({})", of(kind))))
    );
}

#[test]
fn every_kind_of_value_lands_or_is_kept_in_the_meta() {
    let platform = Platform::new();
    let cases = KINDS
        .iter()
        .enumerate()
        .flat_map(|(column, kind)| kind.3.iter().chain(&[("null", "NULL")]).map(move |case| (column, case)));
    let cases = Vec::from_iter(cases.enumerate());
    let line =
        |data: String| format!(r#"{{"type":"RECORD","record":{{"stream":"t","data":{data},"emitted_at":1}}}}"#) + "\n";
    let input = String::from_iter(
        cases.iter().map(|(id, (column, (value, _)))| line(format!(r#"{{"id":{id},"c{column}":{value}}}"#))),
    );
    platform.call_write(&[with_every_kind("append")]).input(input).exits(0);
    check_types(&platform, "t", |kind| kind.1);

    let cells = String::from_iter((0..KINDS.len()).map(|column| format!(", toString(c{column})")));
    let rows = platform.sql(&format!(
        "SELECT _airbyte_meta{cells} FROM t ORDER BY id SETTINGS session_timezone = 'UTC' FORMAT JSONCompactEachRow"
    ));
    assert_eq!(rows.len(), cases.len());
    for (row, (_, (column, (value, expected)))) in rows.iter().zip(cases) {
        let row: Vec<Option<String>> = serde_json::from_str(row).unwrap();
        let (mut meta, field) = (json!({"sync_id": 42, "changes": []}), format!("c{column}"));
        let is_nulled = [WRONG, LARGE].contains(expected);
        if is_nulled {
            meta["changes"] =
                json!([{"field": field, "change": "NULLED", "reason": format!("DESTINATION_{expected}")}]);
            let is_unreadable = ["99999999999999999999999999999999", "-9223372036854775809", "1e400"].contains(value);
            let original = serde_json::from_str(value).ok().filter(|_| !is_unreadable);
            meta["rescued"] = json!({field: original.unwrap_or(json!(value))});
        }
        assert_eq!(serde_json::from_str::<Value>(row[0].as_ref().unwrap()).unwrap(), meta, "{value}");
        assert_eq!(row[column + 1].as_deref().unwrap_or("NULL"), if is_nulled { "NULL" } else { expected }, "{value}");
        assert!(row.iter().flatten().count() <= 2, "an absent field is null: {row:?}");
    }
    platform.check("SELECT DISTINCT JSONExtractInt(_airbyte_meta, 'sync_id') FROM t", &["42"]);

    let mut days = keyed(stream("days", "append_dedup", "id:integer"), &["id"], &[]);
    days["stream"]["json_schema"]["properties"]["day"] = json!({"type": "string", "format": "date"});
    platform.send(&[days], &[record("days", json!({"id": "01", "day": "2020-01-02T23:00:00-05:00"}))], 0);
    let change = r#"{"field":"day","change":"TRUNCATED","reason":"DESTINATION_FIELD_SIZE_LIMITATION"}"#;
    platform.check(
        "SELECT id, day, _airbyte_meta FROM days",
        &[&format!(
            r#"1|2020-01-02|{{"sync_id":42,"changes":[{change}],"rescued":{{"day":"2020-01-02T23:00:00-05:00"}}}}"#
        )],
    );
}

#[test]
fn objects_can_have_the_json_type_and_an_undeclared_field_gets_a_column() {
    let platform = Platform::new().with("enable_json", true);
    let data = json!({"o": {"a": {"b": 1}}, "list": [{"a": 1}], "extra": 1.5});
    platform.send(
        &[stream("t", "append", "o:object,list:array")],
        &[record("t", data), record("t", json!({"o": 5}))],
        0,
    );
    platform.check(
        "SELECT DISTINCT toTypeName(o), toTypeName(list), toTypeName(extra) FROM t",
        &["Nullable(JSON)|Nullable(String)|Nullable(Decimal(38, 9))"],
    );
    platform.check("SELECT toString(o.a.b), extra FROM t WHERE list IS NOT NULL", &["1|1.5"]);
    platform.check("SELECT JSONExtractRaw(_airbyte_meta, 'rescued') FROM t WHERE list IS NULL", &[r#"{"o":5}"#]);
}

#[test]
fn propel_has_its_own_types_names_and_keys() {
    let platform = Platform::new().with("layout", "propel");
    let mut streams =
        [with_every_kind("append"), keyed(stream("a b", "append_dedup", "id:integer,at:integer"), &["id"], &["at"])];
    streams[0]["stream"]["namespace"] = "public".into();
    let latest = record("a b", json!({"id": 1, "at": 2, "undeclared": true}));
    platform.send(
        &streams,
        &[
            record("t", json!({"c7": "2023-01-23T12:34:56", "c13": "bare"})),
            latest,
            record("a b", json!({"id": 1, "at": 1})),
        ],
        0,
    );
    check_types(&platform, "public_t", |kind| kind.2);
    platform.check(
        "SELECT c7, c13, toUnixTimestamp64Milli(_airbyte_extracted_at) FROM public_t",
        &[&format!("2023-01-23T12:34:56|bare|{EMITTED_AT}")],
    );
    check_engine(&platform, "a b", "ReplacingMergeTree(at) ORDER BY id");

    streams[1]["stream"]["json_schema"]["properties"]["later"] = json!({"type": "integer"});
    platform.send(&streams, &[record("a b", json!({"id": 2, "at": 1, "later": 7}))], 0);
    platform.check(
        "SELECT * EXCEPT '^_', JSONExtractRaw(_propel_payload, 'undeclared'), JSONExtractRaw(_propel_payload, 'later') FROM `a b` FINAL ORDER BY id",
        &["1|2|true|", "2|1||7"],
    );
}
