//! Types and encodings, with a schema and without.

use super::*;

fn field(name: &str, kind: &str, logical: &str) -> Value {
    json!({"field": name, "type": kind, "name": logical, "optional": name != "id"})
}

fn decimal(name: &str, precision: u8, scale: i8) -> Value {
    let mut field = field(name, "bytes", "org.apache.kafka.connect.data.Decimal");
    field["parameters"] = json!({"scale": scale.to_string(), "connect.decimal.precision": precision.to_string()});
    field
}

fn enveloped(fields: &[Value], payload: Value) -> Value {
    let image = |name| json!({"type": "struct", "fields": fields, "optional": true, "field": name});
    json!({"schema": {"type": "struct", "fields": [image("before"), image("after")]}, "payload": payload})
}

#[test]
fn declared_types_are_mirrored_and_decoded() {
    let time = |name, logical| field(name, "int64", &format!("io.debezium.time.{logical}"));
    let list = |name, items: Value| json!({"field": name, "type": "array", "items": items});
    let cases = [
        (field("id", "int32", ""), json!(1), "Int32", "1"),
        (field("flag", "boolean", ""), json!(true), "Bool", "true"),
        (field("ratio", "double", ""), json!("NaN"), "Float64", "nan"),
        (field("digits", "string", ""), json!("2024-01-01"), "String", "2024-01-01"),
        (decimal("price", 20, 4), json!("AKtUqYzrHwrT"), "Decimal(20, 4)", "1234567890123456.7891"),
        (decimal("debt", 5, 2), json!("/wA="), "Decimal(5, 2)", "-2.56"),
        (decimal("small", 5, 4), json!("BQ=="), "Decimal(5, 4)", "0.0005"),
        (decimal("hundreds", 3, -2), json!("BQ=="), "Decimal(5, 0)", "500"),
        (
            field("free", "struct", "io.debezium.data.VariableScaleDecimal"),
            json!({"scale": 3, "value": "BOI="}),
            "Decimal(76, 30)",
            "1.25",
        ),
        (time("day", "Date"), json!(-14109), "Date32", "1931-05-17"),
        (time("iso", "IsoDate"), json!("2024-02-29Z"), "Date32", "2024-02-29"),
        (time("ms", "Timestamp"), json!(-750), "DateTime64(3", "1969-12-31 23:59:59.250"),
        (time("us", "MicroTimestamp"), json!(1529507596945104u64), "DateTime64(6", "2018-06-20 15:13:16.945104"),
        (time("ns", "NanoTimestamp"), json!(1), "DateTime64(9", "1970-01-01 00:00:00.000000001"),
        (
            time("zoned", "ZonedTimestamp"),
            json!("2018-06-20T15:13:16.5+02:00"),
            "DateTime64(6",
            "2018-06-20 13:13:16.500000",
        ),
        (time("clock", "MicroTime"), json!(54245250000u64), "String", "15:04:05.25"),
        (time("span", "Time"), json!(-90000000), "String", "-25:00:00"),
        (field("kafka", "int32", "org.apache.kafka.connect.data.Date"), json!(1), "Date32", "1970-01-02"),
        (
            field("uuid", "string", "io.debezium.data.Uuid"),
            json!("123e4567-e89b-12d3-a456-426614174000"),
            "UUID",
            "123e4567-e89b-12d3-a456-426614174000",
        ),
        (field("doc", "string", "io.debezium.data.Json"), json!("{\"a\": 1}"), "String", "{\"a\": 1}"),
        (field("raw", "bytes", ""), json!("aGk="), "String", "hi"),
        (list("days", time("", "Date")), json!([19782, null]), "Array(Nullable(Date32", "['2024-02-29',NULL]"),
        (list("prices", decimal("", 5, 2)), json!(["BOI="]), "Array(Nullable(Decimal(5, 2", "[12.5]"),
    ];
    let name = |field: &Value| field["field"].as_str().unwrap().to_owned();
    let fields = Vec::from_iter(cases.iter().map(|case| case.0.clone()));
    let after = Value::from_iter(cases.iter().map(|case| (name(&case.0), case.1.clone())));
    let site = Site::new();
    load(&site, &[enveloped(&fields, event("c", 1, NULL, after))], "--key id", 0);
    for (field, _, type_name, value) in &cases {
        let column = name(field);
        let sql = format!("SELECT {column}, position(toTypeName({column}), '{type_name}') > 0 FROM orders__current");
        site.check(&sql, &[&format!("{value}|1")]);
    }
}

