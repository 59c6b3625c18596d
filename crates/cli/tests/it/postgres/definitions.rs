//! Tables and columns that come, go and change.

use super::pair::{Pair, in_both_modes, long_text};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, cost int, fax text);
    INSERT INTO t SELECT id, 10 * id, 'fax ' || id FROM generate_series(1, 3) id;";

fn columns_change_while_following(mode: &str) {
    let pair = Pair::new(TABLE);
    let mut running = pair.follow(mode);
    pair.wait_until_equal(&mut running, "t", "id, cost, fax");

    pair.source.sql("ALTER TABLE t ADD note text, DROP fax; INSERT INTO t VALUES (4, 40, 'new')");
    pair.wait_until_equal(&mut running, "t", "id, cost, note");
    pair.check("SELECT fax FROM t__current ORDER BY id", &["fax 1", "fax 2", "fax 3", "NULL"]);
    pair.check_columns("t", &["id|Int32", "cost|Nullable(Int32)", "fax|Nullable(String)", "note|Nullable(String)"]);

    pair.source.sql("ALTER TABLE t ADD tier int NOT NULL DEFAULT 7; INSERT INTO t VALUES (5, 50)");
    pair.wait_until_equal(&mut running, "t", "id, cost, note, tier");

    pair.source.sql("ALTER TABLE t RENAME cost TO price; UPDATE t SET price = 11 WHERE id = 1");
    pair.wait_until_equal(&mut running, "t", "id, price, note, tier");
    pair.sql("SELECT cost FROM t__current");

    // The log has no word of this one.
    pair.source.sql("ALTER TABLE t ALTER price TYPE int USING price * 100");
    pair.wait_until_equal(&mut running, "t", "id, price, note, tier");
    running.end_with(libc::SIGTERM).exited(0);
}

fn columns_change_between_runs(mode: &str) {
    let pair = Pair::new(TABLE);
    pair.sync(mode, 0);
    for (change, columns) in [
        ("UPDATE t SET cost = 1; ALTER TABLE t ADD note text; UPDATE t SET note = 'n' WHERE id = 2", "cost, note"),
        ("ALTER TABLE t ADD brief int; UPDATE t SET brief = 1, cost = 2; ALTER TABLE t DROP brief", "cost, note"),
        ("ALTER TABLE t ADD tier int DEFAULT 7; ALTER TABLE t ALTER tier DROP DEFAULT; VACUUM FULL t", "tier"),
        ("ALTER TABLE t ADD serial serial", "serial"),
        ("ALTER TABLE t DROP note; ALTER TABLE t ADD note text", "note"),
        (
            "ALTER TABLE t RENAME cost TO x; ALTER TABLE t RENAME tier TO cost; ALTER TABLE t RENAME x TO tier",
            "cost, tier",
        ),
        ("ALTER TABLE t RENAME fax TO x; UPDATE t SET x = 'via x'; ALTER TABLE t RENAME x TO fax", "fax"),
        ("UPDATE t SET cost = 5; ALTER TABLE t ALTER cost TYPE int8; UPDATE t SET cost = 6 WHERE id = 1", "cost"),
        (
            "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, serial); INSERT INTO t (id) VALUES (1);
             DELETE FROM t WHERE cost IS NULL; ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id)",
            "cost",
        ),
        ("ALTER TABLE t ALTER fax TYPE varchar(20) USING upper(fax)", "fax"),
        ("CREATE TYPE mood AS ENUM ('sad'); ALTER TABLE t ADD mood mood; UPDATE t SET mood = 'sad'", "mood"),
        ("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", "mood"),
    ] {
        println!("{change}");
        pair.source.sql(change);
        pair.sync("", 0);
        pair.check_equal("t", &format!("id, {columns}"));
    }
}

fn a_long_value_survives_changes_of_its_column(mode: &str) {
    let pair = Pair::new(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, n int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
         INSERT INTO t SELECT id, 0, {} FROM generate_series(1, 3) id",
        long_text("id", 3000)
    ));
    pair.sync(mode, 0);
    let touch = "UPDATE t SET n = n + 1; UPDATE t SET id = id + 10 WHERE id % 10 = 1";
    for (change, columns) in [
        ("ALTER TABLE t RENAME body TO long".into(), "long"),
        ("ALTER TABLE t ALTER long TYPE varchar".into(), "long"),
        (
            format!(
                "ALTER TABLE t ADD more text, ALTER more SET STORAGE EXTERNAL; UPDATE t SET more = {}",
                long_text("-id", 3000)
            ),
            "long, more",
        ),
        ("ALTER TABLE t DROP long".into(), "more"),
    ] {
        println!("{change}");
        pair.source.sql(&format!("{touch}; {change}; {touch}"));
        pair.sync("", 0);
        pair.check_equal("t", &format!("id, n, {columns}"));
    }
}

