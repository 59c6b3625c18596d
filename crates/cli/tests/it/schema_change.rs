//! A source whose fields change under a live table.

use serde_json::json;

use crate::support::{Feed, StreamSpec, Via, for_each, numbered};

fn a_field_that_appears_while_following_gets_a_column(via: Via) {
    let mut feed = Feed::new(via).with(&[r#"{"id":1,"fax":"x"}"#]);
    let running = feed.follow("--key id");
    feed.wait_for("SELECT id, fax FROM events__current", &["1|x"]);
    feed.add(&[r#"{"id":2,"note":"n"}"#]);
    feed.wait_for("SELECT id, fax, note FROM events__current ORDER BY id", &["1|x|NULL", "2|NULL|n"]);
    running.end_with(libc::SIGINT).exited(0);
    feed.check_columns("events__current", &["id|Int64", "fax|Nullable(String)", "note|Nullable(String)"]);
}

/// These sources give a row's values only with the row, so rows that do not come again have none for a new field.
fn a_renamed_field_keeps_its_old_column_and_a_resync_fills_the_new(via: Via) {
    let mut feed = Feed::new(via).with(&[r#"{"id":1,"cost":10}"#, r#"{"id":2,"cost":20}"#]);
    feed.sync("--mode dedup --key id", 0);
    feed.add(&[r#"{"id":2,"price":21}"#]);
    feed.sync("", 0);
    feed.check("SELECT id, cost, price FROM events__current ORDER BY id", &["1|10|NULL", "2|NULL|21"]);
    feed.replace(&[r#"{"id":1,"price":10}"#, r#"{"id":2,"price":21}"#]);
    feed.sync("--resync", 0);
    feed.check("SELECT id, cost, price FROM events__current ORDER BY id", &["1|NULL|10", "2|NULL|21"]);
}

fn an_integer_that_outgrows_its_column_is_rescued_until_a_resync_widens(via: Via) {
    let mut feed = Feed::new(via).with(&[r#"{"id":1,"n":1}"#]);
    feed.sync("--mode dedup --key id", 0);
    feed.add(&[r#"{"id":2,"n":9223372036854775808}"#, r#"{"id":9223372036854775808,"n":3}"#]);
    let summary = feed.sync("--json", 3).json();
    assert_eq!([&summary["rescued"], &summary["rejected"]], [1, 1]);
    feed.check("SELECT id, n, __rescued FROM events ORDER BY id", &["1|1|", r#"2|NULL|{"n":9223372036854775808}"#]);
    feed.check("SELECT record LIKE '%9223372036854775808,\"n\":3}%' FROM events__rejects", &["1"]);

    feed.sync("--resync", 0);
    let rows = ["1|1", "2|9223372036854775808", "9223372036854775808|3"];
    feed.check("SELECT id, n FROM events__current ORDER BY id", &rows);
    feed.check("SELECT count() FROM events__rejects", &["0"]);
}

fn a_field_that_has_only_been_null_is_typed_by_its_first_value(via: Via) {
    let mut feed = Feed::new(via).with(&numbered([1]));
    feed.sync("--mode append", 0);
    for record in [r#"{"id":2,"n":null}"#, r#"{"id":3,"n":7}"#] {
        feed.add(&[record]);
        feed.sync("", 0);
    }
    feed.check("SELECT sum(n), count() FROM events", &["7|3"]);
}

fn an_overwrite_starts_from_the_old_types(via: Via) {
    let mut feed = Feed::new(via).with(&[r#"{"n":0.5,"s":"x","gone":1}"#]);
    feed.sync("", 0);
    feed.replace(&[r#"{"n":1,"s":2}"#]);
    feed.sync("", 0);
    feed.check_columns("events", &["n|Nullable(Float64)", "s|Nullable(String)", "gone|Nullable(Int64)"]);
    feed.check("SELECT n, s, gone FROM events", &["1|2|NULL"]);
}

for_each!([
    a_field_that_appears_while_following_gets_a_column,
    a_renamed_field_keeps_its_old_column_and_a_resync_fills_the_new,
    an_integer_that_outgrows_its_column_is_rescued_until_a_resync_widens,
    a_field_that_has_only_been_null_is_typed_by_its_first_value,
    an_overwrite_starts_from_the_old_types,
] {
    file: (Via::File),
    airbyte: (Via::Airbyte),
});

#[test]
fn a_catalog_that_changes_adds_columns_and_retypes_none() {
    let stream = |n| StreamSpec::new("events").field("id", json!({"type": "integer"})).field("n", json!({"type": n}));
    let mut feed = Feed::declared(stream("integer")).with(&[r#"{"id":1,"n":1}"#]);
    feed.sync("--mode append", 0);
    feed.redeclare(stream("string").field("tier", json!({"type": "number"})));
    feed.add(&[r#"{"id":2,"n":"two","tier":7}"#]);
    feed.sync("", 3);
    feed.check_columns("events", &["id|Nullable(Int64)", "n|Nullable(Int64)", "tier|Nullable(Float64)"]);
    feed.check("SELECT n, tier, __rescued FROM events ORDER BY id", &["1|NULL|", r#"NULL|7|{"n":"two"}"#]);
}
