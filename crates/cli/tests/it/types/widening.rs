//! While a table is being built, a column widens to fit its very last value.

use crate::support::{Feed, Via, for_each};

/// Enough padded rows for blocks to have landed before the last row comes.
const EARLY_ROWS: usize = 100;
const PAD_BYTES: usize = 50_000;

/// The JSON of all early rows and of the last; the column's type in the end; and how each reads back.
struct Case(&'static str, &'static str, &'static str, &'static str, &'static str);

const UUID: &str = r#""61f0c404-5cb3-11e7-907b-a6006ad3dba0""#;

const TO_WIDER: &[Case] = &[
    Case("1", "18446744073709551615", "Nullable(UInt64)", "1", "18446744073709551615"),
    Case("-1", "18446744073709551615", "Nullable(Int128)", "-1", "18446744073709551615"),
    Case("18446744073709551615", "-1", "Nullable(Int128)", "18446744073709551615", "-1"),
    Case("7", "0.5", "Nullable(Float64)", "7", "0.5"),
    Case("9007199254740993", "0.5", "Nullable(Decimal(38, 9))", "9007199254740993", "0.5"),
    Case("0.1", "9007199254740993", "Nullable(Decimal(38, 9))", "0.1", "9007199254740993"),
    Case("1e-7", "1234567890123456.7891", "Nullable(Decimal(38, 9))", "0.0000001", "1234567890123456.7891"),
    Case(
        "1234567890123456.7891",
        "0.1234567890123456789012345678901",
        "Nullable(Decimal(76, 31))",
        "1234567890123456.7891",
        "0.1234567890123456789012345678901",
    ),
    Case("1", "NaN", "Nullable(Float64)", "1", "nan"),
    Case(
        r#""1931-05-17""#,
        r#""2024-05-06T07:08:09Z""#,
        "Nullable(DateTime64(6, 'UTC'))",
        "1931-05-17 00:00:00.000000",
        "2024-05-06 07:08:09.000000",
    ),
    Case(
        r#""1969-12-31T23:59:59.25Z""#,
        r#""2024-05-06T07:08:09.123456789Z""#,
        "Nullable(DateTime64(9, 'UTC'))",
        "1969-12-31 23:59:59.250000000",
        "2024-05-06 07:08:09.123456789",
    ),
    Case("null", "5", "Nullable(Int64)", "NULL", "5"),
    Case("[]", "[1]", "Array(Nullable(Int64))", "[]", "[1]"),
    Case("[1,null]", "[2.5]", "Array(Nullable(Float64))", "[1,NULL]", "[2.5]"),
    Case("[0.1]", "[9007199254740993]", "Array(Nullable(Decimal(38, 9)))", "[0.1]", "[9007199254740993]"),
];

const TO_TEXT: &[Case] = &[
    Case("3", r#""many""#, "Nullable(String)", "3", "many"),
    Case("0.1", r#"{"n":1}"#, "Nullable(String)", "0.1", r#"{"n":1}"#),
    Case("true", "2", "Nullable(String)", "true", "2"),
    Case("3", "[1]", "Nullable(String)", "3", "[1]"),
    Case(UUID, r#""none""#, "Nullable(String)", "61f0c404-5cb3-11e7-907b-a6006ad3dba0", "none"),
    Case(r#""2024-05-06""#, r#""soon""#, "Nullable(String)", "2024-05-06", "soon"),
    Case(r#""2024-05-06T07:08:09.5Z""#, r#""soon""#, "Nullable(String)", "2024-05-06T07:08:09.5Z", "soon"),
    Case("1.5", "1e400", "Nullable(String)", "1.5", "1e400"),
    Case("[1,null]", r#""a""#, "Nullable(String)", "[1,null]", "a"),
    Case(r#"["a/b","c\"d"]"#, "5", "Nullable(String)", r#"["a/b","c\"d"]"#, "5"),
    Case("[1]", r#"["a"]"#, "Array(Nullable(String))", "['1']", "['a']"),
];

/// Only a source that can read again can give these back as they were written.
const SPELLINGS: &[Case] = &[
    Case("1.10", r#""n/a""#, "Nullable(String)", "1.10", "n/a"),
    Case(r#""2024-05-06 07:08:09+02:00""#, r#""soon""#, "Nullable(String)", "2024-05-06 07:08:09+02:00", "soon"),
];

fn load(via: Via, options: &str, members: impl Fn(usize) -> String) -> Feed {
    let pad = "x".repeat(PAD_BYTES);
    let records = (0..=EARLY_ROWS).map(|row| format!(r#"{{"row":{row},{},"pad":"{pad}"}}"#, members(row)));
    let feed = Feed::new(via).with(&Vec::from_iter(records));
    feed.sync(&format!("--memory 16MB {options}"), 0);
    feed.check_no_staging();
    feed
}

fn check(via: Via, options: &str, table: &str, cases: &[Case]) {
    let feed = load(via, options, |row| {
        let member =
            |(index, case): (_, &Case)| format!(r#""c{index}":{}"#, if row < EARLY_ROWS { case.0 } else { case.1 });
        Vec::from_iter(cases.iter().enumerate().map(member)).join(",")
    });
    for (index, Case(_, _, type_name, early, late)) in cases.iter().enumerate() {
        feed.check(
            &format!("SELECT toTypeName(c{index}), toString(c{index}), count() FROM {table} GROUP BY ALL ORDER BY 3"),
            &[&format!("{type_name}|{late}|1"), &format!("{type_name}|{early}|{EARLY_ROWS}")],
        );
    }
}

fn numbers_times_and_arrays_widen(via: Via) {
    check(via, "", "events", TO_WIDER);
}

fn anything_widens_to_text(via: Via) {
    check(via, "", "events", TO_TEXT);
}

fn the_view_of_current_rows_has_the_wider_types(via: Via) {
    check(via, "--mode dedup --key row", "events__current", TO_WIDER);
}

/// Without a copy, only ALTER changes the table.
fn each_kind_widens_alone(via: Via) {
    for index in [0, 3, 10, 13] {
        check(via, "--order-by row", "events", &TO_WIDER[index..=index]);
    }
}

fn a_key_widens_and_stays_the_key(via: Via) {
    for (late, type_name) in [("18446744073709551615", "UInt64"), ("0.5", "Float64"), (r#""x""#, "String")] {
        let id = |row: usize| if row < EARLY_ROWS { (row % 90).to_string() } else { late.into() };
        let feed = load(via, "--mode dedup --key id", |row| format!(r#""id":{}"#, id(row)));
        let rows = (10..=EARLY_ROWS).map(|row| format!("{type_name}|{}|{row}", id(row).trim_matches('"')));
        feed.check_all("SELECT toTypeName(id), id, row FROM events__current", rows);
        feed.check_table("events", "sorting_key", "id");
    }
}

fn a_sort_column_widens_and_stays_the_sort_key(via: Via) {
    let cases = [
        ("--order-by c0", Case("7", "0.5", "Float64", "7", "0.5")),
        ("--order-by c0", Case("7", "null", "Nullable(Int64)", "7", "NULL")),
        ("--partition-by c0", Case("7", r#""x""#, "String", "7", "x")),
        ("", Case(r#""2024-05-06""#, r#""soon""#, "Nullable(String)", "2024-05-06", "soon")),
    ];
    for (options, case) in cases {
        check(via, options, "events", &[case]);
    }
}

fn a_field_of_the_last_record_gets_a_column(via: Via) {
    let feed = load(via, "", |row| if row < EARLY_ROWS { r#""a":1"# } else { r#""b":"x","never":null"# }.into());
    feed.check("SELECT count(), count(a), count(b), count(never) FROM events", &["101|100|1|0"]);
}

for_each!([
    numbers_times_and_arrays_widen,
    anything_widens_to_text,
    the_view_of_current_rows_has_the_wider_types,
    each_kind_widens_alone,
    a_key_widens_and_stays_the_key,
    a_sort_column_widens_and_stays_the_sort_key,
    a_field_of_the_last_record_gets_a_column,
] {
    file: (Via::File),
    stdin: (Via::Stdin),
    airbyte: (Via::Airbyte),
});

#[test]
fn files_and_pipes_keep_the_spelling_of_what_becomes_text() {
    check(Via::File, "", "events", SPELLINGS);
    check(Via::Stdin, "", "events", SPELLINGS);
}
