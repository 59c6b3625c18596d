//! What cannot be synced stops with its cause, and the statement that it prints cures it.

use chferry_services::Restart;

use super::pair::{Pair, private};
use crate::support::{Ended, Site};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, note text); INSERT INTO t VALUES (1, 'a');";

/// Runs the first `count` statements after `lead` in the output.
#[track_caller]
fn apply_cure(pair: &Pair, ended: &Ended, lead: &str, count: usize) {
    let (_, cure) = ended.stderr.split_once(lead).unwrap_or_else(|| panic!("there is no cure: {ended}"));
    pair.source.sql(&String::from_iter(cure.split_inclusive(';').take(count)));
}

#[test]
fn each_missing_right_is_named_with_its_grant() {
    let pair = Pair::new(&format!("{TABLE} ALTER TABLE t ENABLE ROW LEVEL SECURITY"));
    let url = pair.add_role();
    let sync = |options: &str, status| pair.run(&format!("sync {url} --mode dedup {options}"), status);
    pair.run(&format!("check {url}"), 1).says("GRANT SELECT");
    apply_cure(&pair, &sync("", 1).says("may not read public.t").briefly(), "run in Postgres: ", 2);
    apply_cure(&pair, &sync("", 1).says("row-level security").briefly(), "run in Postgres: ", 1);
    pair.run(&format!("check {url} --mode overwrite"), 0).says("REPLICATION");
    pair.run(&format!("check {url}"), 1).says("REPLICATION").says("FOR TABLE ONLY \"public\".\"t\"");
    apply_cure(&pair, &sync("", 1).says("may not read Postgres's log").says("rds_replication"), "run in Postgres: ", 1);
    let refused = sync("", 1).says("--publication chferry");
    pair.source.check_holds(0, 0);
    pair.check_tables(&[]);
    apply_cure(&pair, &refused, "an owner has run: ", 1);
    pair.run(&format!("check {url} --publication chferry"), 0);
    sync("--publication chferry", 0);
    pair.check_equal("t", "id, note");
}

#[test]
fn an_owner_who_may_replicate_needs_no_superuser() {
    let pair = Pair::new(TABLE);
    let url = pair.add_role();
    pair.source.sql("ALTER ROLE {db} REPLICATION; ALTER TABLE t OWNER TO {db}; GRANT CREATE ON DATABASE {db} TO {db}");
    pair.run(&format!("sync {url} --mode dedup"), 0);
    pair.source.sql("UPDATE t SET note = 'b'");
    pair.run(&format!("sync {url}"), 0);
    pair.check_equal("t", "id, note");
    pair.run(&format!("drop {url}"), 0);
    pair.source.check_holds(0, 0);
}

#[test]
fn the_wrong_wal_level_is_named_with_its_setting() {
    let pair = Pair::on(private("wal_level = replica"), Site::new(), TABLE);
    pair.sync("--mode overwrite --into {db}.copy", 0);
    pair.call_on("check", "").exits(1).says("wal_level = logical");
    let refused = pair.sync("--follow", 1).says("Postgres has replica").briefly();
    pair.source.check_holds(0, 0);

    pair.source.sql("CREATE ROLE rds_superuser");
    pair.sync("--follow", 1).says("rds.logical_replication").never_says("ALTER SYSTEM");

    apply_cure(&pair, &refused, "run in Postgres: ", 1);
    pair.source.server.restart(true).unwrap();
    pair.sync("--mode dedup", 0);
    pair.check_equal("t", "id, note");
}

#[test]
fn a_check_warns_when_nothing_bounds_the_slots_wal() {
    let pair = Pair::new(TABLE);
    pair.call_on("check", "").exits(0).says("nothing bounds the WAL").says("ALTER SYSTEM SET max_slot_wal_keep_size");
    pair.source.check_holds(0, 0);
}

#[test]
fn a_table_without_a_key_is_refused_and_can_still_be_updated() {
    let pair = Pair::new("CREATE TABLE t (note text); INSERT INTO t VALUES ('a'), ('a'), ('b')");
    for options in ["--follow", "--mode dedup", "--mode history"] {
        pair.sync(options, 2).says("public.t").says("PRIMARY KEY").says("overwrite").briefly();
        pair.source.sql("UPDATE t SET note = note");
        pair.source.check_holds(0, 0);
    }
    pair.sync("", 0);
    pair.check_same("t", "t", "note");
}

#[test]
fn a_key_outside_the_replica_identity_is_refused_with_its_cure() {
    let pair = Pair::new(TABLE);
    apply_cure(&pair, &pair.sync("--mode dedup --key note", 2).says("replica identity"), "run in Postgres: ", 1);
    pair.sync("--mode dedup --key note", 0);
    pair.source.sql("UPDATE t SET note = 'b'; INSERT INTO t VALUES (2, 'c'); DELETE FROM t WHERE id = 2");
    pair.sync("", 0);
    pair.check_equal("t", "id, note");
}

#[test]
fn what_has_no_trustworthy_log_is_refused() {
    let pair = Pair::new(
        "CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY); CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE);
         CREATE VIEW seen AS SELECT 1 AS id",
    );
    for (table, cause) in [("unlogged", "SET LOGGED"), ("deferred", "replica identity"), ("seen", "view")] {
        pair.sync(&format!("--follow --key id --stream {table}"), 2).says(cause).briefly();
    }
    pair.source.check_holds(0, 0);
}

#[test]
fn a_table_that_loses_its_key_is_let_go_so_that_it_can_be_updated() {
    let pair = Pair::new(TABLE);
    let mut running = pair.follow("");
    pair.wait_until_equal(&mut running, "t", "id, note");
    pair.source.sql("ALTER TABLE t DROP CONSTRAINT t_pkey");
    running.wait().exited(2).says("replica identity");
    pair.source.sql("UPDATE t SET note = 'b'; ALTER TABLE t ADD PRIMARY KEY (id)");
    pair.sync("", 0);
    pair.check_equal("t", "id, note");
}

#[test]
fn a_table_that_lost_its_key_between_runs_is_let_go_too() {
    let pair = Pair::new(TABLE);
    pair.sync("--mode dedup", 0);
    pair.source.sql("ALTER TABLE t DROP CONSTRAINT t_pkey");
    pair.sync("", 2).says("public.t");
    pair.source.sql("UPDATE t SET note = 'b'");
}
