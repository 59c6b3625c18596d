//! Which change wins, in both modes.

use chferry_pipeline::failpoint::Failpoint;

use super::*;
use crate::support::for_each;

for_each!([
    late_and_repeated_events_lose,
    each_connectors_own_order_decides,
    a_truncate_removes_what_came_before_it,
    a_truncate_without_a_log_position_follows_arrival,
    a_crash_neither_loses_nor_widens_a_truncate,
    a_moved_key_leaves_one_row,
    a_replayed_move_keeps_its_value_when_the_old_key_is_taken_again,
    the_halves_of_a_move_stay_together_in_a_large_file,
    unchanged_values_are_filled,
] {
    dedup: ("--key id"),
    history: ("--key id --mode history"),
});

fn late_and_repeated_events_lose(flags: &str) {
    let site = Site::new();
    let first = [row("u", 12, 1, "new"), row("c", 11, 1, "old"), row("c", 13, 2, "a"), delete(14, 2)];
    load(&site, &first, flags, 0);
    load(&site, &[row("c", 13, 2, "a"), row("r", 99, 1, "snapshot"), row("r", 99, 3, "snapshot")], "", 0);
    site.check(CURRENT, &["1|new", "3|snapshot"]);
}

fn each_connectors_own_order_decides(flags: &str) {
    let sql_server =
        |commit: &str, change: &str| json!({"commit_lsn": commit, "change_lsn": change, "event_serial_no": 1});
    let later_and_earlier = [
        (json!({"lsn": 20, "sequence": "[\"40\",\"20\"]"}), json!({"lsn": 30, "sequence": "[null,\"30\"]"})),
        (json!({"file": "b.1000000", "pos": 4, "row": 0}), json!({"file": "b.999999", "pos": 900, "row": 3})),
        (json!({"file": "b.000002", "pos": 4, "row": 1}), json!({"file": "b.000002", "pos": 4, "row": 0})),
        (
            sql_server("00000027:00000a00:0001", "00000027:00000758:0002"),
            sql_server("00000027:000009ff:0005", "00000027:00000758:0003"),
        ),
        (json!({"scn": "8", "commit_scn": "12"}), json!({"scn": "9", "commit_scn": "10"})),
        (json!({"ts_ms": 2}), json!({"ts_ms": 1})),
    ];
    let events = later_and_earlier.into_iter().enumerate().flat_map(|(id, (later, earlier))| {
        [(later, "later"), (earlier, "earlier")]
            .map(|(source, note)| json!({"after": {"id": id, "note": note}, "source": source, "op": "u"}))
    });
    let site = Site::new();
    load(&site, &Vec::from_iter(events), flags, 0);
    site.check("SELECT note, count() FROM orders__current GROUP BY note", &["later|6"]);
}

fn a_truncate_removes_what_came_before_it(flags: &str) {
    let site = Site::new();
    load(&site, &[row("r", 1, 0, "a"), row("c", 2, 1, "b"), truncate(3), row("c", 4, 2, "c")], flags, 0);
    site.check(CURRENT, &["2|c"]);
    load(&site, &[row("c", 7, 3, "early"), truncate(6), row("c", 8, 0, "d")], "", 0);
    site.check(CURRENT, &["0|d", "3|early"]);
    load(&site, &[row("c", 5, 4, "late"), row("u", 5, 2, UNCHANGED)], "", 0);
    site.check(CURRENT, &["0|d", "3|early"]);
    load(&site, &[truncate(9)], "", 0);
    site.check(CURRENT, &[]);
}

fn a_truncate_without_a_log_position_follows_arrival(flags: &str) {
    let site = Site::new();
    let event = |op, id: u64| json!({"after": {"id": id}, "source": {"ts_ms": 7}, "op": op});
    load(&site, &[event("c", 1), event("t", 0), event("c", 2)], flags, 0);
    site.check(CURRENT, &["2"]);
    load(&site, &[event("c", 3), event("t", 0), event("c", 4)], "", 0);
    load(&site, &[event("c", 5)], "", 0);
    site.check(CURRENT, &["4", "5"]);
}

