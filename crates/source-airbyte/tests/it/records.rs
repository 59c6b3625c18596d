use std::fmt::Write;

use chferry_core::source::Extent;
use chferry_core::{Role, Shape, ShapeRules, limits};
use serde_json::{Value, json};

use crate::fixture::{Fixture, assert_has, full_refresh, with};

fn record(stream: &str, data: &str) -> String {
    format!("{{\"type\":\"RECORD\",\"record\":{{\"stream\":\"{stream}\",\"data\":{data},\"emitted_at\":1}}}}\n")
}

fn typed(properties: Value) -> Fixture {
    Fixture::new(&[with(full_refresh("a"), json!({"json_schema": {"properties": properties}}))])
}

#[test]
fn values_land_in_their_types_or_are_rescued() {
    let fixture = typed(json!({
        "n": {"type": "integer"}, "x": {"type": "number"}, "day": {"type": "string", "format": "date"},
        "o": {"type": "object"}, "tags": {"type": "array", "items": {"type": "string"}},
    }));
    let lines = [
        r#"{"n":9007199254740993,"x":1.5,"day":"1931-05-17","o":{"c": -9223372036854775807},"tags":["é",null]}"#,
        r#"{"n": "many", "x": NaN, "undeclared": true}"#,
    ];
    fixture.prints("read", lines.map(|data| record("a", data)).concat());
    assert_eq!(
        fixture.sync(&mut fixture.plan(Extent::Everything)).rows(0),
        [
            json!({"n": 9007199254740993_i64, "x": 1.5, "day": -14109, "o": r#"{"c":-9223372036854775807}"#, "tags": ["é", null]}),
            json!({"x": "nan", "tags": [], "undeclared": true, "__rescued": r#"{"n":"many"}"#}),
        ]
    );
}

#[test]
fn an_envelope_may_have_any_order_and_spacing() {
    let fixture = Fixture::new(&[full_refresh("é")]);
    let lines = [
        r#"{"type":"RECORD","record":{"stream":"é","data":{"id":1}}}"#,
        r#" { "type" : "RECORD" , "record" : { "stream" : "\u00e9" , "data" : { "id" : 2 } , "namespace" : null } } "#,
        r#"{"record":{"emitted_at":1,"data":{"id":3},"stream":"é"},"state":null,"type":"RECORD"}"#,
        r#"{"record":{"stream":"é","data":{"id":99}},"type":"FUTURE"}"#,
        "{\"record\":{\"stream\":\"é\",\"data\":{\"id\":4}},\"type\":\"RECORD\"}\r",
        "",
        r#"{"type":"RECORD","record":{"namespace":"public","stream":"é","data":{"id":5,"type":"STATE"}}}"#,
    ];
    fixture.prints("read", lines.join("\n"));
    let output = fixture.sync(&mut fixture.plan(Extent::Everything));
    assert_eq!(output.ids(0), [1, 2, 3, 4, 5]);
    assert_eq!(output.rejects(0), []);
}

#[test]
fn namesakes_stay_apart_and_unselected_streams_are_ignored() {
    let namespaces = [json!(null), json!("x"), json!("unselected")];
    let fixture = Fixture::new(&namespaces.clone().map(|name| with(full_refresh("a"), json!({"namespace": name}))));
    let lines = (0..6).map(|id| {
        let record = json!({"stream": "a", "data": {"id": id}, "namespace": namespaces[id % 3]});
        format!("{}\n", json!({"type": "RECORD", "record": record}))
    });
    fixture.prints("read", lines.collect::<String>() + &record("unknown", "{}") + &record("unknown", "{"));
    let mut plan = fixture.plan(Extent::Everything);
    plan.streams.pop();
    let output = fixture.sync(&mut plan);
    assert_eq!((output.ids(0), output.ids(1)), (vec![0, 3], vec![1, 4]));
    assert_eq!((output.rejects(0), output.rejects(1)), (vec![], vec![]));
}

#[test]
fn a_broken_record_is_a_reject() {
    let fixture = Fixture::new(&[full_refresh("a")]);
    let broken: [&[u8]; 6] = [
        br#"{"type":"RECORD","record":{"stream":"a","data":{"id":500,"#,
        br#"{"type":"RECORD","record":{"stream":"a","data":{"id":500}"#,
        br#"{"type":"RECORD","record":{"stream":"a"}}"#,
        br#"{"type":"RECORD","record":{"data":{"id":500}}}"#,
        br#"loading... {"type": "RECORD","record":{"stream":"a","data":{"id":500}}}"#,
        b"{\"type\":\"RECORD\",\"record\":{\"stream\":\"a\",\"data\":{\"s\":\"\xff\"}}}",
    ];
    let (first, last) = (record("a", r#"{"id":1}"#), record("a", "[5]") + &record("a", r#"{"id":2}"#));
    fixture.prints("read", [first.as_bytes(), &broken.join(&b'\n'), b"\nINFO a RECORD\n", last.as_bytes()].concat());
    let output = fixture.sync(&mut fixture.plan(Extent::Everything));
    assert_eq!(output.ids(0), [1, 2]);
    let rejects = output.rejects(0);
    assert_eq!(rejects.iter().map(|reject| &reject.record[..]).collect::<Vec<_>>(), [&broken[..], &[b"[5]"]].concat());
    assert_eq!(rejects[0].position, format!("byte {} of the connector's output", first.len() + 1));
    assert_has(&rejects[5].reason, "UTF-8");
    assert_eq!(fixture.reports("Detail"), [r#"Detail("INFO a RECORD")"#]);
}

#[test]
fn a_deletion_time_marks_a_delete_even_if_its_column_is_excluded() {
    let fixture = typed(json!({"id": {"type": "integer"}, "_ab_cdc_deleted_at": {"type": "string"}}));
    let lines = [
        r#"{"id":1,"_ab_cdc_deleted_at":null}"#,
        r#"{"id":2,"_ab_cdc_deleted_at": "2026-01-01T00:00:00Z"}"#,
        r#"{"id":3,"inner":{"_ab_cdc_deleted_at":"x"}}"#,
        r#"{"_ab_cdc_deleted_at":"2026-01-01T00:00:00Z"}"#,
    ];
    fixture.prints("read", lines.map(|data| record("a", data)).concat());
    let mut plan = fixture.plan(Extent::Everything);
    let mut fields = plan.streams[0].stream.fields.clone();
    (fields[0].role, fields[1].role) = (Role::Required, Role::Excluded);
    plan.streams[0].shape = Shape::new(fields, ShapeRules::default());
    let output = fixture.sync(&mut plan);
    assert_eq!(output.rows(0).iter().map(|row| row["__deleted"] == true).collect::<Vec<_>>(), [false, true, false]);
    assert_eq!(output.rejects(0)[0].reason, "no value for `id`");
}

#[test]
fn a_wide_stream_of_sparse_records_comes_in_bounded_batches() {
    let names = (0..2_000).map(|number| format!("f{number}")).chain(["id".to_owned()]);
    let fixture = typed(names.map(|name| (name, json!({"type": "integer"}))).collect());
    fixture.prints("read", (0..5_000).map(|id| record("a", &format!(r#"{{"id":{id}}}"#))).collect::<String>());
    let output = fixture.sync(&mut fixture.plan(Extent::Everything));
    assert!(output.ids(0).into_iter().eq(0..5_000));
    assert!(output.batches(0).iter().all(|batch| batch.size() < 9 << 20));
}

#[test]
fn streams_of_one_table_grow_its_shape_together() {
    let fixture = Fixture::new(&[full_refresh("a"), full_refresh("b")]);
    let data = |id: usize| json!({"id": id, format!("f{}", id / 4_001): id});
    fixture.prints("read", (0..40_000).map(|id| record(["a", "b"][id % 2], &data(id).to_string())).collect::<String>());
    let mut plan = fixture.plan(Extent::Everything);
    plan.streams[1].shape = plan.streams[0].shape.clone();
    let output = fixture.sync(&mut plan);
    for stream in 0..2 {
        assert!(output.rows(stream).into_iter().eq((stream..40_000).step_by(2).map(data)));
    }
}

#[test]
fn limits_on_size_and_depth_stop_the_run() {
    let fixture = Fixture::new(&[full_refresh("a")]);
    let mut plan = fixture.plan(Extent::Everything);
    let sized = |bytes: usize| record("a", &format!(r#"{{"s":"{}"}}"#, "x".repeat(bytes)));
    fixture.prints("read", sized(3 << 20) + &sized(1));
    let lengths: Vec<_> = fixture.sync(&mut plan).rows(0).iter().map(|row| row["s"].as_str().unwrap().len()).collect();
    assert_eq!(lengths, [3 << 20, 1]);

    let deep = record("a", &format!(r#"{{"s":{}{}}}"#, "[".repeat(600), "]".repeat(600)));
    for (text, complaint) in [(sized(limits::RECORD_BYTES), "larger than the limit"), (deep, "nests deeper")] {
        fixture.prints("read", text);
        let (output, outcome) = fixture.read(&mut plan);
        assert_has(outcome.unwrap_err(), complaint);
        assert!(output.completed().is_empty());
    }
}

#[test]
fn changes_estimates_and_warnings_are_reported_without_a_flood() {
    let fixture = Fixture::new(&[full_refresh("a"), full_refresh("b")]);
    let change = json!({"field": "s", "change": "NULLED", "reason": "SOURCE_FIELD_SIZE_LIMITATION"});
    let mut lines = String::new();
    for changes in [json!([change, change]), json!([]), json!([change])] {
        let record = json!({"stream": "a", "data": {}, "meta": {"changes": changes}});
        writeln!(lines, "{}", json!({"type": "RECORD", "record": record})).unwrap();
    }
    for (name, rows) in [("a", 10), ("b", 5), ("a", 20)] {
        let estimate = json!({"name": name, "type": "STREAM", "row_estimate": rows});
        writeln!(lines, "{}", json!({"type": "TRACE", "trace": {"type": "ESTIMATE", "estimate": estimate}})).unwrap();
    }
    fixture.write("lines", lines);
    fixture.on("read", "cat lines; log INFO fine; for n in $(seq 50); do log WARN same; log WARN \"odd $n\"; done");
    fixture.sync(&mut fixture.plan(Extent::Everything));
    assert_eq!(fixture.reports("Expected"), ["ExpectedRows(10)", "ExpectedRows(15)", "ExpectedRows(25)"]);
    let warnings = fixture.reports("Warning");
    assert_eq!(warnings.len(), 12, "{warnings:#?}");
    assert_has(&warnings[0], "connector: same");
    assert_has(&warnings[10], "--verbose");
    assert_has(&warnings[11], "nulled or cut 3 values of stream `a`");
}