#[test]
fn a_later_schema_adds_its_columns_and_infinities_are_rescued() {
    let site = Site::new();
    let mut fields = vec![field("id", "int32", ""), field("at", "int64", "io.debezium.time.MicroTimestamp")];
    let infinite = json!({"id": 1, "at": 9223372036825200000u64});
    load(&site, &[enveloped(&fields, event("c", 1, NULL, infinite))], "--key id", 3);
    fields.push(decimal("price", 6, 2));
    load(&site, &[enveloped(&fields, event("c", 2, NULL, json!({"id": 2, "at": null, "price": "BOI="})))], "", 0);
    site.check(
        "SELECT at, price, toTypeName(price), __rescued FROM orders ORDER BY id",
        &[r#"NULL|NULL|Nullable(Decimal(6, 2))|{"at":"9223372036825200000"}"#, "NULL|12.5|Nullable(Decimal(6, 2))|"],
    );
}

#[test]
fn a_key_can_be_declared_after_discovery() {
    let site = Site::new();
    site.write("events.jsonl", "null\n");
    let _running = site.call(&format!("{SYNC} --key id --follow")).start();
    site.wait_for("SELECT count() > 0 FROM _chferry_state", &["1"]);
    let created = enveloped(&[field("id", "int16", "")], event("c", 1, NULL, json!({"id": 1})));
    site.append("events.jsonl", lines(&[created]));
    site.wait_for(CURRENT, &["1"]);
    site.check_columns("orders", &["id|Int16"]);
}

#[test]
fn without_a_schema_only_chosen_types_are_decoded() {
    let site = Site::new();
    let after = |id: u64, at: u64, price: Value| {
        event("c", id, NULL, json!({"id": id, "left": 19782, "day": 19782, "at": at, "price": price}))
    };
    let events = [
        after(1, 1529507596945104, json!("BOI=")),
        after(2, 1529507596945, json!("1234")),
        after(3, 0, json!("12.34")),
        after(4, 1529507596945104000, json!({"scale": 1, "value": "BQ=="})),
    ];
    let types = "--type day=Date32 --type 'at=Nullable(DateTime64(6))' --type 'price=Nullable(Decimal(9,2))'";
    load(&site, &events, &format!("--key id {types}"), 3);
    site.check("SELECT DISTINCT left, day FROM orders", &["19782|2024-02-29"]);
    site.check(
        "SELECT toUnixTimestamp64Micro(at), price, __rescued FROM orders ORDER BY id",
        &[
            "1529507596945104|12.5|",
            r#"NULL|NULL|{"at":"1529507596945","price":"1234"}"#,
            "0|12.34|",
            r#"NULL|0.5|{"at":"1529507596945104000"}"#,
        ],
    );
}

#[test]
fn a_deletes_stand_ins_widen_and_rescue_nothing() {
    let site = Site::new();
    let created = |id: u64| event("c", id, NULL, json!({"id": id, "at": "2024-01-01T00:00:00Z", "n": 1, "tags": [1]}));
    let deleted = |id: u64| event("d", 10 + id, json!({"id": id, "at": "", "n": "", "tags": null}), NULL);
    load(&site, &[created(1), created(2), created(3), deleted(1)], "--key id", 0);
    load(&site, &[deleted(2)], "", 0);
    site.check("SELECT id, toYear(at), n + tags[1] FROM orders__current", &["3|2024|2"]);
}
