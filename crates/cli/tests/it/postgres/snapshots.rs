//! Tables that are large enough to be read in ranges.

use chferry_pipeline::failpoint::Failpoint;

use super::pair::Pair;
use crate::support::http::Request;
use crate::support::{Site, for_each};

/// They fill over 32 MB in Postgres and little in ClickHouse, since their pages are mostly empty.
const ROWS: u64 = 40_000;
const SMALL: &str = "--memory 16MB --parallel 3";

fn large(site: Site, key: &str) -> Pair {
    Pair::at(site, &format!(
        "CREATE TABLE t (id int8 NOT NULL, name text NOT NULL, pad text {key}) WITH (fillfactor = 20);
         INSERT INTO t SELECT id * id, E'it''s \\\\ ' || id % 100, repeat('x', 200) FROM generate_series(1::int8, {ROWS}) id"
    ))
}

fn a_killed_read_goes_on_from_its_ranges(key: &str) {
    let pair = large(Site::new().proxied(), key);
    pair.call_sync(SMALL).killed_at(Failpoint::AfterCheckpoint, 2).run().killed();
    let requests = pair.proxy().record();
    pair.sync(SMALL, 0);
    pair.check_same("t", "t", "id, name");
    let sent = |requests: &std::sync::mpsc::Receiver<Request>| -> usize {
        requests.try_iter().filter(Request::inserts_rows).map(|request| request.body.len()).sum()
    };
    let rest = sent(&requests);
    pair.sync(SMALL, 0);
    assert!(rest < sent(&requests) / 10 * 9, "the second run started over");
}

fn a_read_goes_on_when_its_connections_are_cut(key: &str) {
    let pair = large(Site::new(), key);
    let mut running = pair.call_sync(SMALL).paused_at(Failpoint::AfterInsert, 1).start();
    running.wait_until_paused();
    pair.source.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{db}' AND pid <> pg_backend_pid()",
    );
    running.end_with(libc::SIGCONT).exited(0);
    pair.check_same("t", "t", "id, name");
}

fn all_ranges_show_one_moment(key: &str) {
    let pair = large(Site::new(), key);
    let before = pair.source.sql("SELECT id, name FROM t");
    let mut running = pair.call_sync(SMALL).paused_at(Failpoint::StagingCreated, 1).start();
    running.wait_until_paused();
    pair.source.sql("UPDATE t SET id = -id WHERE id % 7 = 0; DELETE FROM t WHERE id % 11 = 0");
    running.end_with(libc::SIGCONT).exited(0);
    pair.check_all("SELECT id, name FROM t", before);
}

fn a_table_that_is_rewritten_under_a_killed_read_is_read_whole(key: &str) {
    let pair = large(Site::new(), key);
    pair.call_sync(SMALL).killed_at(Failpoint::AfterCheckpoint, 2).run().killed();
    pair.source.sql("DELETE FROM t WHERE id % 2 = 0; ALTER TABLE t SET (fillfactor = 100); VACUUM FULL t");
    pair.sync(SMALL, 0);
    pair.check_same("t", "t", "id, name");
}

for_each!([
    a_killed_read_goes_on_from_its_ranges,
    a_read_goes_on_when_its_connections_are_cut,
    all_ranges_show_one_moment,
    a_table_that_is_rewritten_under_a_killed_read_is_read_whole,
] {
    by_a_key: (", PRIMARY KEY (name, id)"),
    by_pages: (""),
});

#[test]
fn rows_that_are_written_while_an_appended_read_is_down_land_once_in_a_table_in_use() {
    let (pair, options) = (large(Site::new(), ", PRIMARY KEY (id)"), format!("{SMALL} --mode append"));
    pair.sql(
        "CREATE TABLE t (id Int64, name String, pad Nullable(String), __batch UInt128 MATERIALIZED 0)
         ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 1000",
    );
    pair.call_sync(&options).killed_at(Failpoint::AfterCheckpoint, 2).run().killed();
    pair.source.sql(&format!(
        "BEGIN; SAVEPOINT inside; INSERT INTO t SELECT max(id) + 1, 'last' FROM t; COMMIT;
         UPDATE t SET name = 'changed' WHERE id = {}",
        ROWS * ROWS
    ));
    pair.sync(&options, 0).never_says("snapshot");
    pair.check_same("t", "t", "id, name");
}

#[test]
fn the_slot_moves_on_while_a_snapshot_is_read() {
    let pair = large(Site::new(), ", PRIMARY KEY (id)");
    let running = pair.call_sync(&format!("{SMALL} --follow --rate 1000")).start();
    pair.source.wait_until("EXISTS (SELECT FROM pg_stat_activity WHERE datname = '{db}' AND query LIKE 'COPY%')");
    let place =
        pair.source.sql("UPDATE t SET name = 'changed' WHERE id = 1 RETURNING pg_current_wal_insert_lsn()").concat();
    pair.source.wait_until(&format!(
        "bool_or(confirmed_flush_lsn > '{place}') FROM pg_replication_slots WHERE database = '{{db}}'"
    ));
    assert!(pair.try_rows("SELECT 1 FROM t__current").is_err(), "the snapshot had ended");
    running.end_with(libc::SIGKILL);
    pair.sync(&format!("{SMALL} --mode dedup"), 0);
    pair.check_equal("t", "id, name");
}
