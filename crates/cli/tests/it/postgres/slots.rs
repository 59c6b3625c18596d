//! What a sync holds at the source: how it moves, how it is freed, and what its loss means.

use chferry_pipeline::failpoint::Failpoint;

use super::pair::{Pair, in_both_modes, private};
use crate::support::http::Request;
use crate::support::{Server, Site};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2);";

/// Writes WAL in another database, and gives the place after it.
fn write_elsewhere(pair: &Pair, megabytes: u32) -> String {
    let script = format!(
        "SELECT max(pg_logical_emit_message(true, 'noise', repeat('x', 1 << 20))::text) FROM generate_series(1, {megabytes})"
    );
    pair.source.server.sql("postgres", &script).unwrap().trim().into()
}

fn has_confirmed(place: &str) -> String {
    format!("confirmed_flush_lsn >= '{place}' FROM pg_replication_slots WHERE database = '{{db}}'")
}

#[test]
fn the_slot_keeps_up_while_the_tables_are_idle_and_never_passes_what_is_stored() {
    let pair = Pair::on(private(""), Site::new().proxied(), TABLE);
    pair.sync("--mode dedup", 0);
    let place = write_elsewhere(&pair, 100);
    pair.sync("", 0);
    pair.source.wait_until(&has_confirmed(&place));

    let mut running = pair.follow("");
    pair.source.wait_until(&has_confirmed(&write_elsewhere(&pair, 100)));

    let trap = pair.proxy().hold(1, Request::inserts_rows);
    pair.source.sql("INSERT INTO t VALUES (3)");
    let (held, place) = (trap.wait(), write_elsewhere(&pair, 1));
    pair.source.wait_until(&format!("sent_lsn >= '{place}' FROM pg_stat_replication"));
    // The slot is told its place four times a second.
    pair.source.sql("SELECT pg_sleep(1)");
    pair.source.check(&format!("SELECT active, {}", has_confirmed(&place)), &["t|f"]);
    held.let_through();
    pair.source.wait_until(&has_confirmed(&place));
    pair.wait_until_equal(&mut running, "t", "id");
}

#[test]
fn dropping_a_sync_frees_its_slot_and_publication() {
    let pair = Pair::new(TABLE);
    pair.sync("--mode dedup --dry-run", 0);
    pair.sync("--mode append --full", 0);
    pair.source.sql("INSERT INTO t VALUES (3)");
    pair.call_on("verify", "").exits(3).never_says("--resync");
    pair.sync("--mode overwrite --replace", 0);
    pair.source.check_holds(0, 0);
    pair.sync("--mode dedup --replace", 0);
    pair.source.check_holds(1, 1);
    pair.call_on("drop", "").exits(0);
    pair.source.check_holds(0, 0);
    pair.check_equal("t", "id");
}

#[test]
fn a_sync_that_never_finished_a_run_can_be_dropped() {
    let pair = Pair::new(TABLE);
    pair.call_sync("--mode dedup").killed_at(Failpoint::StagingCreated, 1).run().killed();
    pair.source.check_holds(1, 1);
    pair.call_on("drop", "").exits(0);
    pair.source.check_holds(0, 0);
}

#[test]
fn a_wrong_first_call_leaves_nothing_at_the_source() {
    let pair =
        Pair::new("CREATE TABLE t (id int PRIMARY KEY, seen date NOT NULL); INSERT INTO t VALUES (1, '2024-05-06')");
    for options in
        ["--partition-by 'toYYYYMM(seen)'", "--order-by seen,id", "--exclude typo", "--key typo", "--exclude id"]
    {
        pair.sync(&format!("--mode dedup {options}"), 2);
        pair.check_tables(&[]);
        pair.source.check_holds(0, 0);
    }
    pair.sync("--mode dedup --partition-by 'id % 4'", 0);
    pair.source.sql("UPDATE t SET seen = '2024-06-07'");
    pair.sync("", 0);
    pair.check_equal("t", "id, seen");
}

#[test]
fn the_same_command_for_another_clickhouse_has_a_slot_of_its_own() {
    let pair = Pair::new(TABLE);
    let other = Server::private();
    let to_other = format!("--to http://{}@127.0.0.1:{}/{{db}} --data-dir other", other.login(), other.port());
    pair.sync("--mode dedup", 0);
    pair.source.sql("INSERT INTO t VALUES (3)");
    pair.sync(&format!("--mode dedup {to_other}"), 0);
    pair.source.check_holds(2, 2);
    pair.call_on("drop", &to_other).exits(0);
    pair.sync("", 0);
    pair.check_equal("t", "id");
}

fn check_stops_until_a_resync(pair: &Pair, cause: &str) {
    let before = pair.sql("SELECT id FROM t__current");
    for options in ["", "--follow"] {
        pair.sync(options, 1).says(cause).says("--resync").briefly();
        pair.check_all("SELECT id FROM t__current", before.clone());
    }
    pair.sync("--resync", 0);
    pair.check_equal("t", "id");
    pair.source.sql("INSERT INTO t SELECT max(id) + 1 FROM t");
    pair.sync("", 0);
    pair.check_equal("t", "id");
    pair.source.check_holds(1, 1);
}

