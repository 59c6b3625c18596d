//! What each kind of change in the log does to a table.

use chferry_pipeline::failpoint::Failpoint;

use super::pair::{Pair, in_both_modes, long_text};
use crate::support::Site;
use crate::support::http::Request;

const NOTES: &str = "CREATE TABLE t (id int PRIMARY KEY, note text NOT NULL); INSERT INTO t VALUES (1, 'first');";
const DOCUMENTS: &str =
    "CREATE TABLE t (id int PRIMARY KEY, n int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;";
const AFTER_A_BLOCK: [Failpoint; 4] =
    [Failpoint::CommitOnDisk, Failpoint::AfterInsert, Failpoint::BeforeCheckpoint, Failpoint::AfterCheckpoint];

fn a_long_value_survives_updates_that_leave_it_out(mode: &str) {
    let body = long_text("id", 100_000);
    let pair = Pair::new(&format!("{DOCUMENTS} INSERT INTO t SELECT id, 0, {body} FROM generate_series(1, 3) id"));
    pair.sync(mode, 0);
    for change in [
        &format!("BEGIN; INSERT INTO t SELECT id, 0, {body} FROM generate_series(4, 5) id; UPDATE t SET n = 1; COMMIT"),
        "UPDATE t SET n = 2",
        "UPDATE t SET n = 3, id = id + 10",
        "UPDATE t SET id = 99 WHERE id = 11; UPDATE t SET id = 11 WHERE id = 12; UPDATE t SET id = 12 WHERE id = 99",
        "ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET n = 4; UPDATE t SET id = -id",
    ] {
        pair.source.sql(change);
        pair.sync("", 0);
        pair.check_equal("t", "id, n, body");
        pair.check("SELECT count() FROM t WHERE body IS NULL AND NOT __deleted", &["0"]);
        pair.sql("OPTIMIZE TABLE t FINAL");
    }
}

fn a_long_value_survives_a_move_that_is_replayed(mode: &str) {
    let pair = Pair::new(&format!(
        "{DOCUMENTS} INSERT INTO t SELECT id, 0, {} FROM generate_series(1, 2) id",
        long_text("id", 5000)
    ));
    pair.sync(mode, 0);
    pair.source.sql("UPDATE t SET id = 3 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 2; UPDATE t SET n = 1");
    pair.call_sync("").short_lease().killed_at(Failpoint::AfterInsert, 1).run().killed();
    pair.lose_outbox();
    pair.sql("OPTIMIZE TABLE t FINAL");
    pair.sync("", 0);
    pair.check_equal("t", "id, n, body");
}

fn a_long_key_survives_an_update(mode: &str) {
    let pair = Pair::new(&format!(
        "CREATE TABLE t (id text PRIMARY KEY, n int); ALTER TABLE t ALTER id SET STORAGE EXTERNAL;
         INSERT INTO t SELECT {}, 0 FROM generate_series(1, 3) seed",
        long_text("seed", 2400)
    ));
    pair.sync(mode, 0);
    pair.source.sql("UPDATE t SET n = 1; DELETE FROM t WHERE id < 'd'; UPDATE t SET id = id || 'x'");
    pair.sync("", 0);
    pair.check_equal("t", "id, n");
}

fn a_changed_key_leaves_no_old_row(mode: &str) {
    let pair = Pair::new(NOTES);
    pair.sync(mode, 0);
    for (old, new) in [(1, 2), (2, 1)] {
        pair.source.sql(&format!("UPDATE t SET id = {new} WHERE id = {old}"));
        pair.sync("", 0);
        pair.check("SELECT id, note FROM t__current", &[&format!("{new}|first")]);
        pair.check(&format!("SELECT argMax(__deleted, __version) FROM t WHERE id = {old}"), &["true"]);
    }
}

