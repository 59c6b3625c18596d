//! What is on disk after short-lived engines have come and gone.

use std::fs;
use std::path::Path;

use tempfile::tempdir;

use crate::support::*;

/// Eight megabytes that do not compress.
const FILLING: &str = "AS SELECT rand64() AS n FROM numbers(1000000)";
const MB: u64 = 1_000_000;

#[test]
fn databases_and_views_survive_a_restart() {
    let dir = tempdir().unwrap();
    let engine = attach(dir.path());
    query(&engine, "CREATE DATABASE `other one`");
    for db in ["default", "`other one`"] {
        query(&engine, &format!("CREATE TABLE {db}.t (n UInt8) ORDER BY n"));
        query(&engine, &format!("CREATE TABLE {db}.copy (n UInt8) ORDER BY n"));
        query(&engine, &format!("CREATE VIEW {db}.plain AS SELECT n FROM {db}.t"));
        query(&engine, &format!("CREATE MATERIALIZED VIEW {db}.copying TO {db}.copy AS SELECT n FROM {db}.t"));
        query(&engine, &format!("CREATE MATERIALIZED VIEW {db}.storing ORDER BY n AS SELECT n FROM {db}.t"));
        query(&engine, &format!("INSERT INTO {db}.t VALUES (1)"));
    }
    drop(engine);

    let engine = attach(dir.path());
    for db in ["default", "`other one`"] {
        query(&engine, &format!("INSERT INTO {db}.t VALUES (2)"));
        for table in ["t", "plain", "copy", "storing"] {
            assert_eq!(query(&engine, &format!("SELECT sum(n) FROM {db}.{table}")), "3", "{db}.{table}");
        }
    }
}

#[test]
fn removed_data_frees_its_space_at_once() {
    let dir = tempdir().unwrap();
    let engine = attach(dir.path());
    query(&engine, "CREATE DATABASE d");
    for (table, removal) in [
        ("a", "DROP TABLE a"),
        ("b", "CREATE OR REPLACE TABLE b (n UInt8) ORDER BY n"),
        ("c", "TRUNCATE TABLE c"),
        ("d.t", "DROP TABLE d.t"),
        ("d.t", "DROP DATABASE d"),
    ] {
        query(&engine, &format!("CREATE TABLE {table} ORDER BY n {FILLING}"));
        assert!(bytes_under(dir.path()) > 6 * MB);
        query(&engine, removal);
        assert!(bytes_under(dir.path()) < MB, "{removal}");
    }
}

#[test]
fn parts_that_were_merged_away_are_removed_by_a_later_short_run() {
    let dir = tempdir().unwrap();
    let engine = attach(dir.path());
    query(&engine, &format!("CREATE TABLE t ORDER BY n SETTINGS old_parts_lifetime = 2 {FILLING}"));
    let one_copy = bytes_under(dir.path());
    query(&engine, "OPTIMIZE TABLE t FINAL");
    drop(engine);
    wait_until("the old part is gone", || {
        drop(attach(dir.path()));
        bytes_under(dir.path()) < one_copy + MB
    });
}

#[test]
fn the_log_is_bounded() {
    let dir = tempdir().unwrap();
    let engine = attach(dir.path());
    let failing = format!("SELECT throwIf(1, '{}')", "x".repeat(90_000));
    for _ in 0..100 {
        try_query(&engine, &failing).unwrap_err();
    }
    drop(engine);
    assert!(dir.path().join("clickhouse/server/engine.log.0").exists(), "the log was never full");
    assert!(bytes_under(dir.path()) < 10 * MB);
}

#[test]
fn the_data_folder_can_be_relative_oddly_named_and_moved() {
    let dir = tempdir().unwrap();
    let odd = Path::new("my \"data\" <&> it's {a,b}*? 100% \\ é");
    let user = User::once_attached(User::command(odd).current_dir(&dir).spawn().unwrap());
    user.query("CREATE DATABASE d");
    user.query("CREATE TABLE d.t ORDER BY n AS SELECT 3 AS n");
    user.query("CREATE TABLE `data*` ORDER BY n AS SELECT 4 AS n");
    user.finish();
    let sum = "SELECT (SELECT n FROM d.t) + (SELECT n FROM default.`data*`)";
    assert_eq!(query(&attach(&dir.path().join(odd)), sum), "7");

    fs::rename(dir.path().join(odd), dir.path().join("moved")).unwrap();
    assert_eq!(query(&attach(&dir.path().join("moved")), sum), "7");
}
