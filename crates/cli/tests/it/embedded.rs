//! With no `--to`, commands bring their own ClickHouse.

use std::fs::{self, File};
use std::path::Path;

use chferry_pipeline::failpoint::Failpoint;

use crate::support::{Call, numbered, signal, wait_until};

fn write_ids(folder: &Path, end: u64) {
    fs::write(folder.join("draft"), numbered(0..end).join("\n") + "\n").unwrap();
    fs::rename(folder.join("draft"), folder.join("t.jsonl")).unwrap();
}

fn counts(folder: &Path) -> String {
    Call::new(folder, "query 'SELECT count(), uniqExact(id) FROM t'").run().stdout
}

fn has_engine(folder: &Path) -> bool {
    File::open(folder.join("data/clickhouse/engine.lock")).unwrap().try_lock_shared().is_err()
}

#[test]
fn a_synced_file_can_be_queried_and_no_engine_is_left() {
    let folder = tempfile::tempdir().unwrap();
    write_ids(folder.path(), 3);
    Call::new(folder.path(), "sync t.jsonl").exits(0).says("embedded");
    assert_eq!(counts(folder.path()), "3\t3\n");
    assert!(!has_engine(folder.path()));
}

#[test]
fn a_killed_sync_takes_its_engine_along_and_the_next_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let sync = || Call::new(folder.path(), "sync t.jsonl --mode append");
    write_ids(folder.path(), 3);
    sync().exits(0);
    write_ids(folder.path(), 6);
    sync().killed_at(Failpoint::AfterInsert, 1).run().killed();
    wait_until("the engine has gone", || !has_engine(folder.path()));
    sync().exits(0);
    assert_eq!(counts(folder.path()), "6\t6\n");
}

#[test]
fn a_following_sync_shares_its_engine_and_starts_it_again_when_it_dies() {
    let folder = tempfile::tempdir().unwrap();
    write_ids(folder.path(), 3);
    let running = Call::new(folder.path(), "sync t.jsonl --follow").start();
    wait_until("the rows are there", || counts(folder.path()) == "3\t3\n");

    let engine = || fs::read_to_string(folder.path().join("data/clickhouse/server/engine.ready")).unwrap_or_default();
    let first = engine();
    signal(first.split('\t').nth(2).unwrap().parse().unwrap(), libc::SIGKILL);
    write_ids(folder.path(), 6);
    wait_until("the sync has started another engine", || ![&first, ""].contains(&engine().as_str()));
    wait_until("the new rows are there", || counts(folder.path()) == "6\t6\n");
    running.end_with(libc::SIGINT).exited(0);
    assert!(!has_engine(folder.path()));
}
