//! The whole command, on a few rows.

use std::process::{Command, Output};

fn bench(arguments: &[&str]) -> (Output, String) {
    let dir = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_chferry-bench"));
    let output = command.args(["--rows=2000", "--rounds=1", "--dir"]).arg(dir.path()).args(arguments).output().unwrap();
    let table = String::from_utf8(output.stdout.clone()).unwrap();
    (output, table)
}

#[test]
fn clickhouse_reads_every_format_that_it_is_given() {
    let (output, table) = bench(&["--peers-only", "csv", "floor"]);
    assert!(output.status.success(), "{output:?}");
    for row in
        ["| csv | curl, CSVWithNames | 2,000 |", "| floor | curl, Native | 2,000 |", "| floor | curl, JSONEachRow |"]
    {
        assert!(table.contains(row), "{table}");
    }
    assert_eq!(table.matches("x** |").count(), 1, "{table}");
}

#[test]
fn postgres_is_filled_and_changed_for_its_peer() {
    let (output, table) = bench(&["--peers-only", "pg-snapshot", "pg-changes"]);
    assert!(output.status.success(), "{output:?}");
    for row in
        ["| pg-snapshot | apitap | 2,000 |", "| pg-snapshot | COPY, discarded |", "| pg-changes | apitap | 1,000 |"]
    {
        assert!(table.contains(row), "{table}");
    }
}

#[test]
fn a_tool_that_loses_rows_gets_no_figure() {
    let (output, table) = bench(&["--chferry=/usr/bin/true", "jsonl"]);
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("chferry loaded 0 rows of 2000"), "{output:?}");
    assert!(!table.contains("| jsonl |"), "{table}");
}
