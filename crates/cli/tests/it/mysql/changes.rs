//! What transactions do, as the log has it.

use super::Pair;
use crate::support::Site;

const TABLE: &str =
    "CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL, j json); INSERT INTO t VALUES (9, 9, '{\"a\": 1}');";

#[test]
fn a_history_has_each_change_once_and_in_order() {
    let pair = Pair::with(TABLE);
    pair.sync("--mode history", 0);
    pair.source.sql(
        "BEGIN; INSERT INTO t VALUES (1, 1, NULL); UPDATE t SET n = 2 WHERE id = 1; UPDATE t SET id = 2 WHERE id = 1;
         SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; DELETE FROM t WHERE id = 9; COMMIT;
         TRUNCATE t; INSERT INTO t VALUES (3, 3, NULL)",
    );
    pair.sync("", 0).never_says("snapshot");
    let changes = ["r|9|9", "c|1|1", "u|1|2", "d|1|2", "c|2|2", "d|9|9", "t|0|0", "c|3|3"];
    pair.check("SELECT __op, id, n FROM t ORDER BY __version", &changes);
    pair.check("SELECT count() FROM t WHERE abs(__source_ts_ms / 1000 - toUnixTimestamp(now())) > 3600", &["0"]);
    pair.check_equal("t", "id, n");
}

#[test]
fn a_write_that_is_logged_as_a_statement_is_mended_by_a_snapshot() {
    let pair = Pair::with(TABLE);
    pair.sync("--mode dedup", 0);
    pair.source.sql("SET binlog_format = STATEMENT; UPDATE t SET n = n + 1");
    pair.sync("", 0).says("as a statement");
    pair.check_equal("t", "id, n");
}

/// On a server of its own, since a transaction that is open when another sync begins gives that one a new snapshot.
#[test]
fn xa_transactions_count_only_if_they_are_committed() {
    let pair = Pair::apart("", Site::new(), TABLE);
    let prepare =
        |id| format!("XA START 'x{id}'; INSERT INTO t VALUES ({id}, 0, NULL); XA END 'x{id}'; XA PREPARE 'x{id}';");
    pair.source.sql(&prepare(1));
    pair.sync("--mode dedup", 0);
    pair.source.sql(&format!("XA COMMIT 'x1'; {}{}", prepare(2), prepare(3)));
    pair.sync("", 0).says("was open during");
    pair.source.sql(&format!("XA ROLLBACK 'x2'; XA COMMIT 'x3'; {}", prepare(4)));
    pair.sync("", 0);
    pair.source.sql("XA ROLLBACK 'x4'");
    pair.sync("", 0).says("rolled back");
    pair.check_equal("t", "id, n");
    pair.source.sql(&format!("{} XA COMMIT 'x5'", prepare(5)));
    pair.sync("", 0).never_says("snapshot");
    pair.check_equal("t", "id, n");
}

#[test]
fn a_change_with_a_part_of_its_row_stops_the_sync() {
    let pair = Pair::with(TABLE);
    pair.sync("--mode dedup", 0);
    for setting in ["binlog_row_image = MINIMAL", "binlog_row_value_options = PARTIAL_JSON"] {
        let before = pair.sql("SELECT * FROM t");
        pair.source.sql(&format!("SET {setting}; UPDATE t SET j = JSON_SET(j, '$.a', j->'$.a' + 1)"));
        pair.sync("", 1).says("only a part of its row").says("--resync");
        assert_eq!(pair.sql("SELECT * FROM t"), before);
        pair.sync("--resync", 0);
        pair.check_equal("t", "id, n, j");
    }
}

#[test]
fn a_table_without_a_key_is_refused_by_name_and_never_folded() {
    let pair = Pair::with("CREATE TABLE t (v char(1)); INSERT INTO t VALUES ('a'), ('a'), ('b')");
    pair.sync("--follow", 2).says(".t").says("--key");
    pair.sync("--mode append", 2).says("has no key");
    pair.sync("--mode overwrite", 0);
    pair.check_same("t", "t", "v");
}

#[test]
fn an_appended_table_gets_no_row_again_for_an_alteration() {
    let pair = Pair::with(
        "CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id)
         (PARTITION old VALUES LESS THAN (1), PARTITION new VALUES LESS THAN MAXVALUE); INSERT INTO t VALUES (0, 0), (1, 1)",
    );
    pair.sync("--mode append", 0);
    pair.source.sql(
        "ALTER TABLE t DROP PARTITION old; ALTER TABLE t ADD tier int NOT NULL DEFAULT 7, RENAME COLUMN n TO m;
         INSERT INTO t VALUES (2, 2, 8)",
    );
    pair.sync("", 0).says("stay as they are");
    pair.check_ids("t", 0..3);
    pair.check("SELECT m, tier FROM t WHERE id = 2", &["2|8"]);
    pair.source.sql("DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (3)");
    pair.sync("", 3).says("another table now");
    pair.check_ids("t", 0..4);
    for (change, cause) in [
        ("SET binlog_format = STATEMENT; INSERT INTO t VALUES (4)", "as a statement"),
        ("CREATE TABLE u LIKE t; INSERT INTO u TABLE t; RENAME TABLE t TO old, u TO t; DROP TABLE old", "renamed"),
    ] {
        let before = pair.sql("SELECT id FROM t");
        pair.source.sql(change);
        for _ in 0..2 {
            pair.sync("", 1).says("without repeating rows").says(cause).says("--resync");
        }
        pair.check_all("SELECT id FROM t", before);
        pair.sync("--resync --replace", 0);
        pair.check_ids("t", 3..5);
    }
}