fn a_new_table_gets_its_own_snapshot_while_it_is_written(mode: &str) {
    let pair = Pair::new(TABLE);
    let mut running = pair.follow(mode);
    pair.wait_until_equal(&mut running, "t", "id, cost");
    pair.source.sql(&format!(
        "CREATE TABLE late (id int PRIMARY KEY, n int, body text); ALTER TABLE late ALTER body SET STORAGE EXTERNAL;
         INSERT INTO late SELECT id, 0, {} FROM generate_series(1, 500) id; UPDATE t SET cost = 1",
        long_text("id", 3000)
    ));
    pair.wait_until_equal(&mut running, "late", "id, n, body");
    pair.wait_until_equal(&mut running, "t", "id, cost");
    running.end_with(libc::SIGTERM).exited(0);

    pair.source.sql("CREATE TABLE later (LIKE late INCLUDING ALL); INSERT INTO later TABLE late");
    let (mut running, mut writer) = (pair.call_sync("").start(), pair.source.client());
    for id in (1..=500).cycle().take_while(|_| !running.has_ended()) {
        writer.sql(&format!(
            "UPDATE later SET n = n + 1, id = -id WHERE abs(id) = {id}; UPDATE t SET cost = {id} WHERE id = 1"
        ));
    }
    running.wait().exited(0);
    pair.sync("", 0);
    pair.check_equal("later", "id, n, body");
    pair.check_equal("t", "id, cost");
    pair.source.check_holds(1, 1);
}

fn a_table_that_is_left_out_or_made_anew_is_read_again(mode: &str) {
    let pair = Pair::new(&format!("{TABLE} CREATE TABLE other (id int PRIMARY KEY)"));
    pair.sync(mode, 0);
    pair.source.sql("DELETE FROM t WHERE id = 1; INSERT INTO other VALUES (1)");
    pair.sync("--stream other", 0);
    pair.source.check("SELECT tablename FROM pg_publication_tables", &["other"]);
    pair.sync("--stream '*'", 0);
    pair.check_equal("t", "id, cost");

    let mut running = pair.follow("");
    pair.source.sql("INSERT INTO other VALUES (2)");
    pair.wait_until_equal(&mut running, "other", "id");
    pair.source.sql(
        "BEGIN; CREATE TABLE draft (LIKE t INCLUDING ALL); INSERT INTO draft VALUES (3, 0), (9, 90);
         DROP TABLE t; ALTER TABLE draft RENAME TO t; COMMIT",
    );
    pair.wait_until_equal(&mut running, "t", "id, cost");
}

in_both_modes!([
    columns_change_while_following,
    columns_change_between_runs,
    a_long_value_survives_changes_of_its_column,
    a_new_table_gets_its_own_snapshot_while_it_is_written,
    a_table_that_is_left_out_or_made_anew_is_read_again,
]);

#[test]
fn a_value_of_a_wider_type_is_rescued_and_a_key_rejected_until_a_resync() {
    let pair = Pair::new(TABLE);
    pair.sync("--mode dedup", 0);
    pair.source.sql("ALTER TABLE t ALTER cost TYPE int8; UPDATE t SET cost = 5000000000 WHERE id = 1");
    pair.sync("", 3);
    pair.check("SELECT cost, __rescued FROM t FINAL WHERE id = 1", &[r#"NULL|{"cost":"5000000000"}"#]);
    pair.source.sql("ALTER TABLE t ALTER id TYPE int8; INSERT INTO t VALUES (6000000000, 1)");
    pair.sync("", 3);
    pair.check_ids("t__current", 1..=3);
    pair.check("SELECT DISTINCT record LIKE '%6000000000%' FROM t__rejects", &["1"]);
    pair.sync("--resync", 0);
    pair.check_equal("t", "id, cost");
    pair.check_columns("t", &["id|Int64", "cost|Nullable(Int64)", "fax|Nullable(String)"]);
}

#[test]
fn a_null_in_a_column_that_was_not_null_is_never_passed_off_as_zero() {
    let pair = Pair::new("CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL); INSERT INTO t VALUES (1, 1)");
    pair.sync("--mode dedup", 0);
    pair.source.sql("ALTER TABLE t ALTER n DROP NOT NULL; UPDATE t SET n = NULL");
    pair.sync("", 3);
    pair.check("SELECT n, __rescued FROM t FINAL", &[r#"0|{"n":null}"#]);
    pair.sync("--resync", 0);
    pair.check_equal("t", "id, n");
}

#[test]
fn a_changed_primary_key_is_never_applied_by_the_old_one() {
    let pair = Pair::new("CREATE TABLE t (id int PRIMARY KEY, part int NOT NULL); INSERT INTO t VALUES (1, 1)");
    let mut running = pair.follow("");
    pair.wait_until_equal(&mut running, "t", "id, part");
    pair.source.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, part); INSERT INTO t VALUES (1, 2)");
    running.wait().exited(2).says("--replace");
    pair.sync("", 2).says("--replace");
    pair.sync("--replace", 0);
    pair.check_equal("t", "id, part");
}
