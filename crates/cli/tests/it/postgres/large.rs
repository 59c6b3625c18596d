//! More than fits: a transaction beyond the memory budget, and commits beyond the limit on parts.

use super::pair::{Pair, private};
use crate::support::http::Request;
use crate::support::{Site, wait_until};

#[test]
fn a_transaction_beyond_the_budget_outlasts_a_stalled_destination() {
    const ROWS: u64 = 200_000;
    let server = private("wal_sender_timeout = 5s\nlogical_decoding_work_mem = 1MB");
    let pair = Pair::on(server, Site::new().proxied(), "CREATE TABLE t (id int PRIMARY KEY, pad text)");
    pair.sync("--mode history", 0);
    pair.source.sql(&format!("INSERT INTO t SELECT id, repeat(md5(id::text), 32) FROM generate_series(1, {ROWS}) id"));
    let trap = pair.proxy().hold(1, Request::inserts_rows);
    let running = pair.follow("--memory 16MB");
    let held = trap.wait();
    let sender = pair.source.sql("SELECT pid FROM pg_stat_replication");
    pair.source.sql("SELECT pg_sleep(7)");
    assert_eq!(pair.source.sql("SELECT pid FROM pg_stat_replication"), sender);
    held.let_through();
    pair.wait_for("SELECT count() FROM t", &[&ROWS.to_string()]);
    // The transaction has 200 MB.
    assert!(running.peak_megabytes() < 100, "{} MB", running.peak_megabytes());
    running.end_with(libc::SIGTERM).exited(0).never_says("lost the connection");
    pair.check_ids("t", 1..=ROWS);
    pair.check("SELECT count() FROM t WHERE pad != repeat(lower(hex(MD5(toString(id)))), 32)", &["0"]);
}

#[test]
fn an_hour_of_small_commits_makes_few_parts() {
    const COMMITS: u64 = 20 * 3600;
    let pair = Pair::new("CREATE TABLE t (id int PRIMARY KEY)");
    pair.sync("--mode dedup", 0);
    pair.sql("ALTER TABLE t MODIFY SETTING parts_to_throw_insert = 100");
    let running = pair.follow("");
    pair.source.sql(&format!(
        "SET synchronous_commit = off; DO $$ BEGIN FOR id IN 1..{COMMITS} LOOP INSERT INTO t VALUES (id); COMMIT; END LOOP; END $$"
    ));
    wait_until("all have arrived", || pair.sql("SELECT count() FROM t") == [COMMITS.to_string()]);
    running.end_with(libc::SIGTERM).exited(0).never_says("parts");
    pair.check_ids("t__current", 1..=COMMITS);
}
