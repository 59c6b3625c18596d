//! What only a history table has.

use chferry_pipeline::failpoint::Failpoint;

use super::*;

const HISTORY: &str = "--key id --mode history";

#[test]
fn every_change_is_a_row_and_the_view_is_right_where_the_recipe_is_wrong() {
    let site = Site::new();
    let events = [
        row("r", 5, 1, "gone"),
        delete(10, 1),
        row("c", 20, 2, "cleared"),
        row("u", 30, 2, NULL),
        row("u", 42, 3, "second"),
        row("c", 41, 3, "first"),
    ];
    load(&site, &events, HISTORY, 0);
    site.check_table("orders", "engine, sorting_key", "MergeTree|id, __source_ts_ms");
    site.check(
        "SELECT id, __op, __source_ts_ms, __deleted FROM orders ORDER BY __version",
        &["1|r|1000|false", "1|d|1001|true", "2|c|1002|false", "2|u|1003|false", "3|c|1004|false", "3|u|1004|false"],
    );
    site.check(CURRENT, &["2|NULL", "3|second"]);
    let recipe = "SELECT id, argMax(note, __source_ts_ms) FROM orders WHERE __deleted = 'false' GROUP BY id";
    site.check(&format!("{recipe} HAVING id < 3 ORDER BY id"), &["1|gone", "2|cleared"]);

    load(&site, &events[4..], "", 0);
    site.check("SELECT count(), uniqExact(id, __version) FROM orders", &["8|6"]);
    site.check(CURRENT, &["2|NULL", "3|second"]);
}

#[test]
fn a_resync_keeps_the_history_and_hides_it_from_the_view() {
    let site = Site::new();
    load(&site, &[row("c", 50, 1, "old"), row("c", 51, 2, "lost"), truncate(49)], HISTORY, 0);
    site.write("events.jsonl", "");
    load(&site, &[row("r", 1, 1, "new"), row("r", 1, 3, "new")], "--resync", 0);
    site.check(CURRENT, &["1|new", "3|new"]);
    load(&site, &[row("u", 2, 3, UNCHANGED), delete(3, 1)], "", 0);
    site.check(CURRENT, &["3|new"]);
    site.check("SELECT __op FROM orders ORDER BY __version", &["t", "c", "c", "t", "r", "r", "u", "d"]);
}

#[test]
fn the_documented_current_state_table_equals_the_view() {
    let manual = include_str!("../../../../../docs/history.md");
    let script = manual.rsplit("```sql").next().and_then(|rest| rest.split("```").next()).unwrap();
    let site = Site::new();
    let is_current = |expected: &[&str]| {
        site.check(CURRENT, expected);
        site.check("SELECT * FROM orders_now ORDER BY id", expected);
    };
    load(&site, &[row("c", 1, 100, "backfilled"), row("c", 2, 101, "a")], HISTORY, 0);
    for (id, statement) in (0..).zip(script.trim().split_terminator(';')) {
        site.sql(statement);
        load(&site, &[row("c", 10 + id, id, "between")], "", 0);
    }
    site.sql("SYSTEM STOP MERGES orders_latest");
    site.append("events.jsonl", lines(&[delete(20, 101), row("u", 21, 3, NULL)]));
    site.call(SYNC).killed_at(Failpoint::AfterInsert, 1).run().killed();
    site.run(SYNC, 0);
    site.check("SELECT count() FROM orders_latest WHERE __deleted", &["1"]);
    site.sql("SYSTEM START MERGES orders_latest");
    let expected = ["0|between", "1|between", "2|between", "3|NULL", "100|backfilled"];
    is_current(&expected);
    site.sql("OPTIMIZE TABLE orders_latest FINAL");
    is_current(&expected);

    load(&site, &[truncate(30), row("c", 31, 1, "after")], "", 0);
    is_current(&["1|after"]);
    site.write("events.jsonl", "");
    load(&site, &[row("r", 1, 2, "again")], "--resync", 0);
    is_current(&["2|again"]);
}
