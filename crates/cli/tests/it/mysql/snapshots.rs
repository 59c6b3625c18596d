//! Snapshots in ranges and under writes, and cursors.

use chferry_pipeline::failpoint::Failpoint;

use super::{Pair, numbers};
use crate::databases::torment::beside_writers;
use crate::support::seeded;

#[test]
fn ranges_are_one_snapshot_and_the_log_takes_over_with_each_row_once() {
    // Each is large enough for two ranges: of numbers, and of a key that must be walked.
    let pair = Pair::with(&format!(
        "SET sql_log_bin = 0;
         CREATE TABLE a (id int AUTO_INCREMENT PRIMARY KEY, n int, pad text);
         CREATE TABLE b (name varchar(20), code binary(2), n int, pad text, PRIMARY KEY (name, code));
         INSERT INTO a SELECT n, 0, REPEAT('x', 7000) FROM {};
         INSERT INTO b SELECT CONCAT('é\\\\''', id DIV 7), CHAR(id % 7 * 40), 0, pad FROM a; ANALYZE TABLE a, b",
        numbers(4500)
    ));
    let write = |random: &mut fastrand::Rng| {
        let transfer = |_| {
            let (id, name) = (random.u32(1..4500), random.u32(1..600));
            format!(
                "BEGIN; UPDATE a SET n = n + 7 WHERE id = {id}; UPDATE b SET n = n - 1 WHERE name = 'é\\\\''{name}';
                 INSERT INTO a (n) VALUES (0); COMMIT; DO SLEEP(0.005);"
            )
        };
        pair.source.sql(&String::from_iter((0..30).map(transfer)));
    };
    beside_writers(&mut seeded("transfers"), 1, write, |_| {
        pair.sync("--parallel 4", 0);
        pair.sync("--mode append --stream a --into {db}.appended --parallel 4", 0);
    });
    pair.check(
        "SELECT (SELECT sum(n) FROM a) + (SELECT sum(n) FROM b), count(), uniqExact(name, code) FROM b",
        &["0|4500|4500"],
    );
    pair.sync("--into {db}.appended", 0);
    pair.check_same("appended WHERE n = 0 AND pad IS NULL", "a WHERE pad IS NULL", "id");
    pair.check("SELECT uniqExact(id) FROM appended WHERE pad IS NOT NULL", &["4500"]);

    let options = "--stream b --into {db}.resumed --memory 32MB --mode append";
    pair.call_sync(options).killed_at(Failpoint::AfterCheckpoint, 2).run().killed();
    // Both the log and the rest of the snapshot have this row.
    pair.source.sql("INSERT INTO b VALUES ('last', 'zz', 1, NULL)");
    pair.sync(options, 0);
    pair.check_same("resumed", "b", "name, hex(code), n");
}

#[test]
fn rows_that_share_a_cursors_value_land_once_each() {
    let pair = Pair::with(
        "CREATE TABLE t (id int, at timestamp(6)); INSERT INTO t VALUES (0, NULL), (1, '2024-01-01 08:00:00.000400');
         CREATE VIEW v AS SELECT * FROM t",
    );
    pair.sync("--mode append --cursor at --stream t --stream v", 0);
    for (rows, count) in [
        ("(2, '2024-01-01 08:00:00.000400'), (3, '2024-01-01 08:00:00.000401')", 4),
        ("(4, '2024-01-01 08:00:00.000401')", 2),
        ("(4, '2024-01-01 08:00:00.000401')", 2),
    ] {
        pair.source.sql(&format!("INSERT INTO t VALUES {rows}"));
        assert_eq!(pair.sync("--json", 0).json()["rows"], count);
    }
    pair.source.sql("ALTER TABLE t ADD tier int DEFAULT 7");
    pair.sync("", 0);
    pair.source.sql("INSERT INTO t (id, at) VALUES (5, '2024-01-01 08:00:00.000401')");
    pair.sync("--stream t", 1).says("its columns have changed").says("--resync");
    pair.check_ids("t", [0, 1, 2, 3, 4, 4]);
    pair.check_ids("v", [0, 1, 2, 3, 4, 4]);
}

#[test]
fn too_many_rows_at_one_value_are_counted_instead() {
    let pair = Pair::with(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, at int) SELECT n AS id, 1 AS at FROM {}",
        numbers(20_001)
    ));
    pair.sync("--cursor at", 0);
    assert_eq!(pair.sync("--json", 0).json()["rows"], 0);
    pair.source.sql("INSERT INTO t VALUES (0, 1)");
    pair.sync("", 0);
    pair.check("SELECT count() FROM t__current", &["20002"]);
}
