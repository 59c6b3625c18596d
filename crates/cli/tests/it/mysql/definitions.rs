//! Tables that are altered, come and go: while following, and between runs.

use super::Pair;

const TABLE: &str =
    "CREATE TABLE t (id int PRIMARY KEY, cost int, fax text); INSERT INTO t VALUES (1, 10, 'f'), (2, 20, 'g');";

#[test]
fn alterations_are_followed_without_a_restart() {
    let pair = Pair::with(TABLE);
    let mut running = pair.follow("");
    pair.wait_until_equal(&mut running, "t", "id, cost, fax");
    pair.source.sql("ALTER TABLE t ADD note enum('a', 'b') FIRST, DROP fax; INSERT INTO t VALUES ('b', 3, 30)");
    pair.wait_until_equal(&mut running, "t", "id, cost, note");
    pair.check("SELECT fax FROM t__current ORDER BY id", &["f", "g", "NULL"]);
    for (script, table, columns) in [
        ("ALTER TABLE t ADD tier int NOT NULL DEFAULT 7", "t", "id, tier"),
        ("ALTER TABLE t RENAME COLUMN cost TO price; UPDATE t SET price = 11 WHERE id = 1", "t", "id, price"),
        (
            "CREATE TABLE u LIKE t; INSERT INTO u SELECT * FROM t WHERE id > 1; RENAME TABLE t TO old, u TO t",
            "t",
            "id, price",
        ),
        ("INSERT INTO old (id) VALUES (8)", "old", "id, price"),
    ] {
        pair.source.sql(script);
        pair.wait_until_equal(&mut running, table, columns);
    }
    running.end_with(libc::SIGTERM).exited(0);
}

#[test]
fn changes_between_runs_are_read_with_the_columns_of_their_time() {
    let pair = Pair::with(TABLE);
    pair.sync("--mode history", 0);
    pair.source.sql(
        "INSERT INTO t VALUES (3, 30, 'h');
         ALTER TABLE t ADD big bigint unsigned AFTER id, ADD KEY ((cost + 1)); INSERT INTO t VALUES (4, ~0, 40, 'i');
         ALTER TABLE t MODIFY fax varchar(9) CHARSET latin1 FIRST, MODIFY cost bigint; INSERT INTO t VALUES ('é', 5, 1, 5000000000)",
    );
    pair.sync("", 3).never_says("snapshot");
    let rows = ["3|NULL|30|h|", "4|18446744073709551615|40|i|", r#"5|1|NULL|é|{"cost":"5000000000"}"#];
    pair.check("SELECT id, big, cost, fax, __rescued FROM t WHERE __op = 'c' ORDER BY id", &rows);
    pair.source.sql("DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, fax text) AS SELECT 7 AS id, 'new' AS fax");
    pair.sync("", 0).says("needs a new snapshot");
    pair.check_equal("t", "id, fax");
}

#[test]
fn an_excluded_column_stays_out_under_any_name() {
    let pair =
        Pair::with("CREATE TABLE t (id int PRIMARY KEY, ssn text, n int); INSERT INTO t VALUES (1, 'hidden', 1)");
    pair.sync("--mode dedup --exclude ssn", 0);
    pair.source.sql(
        "ALTER TABLE t RENAME COLUMN ssn TO tax; INSERT INTO t VALUES (2, 'hidden', 2);
         ALTER TABLE t RENAME COLUMN tax TO code; INSERT INTO t VALUES (3, 'hidden', 3)",
    );
    for options in ["", "--resync", "--mode overwrite --replace"] {
        pair.sync(options, 0);
        pair.check_ids("t", 1..=3);
        pair.check_nowhere("hidden");
    }
}