fn a_truncate_removes_only_what_came_before_it_however_often_it_is_replayed(mode: &str) {
    let pair =
        Pair::new("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (0)");
    pair.sync(mode, 0);
    for (round, failpoint) in AFTER_A_BLOCK.into_iter().cycle().take(8).enumerate() {
        let (lost, kept) = (2 * round + 1, 2 * round + 2);
        pair.source.sql(&format!(
            "BEGIN; INSERT INTO a VALUES ({lost}); TRUNCATE a, b; INSERT INTO a VALUES ({kept}); COMMIT"
        ));
        pair.call_sync("").short_lease().killed_at(failpoint, 1).run().killed();
        if round >= 4 {
            pair.lose_outbox();
        }
        pair.sync("", 0);
        pair.check("SELECT id FROM a__current", &[&kept.to_string()]);
        pair.check("SELECT id FROM b__current", &[]);
    }
    if mode.ends_with("history") {
        let rounds =
            (0..8).flat_map(|round| [format!("c|{}", 2 * round + 1), "t|0".into(), format!("c|{}", 2 * round + 2)]);
        assert_eq!(pair.sql("SELECT __op, id FROM a ORDER BY __version"), Vec::from_iter(rounds));
    }
}

fn changes_within_a_transaction_keep_their_order(mode: &str) {
    let pair = Pair::new("CREATE TABLE t (id int PRIMARY KEY, note text NOT NULL, at date NOT NULL DEFAULT now())");
    pair.sync(mode, 0);
    pair.source.sql(
        "BEGIN; INSERT INTO t VALUES (1, 'a'); UPDATE t SET note = 'b'; DELETE FROM t;
         INSERT INTO t VALUES (2, 'c'); DELETE FROM t; INSERT INTO t VALUES (2, 'd');
         SAVEPOINT s; INSERT INTO t VALUES (3, 'undone'); ROLLBACK TO s; COMMIT;
         BEGIN; INSERT INTO t VALUES (4, 'undone'); ROLLBACK",
    );
    pair.sync("", 0);
    pair.check("SELECT id, note FROM t__current", &["2|d"]);
    pair.sql("OPTIMIZE TABLE t FINAL");
    pair.check("SELECT id, note FROM t__current", &["2|d"]);
    if mode.ends_with("history") {
        pair.check(
            "SELECT __op, id, note FROM t ORDER BY __version",
            &["c|1|a", "u|1|b", "d|1|", "c|2|c", "d|2|", "c|2|d"],
        );
    }
}

fn a_replayed_delete_does_not_outrank_the_insert_after_it(mode: &str) {
    let pair = Pair::new(NOTES);
    pair.sync(mode, 0);
    pair.source.sql("DELETE FROM t; INSERT INTO t VALUES (1, 'again')");
    pair.call_sync("").short_lease().killed_at(Failpoint::AfterInsert, 1).run().killed();
    let versions = || pair.sql("SELECT max(__version) FROM t");
    let before = versions();
    pair.lose_outbox();
    pair.sync("", 0);
    pair.check("SELECT id, note FROM t__current", &["1|again"]);
    assert_eq!(versions(), before);
}

fn the_later_commit_wins_though_it_began_first(mode: &str) {
    let pair = Pair::new(NOTES);
    pair.sync(mode, 0);
    let mut early = pair.source.client();
    early.sql("BEGIN; INSERT INTO t VALUES (2, 'a')");
    pair.source.sql("UPDATE t SET note = 'b' WHERE id = 1");
    pair.sync("", 0);
    pair.check("SELECT id, note FROM t__current", &["1|b"]);
    early.sql("UPDATE t SET note = 'a' WHERE id = 1; COMMIT");
    pair.sync("", 0);
    pair.check("SELECT id, note FROM t__current ORDER BY id", &["1|a", "2|a"]);
}

fn a_signal_ends_following_after_a_flush(mode: &str) {
    let pair = Pair::at(Site::new().proxied(), NOTES);
    for (id, signal) in [(2, libc::SIGINT), (3, libc::SIGTERM)] {
        let mut running = pair.follow(mode);
        running.wait_until_it_says("Postgres retains");
        let trap = pair.proxy().hold(1, Request::inserts_rows);
        let before = pair
            .source
            .sql(&format!("INSERT INTO t VALUES ({id}, 'last') RETURNING pg_current_wal_insert_lsn()"))
            .concat();
        let held = trap.wait();
        running.signal(signal);
        held.let_through();
        running.wait().exited(0);
        pair.check_equal("t", "id, note");
        let slot = pair.source.idle_slot();
        pair.source.check(
            &format!("SELECT confirmed_flush_lsn > '{before}' FROM pg_replication_slots WHERE slot_name = '{slot}'"),
            &["t"],
        );
        assert_eq!(pair.sync("--json", 0).json()["rows"], 0);
    }
}