fn a_lost_slot_or_publication_stops_the_sync_until_a_resync(mode: &str) {
    let pair = Pair::new(TABLE);
    pair.sync(mode, 0);
    for (loss, cause) in [
        ("SELECT pg_drop_replication_slot('NAME')", "is gone"),
        (
            "SELECT pg_drop_replication_slot('NAME'); SELECT pg_create_logical_replication_slot('NAME', 'pgoutput')",
            "created anew",
        ),
        ("SELECT pg_replication_slot_advance('NAME', pg_current_wal_lsn())", "moved on"),
        ("DROP PUBLICATION NAME", "publication"),
    ] {
        let slot = pair.source.idle_slot();
        pair.source.sql(&format!("DELETE FROM t WHERE id = (SELECT min(id) FROM t); {}", loss.replace("NAME", &slot)));
        check_stops_until_a_resync(&pair, cause);
    }
}

fn a_table_that_was_out_of_the_publication_is_read_again(mode: &str) {
    let pair = Pair::new(TABLE);
    pair.sync(mode, 0);
    let publication = pair.source.idle_slot();
    pair.source.sql(&format!(
        "ALTER PUBLICATION {publication} DROP TABLE t; DELETE FROM t WHERE id = 1; ALTER PUBLICATION {publication} ADD TABLE t"
    ));
    pair.sync("", 0).says("new snapshot");
    pair.check_equal("t", "id");
}

in_both_modes!([
    a_lost_slot_or_publication_stops_the_sync_until_a_resync,
    a_table_that_was_out_of_the_publication_is_read_again
]);

#[test]
fn a_slot_that_outgrew_its_limit_stops_the_sync_until_a_resync() {
    let pair = Pair::on(private("max_slot_wal_keep_size = 16MB"), Site::new(), TABLE);
    pair.call_on("check", "").exits(0).never_says("max_slot_wal_keep_size");
    pair.sync("--mode dedup", 0);
    pair.source.sql("DELETE FROM t WHERE id = 1");
    write_elsewhere(&pair, 64);
    pair.source.sql("CHECKPOINT");
    check_stops_until_a_resync(&pair, "invalidated");
}

#[test]
fn a_slot_that_is_dropped_under_a_running_sync_stops_it() {
    let pair = Pair::new(TABLE);
    let mut running = pair.follow("");
    pair.wait_until_equal(&mut running, "t", "id");
    running.signal(libc::SIGSTOP);
    pair.source.sql("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE database = '{db}'");
    pair.source
        .sql(&format!("DELETE FROM t WHERE id = 1; SELECT pg_drop_replication_slot('{}')", pair.source.idle_slot()));
    running.end_with(libc::SIGCONT).exited(1).says("--resync");
    pair.source.check_holds(0, 1);
}

#[test]
fn a_named_publication_is_read_and_never_altered() {
    let pair = Pair::new(&format!(
        "{TABLE} CREATE TABLE other (id int PRIMARY KEY); CREATE PUBLICATION \"Theirs\" FOR TABLE t"
    ));
    let url = pair.add_role();
    pair.source.sql("ALTER ROLE {db} REPLICATION; GRANT SELECT ON t, other TO {db}");
    let sync = |options: &str, status| pair.run(&format!("sync {url} --mode dedup {options}"), status);
    sync("--publication absent", 2).says("CREATE PUBLICATION \"absent\"");
    sync("--publication Theirs", 2).says("lacks public.other").says("ADD TABLE");
    pair.source.check_holds(0, 1);
    sync("--publication Theirs --stream t", 0);
    pair.source.sql("UPDATE t SET id = 5 WHERE id = 1");
    sync("", 0);
    pair.check_equal("t", "id");
    pair.source.sql("ALTER PUBLICATION \"Theirs\" SET (publish = 'insert')");
    sync("", 2).says("leaves out some kinds of change");
    pair.run(&format!("drop {url}"), 0);
    pair.source.check_holds(0, 1);
    pair.source.check("SELECT pubname, tablename FROM pg_publication_tables", &["Theirs|t"]);
}

#[test]
fn changes_that_a_publication_left_out_for_a_while_are_not_lost_in_silence() {
    let pair = Pair::new(&format!("{TABLE} CREATE PUBLICATION theirs FOR ALL TABLES"));
    pair.sync("--mode dedup --publication theirs", 0);
    pair.source.sql(
        "ALTER PUBLICATION theirs SET (publish = 'insert'); DELETE FROM t WHERE id = 1;
         ALTER PUBLICATION theirs SET (publish = 'insert, update, delete, truncate')",
    );
    pair.sync("", 0).says("new snapshot");
    pair.check_equal("t", "id");
    let unlogged = |id| format!("ALTER TABLE t SET UNLOGGED; INSERT INTO t VALUES ({id}); ALTER TABLE t SET LOGGED;");
    for change in [unlogged(3), "ALTER TABLE t ADD note text".into(), unlogged(4)] {
        pair.source.sql(&change);
        pair.sync("", 0);
        pair.check_equal("t", "id");
    }
    pair.source.sql("VACUUM FULL t; TRUNCATE t");
    pair.sync("", 0).never_says("snapshot");
}

#[test]
fn an_append_goes_on_under_a_publication_of_all_tables_and_keeps_its_rows() {
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (0); CREATE PUBLICATION theirs FOR ALL TABLES",
    );
    pair.sync("--mode append --publication theirs", 0);
    for (id, (change, status)) in (1..).zip([("TRUNCATE t", 3), ("ALTER TABLE t ADD note text", 0), ("TRUNCATE t", 0)])
    {
        pair.source.sql(&format!("{change}; INSERT INTO t VALUES ({id})"));
        pair.sync("", status);
        pair.check_ids("t", 0..=id);
    }
}
