//! Reading what is new by a column, with no right but SELECT.

use super::pair::Pair;

/// Gives the start of a command, for a role that may only read.
fn reader(pair: &Pair) -> String {
    let url = pair.add_role();
    pair.source.sql(
        "GRANT SELECT ON ALL TABLES IN SCHEMA public TO {db}; ALTER ROLE {db} SET default_transaction_read_only = on",
    );
    format!("sync {url}")
}

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, at timestamptz); CREATE VIEW v AS SELECT * FROM t;
    INSERT INTO t VALUES (1, '2024-05-06 08:00:00.000400'), (0, NULL);";

#[test]
fn rows_that_share_the_saved_value_arrive_once() {
    let pair = Pair::new(TABLE);
    let sync = reader(&pair) + " --stream t --stream v --cursor at --mode append";
    pair.run(&sync, 0);
    for (change, rows) in [
        ("INSERT INTO t VALUES (2, '2024-05-06 08:00:00.000400'), (3, '2024-05-06 08:00:00.000401')", 4),
        ("VACUUM FREEZE t", 4),
        ("INSERT INTO t VALUES (4, '2024-05-06 08:00:00.000401')", 5),
        ("ALTER TABLE t ADD n serial; CREATE OR REPLACE VIEW v AS SELECT * FROM t", 5),
        ("INSERT INTO t VALUES (5, '2024-05-06 08:00:00.000401')", 6),
        ("", 6),
    ] {
        pair.source.sql(change);
        pair.run(&sync, 0);
        pair.check_ids("t", 0..rows);
        pair.check_ids("v", 0..rows);
    }
    pair.source.sql("INSERT INTO t VALUES (6, '2024-05-06 08:00:00.000401'); ALTER TABLE t ADD m serial");
    pair.run(&sync, 1).says("without repeating rows").says("--replace");
    pair.check_ids("t", 0..6);
    pair.source.check_holds(0, 0);
}

#[test]
fn a_commit_below_the_saved_value_is_missed_until_it_is_verified() {
    let pair = Pair::new(TABLE);
    let sync = reader(&pair) + " --cursor at";
    let mut late = pair.source.client();
    late.sql("BEGIN; INSERT INTO t VALUES (2, '2024-05-06 09:00'), (4, '2024-05-06 09:01')");
    pair.source.sql("INSERT INTO t VALUES (3, '2024-05-06 09:01')");
    pair.run(&sync, 0);
    late.sql("COMMIT");
    pair.run(&sync, 0);
    pair.check_ids("t__current", [0, 1, 3, 4]);
    let verify = sync.replacen("sync", "verify", 1);
    pair.run(&verify, 3).says("missing    id=2");
    pair.run(&format!("{verify} --repair"), 0);
    pair.check_equal("t", "id");
    pair.source.sql("ALTER TABLE t ADD tier int DEFAULT 7");
    pair.run(&sync, 0).says("read again");
    pair.check_equal("t", "id, tier");
}

#[test]
fn a_table_without_a_key_is_followed_by_its_cursor() {
    let pair = Pair::new("CREATE TABLE t (id int); INSERT INTO t VALUES (1), (1)");
    let running = pair.call(&(reader(&pair) + " --cursor id --follow")).start();
    pair.wait_for("SELECT count() FROM t", &["2"]);
    pair.source.sql("INSERT INTO t VALUES (1), (2)");
    pair.wait_for("SELECT count() FROM t", &["4"]);
    running.end_with(libc::SIGTERM).exited(0);
    pair.check_ids("t", [1, 1, 1, 2]);
}
