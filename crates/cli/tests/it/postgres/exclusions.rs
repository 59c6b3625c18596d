//! An excluded column reaches ClickHouse nowhere, whatever it is called by now.

use super::pair::Pair;

const SECRET: &str = "hush-hush";
const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, note text, card text DEFAULT 'hush-hush');
    INSERT INTO t VALUES (1, 'a');";

#[test]
fn an_excluded_column_stays_out_through_renames() {
    let pair = Pair::new(TABLE);
    pair.sync("--mode history --exclude card", 0);
    for change in [
        "ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (2, 'b'); DELETE FROM t WHERE id = 1",
        "ALTER TABLE t RENAME card TO pan; INSERT INTO t VALUES (3, 'c')",
        "ALTER TABLE t RENAME pan TO x; INSERT INTO t VALUES (4, 'd'); ALTER TABLE t RENAME x TO y; UPDATE t SET note = 'e'",
        "ALTER TABLE t RENAME note TO kept; ALTER TABLE t RENAME y TO note; INSERT INTO t VALUES (5, 'f');
         ALTER TABLE t RENAME note TO y; ALTER TABLE t RENAME kept TO note",
        "ALTER TABLE t RENAME note TO x; ALTER TABLE t RENAME y TO note; ALTER TABLE t RENAME x TO y;
         INSERT INTO t VALUES (6, 'g');
         ALTER TABLE t RENAME note TO x; ALTER TABLE t RENAME y TO note; ALTER TABLE t RENAME x TO y",
    ] {
        println!("{change}");
        pair.source.sql(change);
        pair.sync("--verbose", 0).never_says(SECRET);
        pair.check_nowhere(SECRET);
        pair.check_equal("t", "id, note");
    }
    let mut running = pair.follow("");
    running.wait_until_it_says("Postgres retains");
    pair.source.sql("ALTER TABLE t RENAME y TO z; INSERT INTO t VALUES (7, 'h')");
    pair.wait_until_equal(&mut running, "t", "id, note");
    running.end_with(libc::SIGTERM).exited(0);
    pair.sync("--resync", 0);
    pair.check_nowhere(SECRET);
    pair.check_columns("t", &["id|Int32", "note|Nullable(String)"]);
}

#[test]
fn an_excluded_column_stays_out_of_overwrites_and_cursor_reads_after_a_rename() {
    for options in ["--mode overwrite", "--cursor id"] {
        let pair = Pair::new(TABLE);
        pair.sync(&format!("{options} --exclude card"), 0);
        pair.source.sql("ALTER TABLE t RENAME card TO pan; INSERT INTO t VALUES (2, 'b')");
        for again in ["", "--resync"] {
            pair.sync(again, 0);
            pair.check_nowhere(SECRET);
            pair.check_ids("t", 1..=2);
        }
    }
}

#[test]
fn a_rejected_row_lacks_the_excluded_column() {
    let pair = Pair::new(TABLE);
    pair.sync("--mode dedup --exclude card --type id=Int8", 0);
    pair.source.sql("INSERT INTO t VALUES (1000, 'too large')");
    for options in ["", "--resync"] {
        pair.sync(options, 3).never_says(SECRET);
        pair.check("SELECT record LIKE '%too large%' FROM t__rejects", &["1"]);
        pair.check_nowhere(SECRET);
    }
}

#[test]
fn an_excluded_column_needs_no_right_to_read_it() {
    let pair = Pair::new(TABLE);
    let url = pair.add_role();
    pair.source.sql("GRANT SELECT (id, note) ON t TO {db}");
    pair.run(&format!("sync {url}"), 1).says("may not read");
    pair.run(&format!("sync {url} --exclude card"), 0);
    pair.check_same("t", "t", "id, note");
}