fn a_crash_neither_loses_nor_widens_a_truncate(flags: &str) {
    use Failpoint::*;
    let site = Site::new();
    load(&site, &[row("c", 1, 0, "first")], flags, 0);
    for (id, failpoint) in (1..).zip([CommitOnDisk, AfterInsert, BeforeCheckpoint, AfterCheckpoint]) {
        let lsn = 10 * id;
        let events = [
            row("c", lsn, 99, "gone"),
            truncate(lsn + 1),
            row("c", lsn + 2, id, "kept"),
            row("u", lsn + 3, id, UNCHANGED),
        ];
        site.append("events.jsonl", lines(&events));
        site.call(SYNC).killed_at(failpoint, 1).run().killed();
        site.run(SYNC, 0);
        site.check(CURRENT, &[&format!("{id}|kept")]);
    }
    site.check("SELECT count() = uniqExact(__version) FROM orders", &["1"]);
}

fn moved(lsn: u64, old: u64, new: u64) -> Value {
    event("u", lsn, json!({"id": old}), json!({"id": new, "note": UNCHANGED}))
}

fn a_moved_key_leaves_one_row(flags: &str) {
    let site = Site::new();
    load(&site, &[row("c", 1, 1, "kept"), moved(2, 1, 2)], flags, 0);
    site.check(CURRENT, &["2|kept"]);
    load(&site, &[moved(3, 2, 1)], "", 0);
    site.check(CURRENT, &["1|kept"]);
    load(&site, &[delete(4, 1), NULL, row("c", 4, 3, UNCHANGED)], "", 0);
    site.check(CURRENT, &["3|kept"]);
}

fn a_replayed_move_keeps_its_value_when_the_old_key_is_taken_again(flags: &str) {
    let site = Site::new();
    let replayed = [moved(2, 1, 2), row("c", 3, 1, "other")];
    load(&site, &[&[row("c", 1, 1, "kept")][..], &replayed, &replayed].concat(), flags, 0);
    site.check(CURRENT, &["1|other", "2|kept"]);
    load(&site, &[&replayed[..], &[moved(4, 2, 3), row("u", 5, 3, UNCHANGED)]].concat(), "", 0);
    site.check(CURRENT, &["1|other", "3|kept"]);
}

fn the_halves_of_a_move_stay_together_in_a_large_file(flags: &str) {
    let site = Site::new();
    let moves = (1..15_000).flat_map(|id| [delete(id + 1, id), NULL, row("c", id + 1, id + 1, UNCHANGED)]);
    load(&site, &Vec::from_iter([row("c", 1, 1, "kept")].into_iter().chain(moves)), flags, 0);
    site.check(CURRENT, &["15000|kept"]);
}

fn unchanged_values_are_filled(flags: &str) {
    let site = Site::new();
    let whole = json!({"id": 1, "n": 0, "body": "text", "bytes": "AQI=", "tags": ["a"], "counts": [1, 2]});
    let touched = |lsn: u64, id: u64| {
        let bytes = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
        let counts = UNCHANGED.as_bytes();
        let after =
            json!({"id": id, "n": lsn, "body": UNCHANGED, "bytes": bytes, "tags": [UNCHANGED], "counts": counts});
        event("u", lsn, NULL, after)
    };
    load(&site, &[event("c", 1, NULL, whole), touched(2, 1)], flags, 0);
    site.check(CURRENT, &["1|2|text|AQI=|['a']|[1,2]"]);
    load(&site, &[touched(3, 1), touched(4, 1)], "", 0);
    site.check(CURRENT, &["1|4|text|AQI=|['a']|[1,2]"]);
    load(&site, &[touched(5, 2)], "", 3).says("unchanged values");
    site.check("SELECT n, body FROM orders__current WHERE id = 2", &["5|NULL"]);
}