in_both_modes!([
    a_long_value_survives_updates_that_leave_it_out,
    a_long_value_survives_a_move_that_is_replayed,
    a_long_key_survives_an_update,
    a_changed_key_leaves_no_old_row,
    a_truncate_removes_only_what_came_before_it_however_often_it_is_replayed,
    changes_within_a_transaction_keep_their_order,
    a_replayed_delete_does_not_outrank_the_insert_after_it,
    the_later_commit_wins_though_it_began_first,
    a_signal_ends_following_after_a_flush,
]);

#[test]
fn a_history_has_the_time_of_each_commit() {
    let pair = Pair::new(NOTES);
    pair.sync("--mode history", 0);
    let now = "SELECT floor(extract(epoch FROM clock_timestamp()) * 1000);";
    let span = pair.source.sql(&format!("{now} UPDATE t SET note = 'second'; {now}")).join(" AND ");
    pair.sync("", 0);
    pair.check(&format!("SELECT __op, note FROM t WHERE __source_ts_ms BETWEEN {span}"), &["u|second"]);
    pair.check("SELECT argMax(note, __source_ts_ms) FROM t WHERE __deleted = 'false' GROUP BY id", &["second"]);
}

#[test]
fn an_appended_table_gets_no_row_again_for_an_alteration() {
    let pair = Pair::new(NOTES);
    pair.sync("--mode append", 0);
    pair.source.sql(
        "ALTER TABLE t ADD tier int NOT NULL DEFAULT 7; ALTER TABLE t RENAME note TO remark;
         INSERT INTO t VALUES (2, 'second', 8)",
    );
    pair.sync("", 0).says("stay as they are");
    pair.check_ids("t", 1..3);
    pair.check("SELECT remark, tier FROM t WHERE id = 2", &["second|8"]);
}

#[test]
fn an_append_takes_the_rows_of_a_new_table_or_partition_and_stops_where_old_ones_would_come_again() {
    let create = "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (3);";
    let pair = Pair::new(&format!("{create} INSERT INTO t VALUES (0)"));
    pair.sync("--mode append", 0);
    pair.source.sql(&format!("DROP TABLE t; {create} INSERT INTO t VALUES (1)"));
    pair.sync("", 3).says("come twice");
    pair.source.sql("CREATE TABLE born PARTITION OF t FOR VALUES FROM (3) TO (4); INSERT INTO t VALUES (2), (3)");
    pair.sync("", 0).never_says("snapshot");
    pair.source.sql(
        "BEGIN; CREATE TABLE filled (LIKE t); INSERT INTO filled VALUES (4);
         ALTER TABLE t ATTACH PARTITION filled FOR VALUES FROM (4) TO (5); COMMIT",
    );
    for _ in 0..2 {
        pair.sync("", 1).says("a new partition with rows").says("--resync='public.t' --replace");
    }
    pair.check_ids("t", 0..4);
    pair.sync("--resync='public.t' --replace", 0);
    pair.check_ids("t", 1..5);
}

#[test]
fn a_partition_that_is_made_filled_and_emptied_between_runs_leaves_no_rows() {
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (3); INSERT INTO t VALUES (1)",
    );
    pair.sync("--mode dedup", 0);
    pair.source.sql("CREATE TABLE high PARTITION OF t FOR VALUES FROM (3) TO (9); INSERT INTO t VALUES (4); TRUNCATE high; INSERT INTO t VALUES (5)");
    pair.sync("", 0);
    pair.check_ids("t__current", [1, 5]);
}

#[test]
fn a_table_that_only_a_full_run_has_appended_is_not_appended_again_from_the_log() {
    let pair = Pair::new("CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1)");
    pair.sync("--mode append", 0);
    pair.source.sql("CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (1), (2)");
    pair.sync("--full", 0);
    pair.sync("", 2).says("public.b was appended by --full");
    pair.sync("--resync=public.b --replace", 0);
    pair.check_ids("b", [1, 2]);
}
