//! Values that loaders are known to clamp, round, wrap or drop.

use serde_json::json;

use crate::support::{Feed, Site, StreamSpec, Via, for_each};

/// Appends `late` values to a live table whose column `v` was made from `first`. Each comes with `v|__rescued`.
#[track_caller]
fn check_live(via: Via, options: &str, first: &str, late: &[(&str, &str)]) {
    let record = |id: usize, value: &str| format!(r#"{{"id":{id},"v":{value}}}"#);
    let mut feed = Feed::new(via).with(&[record(0, first)]);
    feed.sync(&format!("--mode append --order-by id {options}"), 0);
    feed.add(&Vec::from_iter(late.iter().zip(1..).map(|((value, _), id)| record(id, value))));
    let rescued = late.iter().filter(|(_, row)| !row.ends_with('|')).count();
    assert_eq!(feed.sync("--json", if rescued > 0 { 3 } else { 0 }).json()["rescued"], rescued);
    feed.check(
        "SELECT v, __rescued FROM events WHERE id > 0 ORDER BY id",
        &Vec::from_iter(late.iter().map(|case| case.1)),
    );
}

fn times_before_1970_are_exact(via: Via) {
    let feed = Feed::new(via).with(&[r#"{"d":"1931-05-17","t":"1969-12-31 23:59:59.25"}"#]);
    feed.sync("", 0);
    feed.check("SELECT d, t FROM events", &["1931-05-17|1969-12-31 23:59:59.250000"]);
    feed.check_columns("events", &["d|Nullable(Date32)", "t|Nullable(DateTime64(6, 'UTC'))"]);
}

fn times_out_of_range_are_rescued_and_never_clamped(via: Via) {
    let dates = [
        (r#""1850-02-03""#, r#"NULL|{"v":"1850-02-03"}"#),
        (r#""2300-01-01""#, r#"NULL|{"v":"2300-01-01"}"#),
        (r#""2023-02-30""#, r#"NULL|{"v":"2023-02-30"}"#),
        (r#""0000-00-00""#, r#"NULL|{"v":"0000-00-00"}"#),
    ];
    check_live(via, "", r#""2024-05-06""#, &dates);
    let timestamps = [
        (r#""9999-12-31 23:59:59""#, "9999-12-31 23:59:59.000000|"),
        (r#""-infinity""#, r#"NULL|{"v":"-infinity"}"#),
        (r#""2024-05-06 07:08:09.0000001""#, r#"NULL|{"v":"2024-05-06 07:08:09.0000001"}"#),
    ];
    check_live(via, "", r#""2024-05-06 07:08:09""#, &timestamps);
}

fn decimals_keep_every_digit(via: Via) {
    let late = [
        ("1234567890123456.7891", "1234567890123456.7891|"),
        ("1e90", r#"NULL|{"v":1e90}"#),
        ("1e-50", r#"NULL|{"v":1e-50}"#),
        ("1.23456", r#"NULL|{"v":1.23456}"#),
        ("10000000000000000", r#"NULL|{"v":10000000000000000}"#),
    ];
    check_live(via, "--type v=Nullable(Decimal(20,4))", "1", &late);

    let feed = Feed::new(via).with(&[r#"{"v":1234567890123456.7891}"#, r#"{"v":1e90}"#, r#"{"v":1e-50}"#]);
    feed.sync("", 0);
    feed.check("SELECT v FROM events ORDER BY v", &["1234567890123456.7891", "1e-50", "1e90"]);
}

fn long_integers_keep_every_digit(via: Via) {
    let feed =
        Feed::new(via).with(&[r#"{"a":9007199254740993,"b":18446744073709551615,"o":{"c":-9223372036854775807}}"#]);
    feed.sync("", 0);
    feed.check("SELECT a, b, o FROM events", &[r#"9007199254740993|18446744073709551615|{"c":-9223372036854775807}"#]);
}

fn only_floats_take_what_is_no_finite_number(via: Via) {
    check_live(via, "", "0.5", &[("NaN", "nan|"), ("-Infinity", "-inf|")]);
    check_live(via, "--type v=Nullable(Decimal(8,2))", "0.5", &[(r#""NaN""#, r#"NULL|{"v":"NaN"}"#)]);
    check_live(via, "--type v=Decimal(8,2)", "0.5", &[(r#""NaN""#, r#"0|{"v":"NaN"}"#), ("null", r#"0|{"v":null}"#)]);
}

fn empty_and_null_stay_distinct(via: Via) {
    let feed = Feed::new(via).with(&[r#"{"s":"","n":0}"#, r#"{"s":null,"n":null}"#]);
    feed.sync("", 0);
    feed.check("SELECT s, n FROM events ORDER BY n", &["|0", "NULL|NULL"]);
}

fn what_an_array_cannot_hold_is_rescued(via: Via) {
    let late = [
        ("[]", "[]|"),
        ("[4,null]", "[4,NULL]|"),
        ("null", r#"[]|{"v":null}"#),
        ("[[1,2],[3,4]]", r#"[]|{"v":[[1,2],[3,4]]}"#),
    ];
    check_live(via, "", "[1]", &late);
}

fn a_live_column_is_never_retyped(via: Via) {
    let late = [(r#""many""#, r#"NULL|{"v":"many"}"#), ("[1]", r#"NULL|{"v":[1]}"#), ("1.9", r#"NULL|{"v":1.9}"#)];
    check_live(via, "", "3", &late);
    check_live(via, "--type v=Nullable(UInt8)", "3", &[("300", r#"NULL|{"v":300}"#), ("-1", r#"NULL|{"v":-1}"#)]);
}

fn a_nul_is_kept_and_half_a_surrogate_is_rescued(via: Via) {
    let mut records = vec![r#"{"s":"good"}"#; 1000];
    records.splice(500..500, [r#"{"s":"x\ud83c"}"#, r#"{"s":"a\u0000b"}"#]);
    let feed = Feed::new(via).with(&records);
    feed.sync("", 3);
    let rows = ["610062||1", "676F6F64||1000", r#"NULL|{"s":"x\ud83c"}|1"#];
    feed.check("SELECT hex(s), __rescued, count() FROM events GROUP BY ALL ORDER BY 1", &rows);
}

for_each!([
    times_before_1970_are_exact,
    times_out_of_range_are_rescued_and_never_clamped,
    decimals_keep_every_digit,
    long_integers_keep_every_digit,
    only_floats_take_what_is_no_finite_number,
    empty_and_null_stay_distinct,
    what_an_array_cannot_hold_is_rescued,
    a_live_column_is_never_retyped,
    a_nul_is_kept_and_half_a_surrogate_is_rescued,
] {
    file: (Via::File),
    airbyte: (Via::Airbyte),
});

#[test]
fn csv_tells_an_empty_string_from_null_and_from_the_word() {
    let site = Site::new();
    site.write("t.csv", "id,s\n1,\"\"\n2,\n3,NULL\n");
    site.run("sync t.csv", 0);
    site.check("SELECT length(s) FROM t ORDER BY id", &["0", "NULL", "4"]);
}

#[test]
fn declared_types_are_mirrored_and_a_record_that_breaks_them_loses_nothing() {
    let stream = StreamSpec::new("events")
        .field("n", json!({"type": "integer"}))
        .field("x", json!({"type": ["null", "number"]}))
        .field("on", json!({"type": "string", "format": "date"}))
        .field("tags", json!({"type": "array", "items": {"type": "string"}}))
        .field("unused", json!({"type": "boolean"}));
    let feed = Feed::declared(stream)
        .with(&[r#"{"n":1,"x":2,"on":"2024-05-06","tags":["a"]}"#, r#"{"n":"two","x":0.5,"extra":true}"#]);
    feed.sync("", 0);
    let columns = [
        "n|Nullable(String)",
        "x|Nullable(Float64)",
        "on|Nullable(Date32)",
        "tags|Array(Nullable(String))",
        "unused|Nullable(Bool)",
        "extra|Nullable(Bool)",
    ];
    feed.check_columns("events", &columns);
    feed.check("SELECT n, x, tags, extra FROM events ORDER BY n", &["1|2|['a']|NULL", "two|0.5|[]|true"]);
}
