//! An Airbyte connector that costs nothing: a shell script that prints prepared messages.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::events::{COLUMNS, Events};

/// The files of a connector's folder.
pub const MESSAGES: &str = "messages.jsonl";
pub const CONNECTOR: &str = "connector.sh";
pub const CONFIG: &str = "config.json";

const EMITTED_AT: u64 = 1_775_000_000_000;

const SCRIPT: &str = r#"#!/bin/sh
here=$(dirname "$0")
case "$1" in
spec) echo '{"type":"SPEC","spec":{"connectionSpecification":{"type":"object","properties":{}}}}' ;;
check) echo '{"type":"CONNECTION_STATUS","connectionStatus":{"status":"SUCCEEDED"}}' ;;
discover) exec cat "$here/catalog.jsonl" ;;
read) exec cat "$here/messages.jsonl" ;;
*) exit 2 ;;
esac
"#;

/// Writes the script, its catalog and its config beside `messages`.
pub fn write_connector(messages: &Path, streams: u64) -> io::Result<()> {
    let properties = COLUMNS.map(|column| format!(r#""{}":{}"#, column.name, column.json_schema)).join(",");
    let schema = format!(r#"{{"type":"object","properties":{{{properties}}}}}"#);
    let describe = |stream| {
        format!(r#"{{"name":"events_{stream}","json_schema":{schema},"supported_sync_modes":["full_refresh"]}}"#)
    };
    let streams = (0..streams).map(describe).collect::<Vec<_>>().join(",");
    let catalog = format!(r#"{{"type":"CATALOG","catalog":{{"streams":[{streams}]}}}}"#);
    fs_err::write(messages.with_file_name("catalog.jsonl"), catalog + "\n")?;
    fs_err::write(messages.with_file_name(CONFIG), "{}\n")?;
    fs_err::write(messages.with_file_name(CONNECTOR), SCRIPT)?;
    fs_err::set_permissions(messages.with_file_name(CONNECTOR), Permissions::from_mode(0o755))
}

/// Without a newline.
pub fn write_record(out: &mut Vec<u8>, stream: u64, event: &Events) -> io::Result<()> {
    write!(out, r#"{{"type":"RECORD","record":{{"stream":"events_{stream}","data":"#)?;
    event.write_json(out);
    write!(out, r#","emitted_at":{EMITTED_AT}}}}}"#)
}

pub fn write_statuses(out: &mut impl Write, streams: u64, status: &str) -> io::Result<()> {
    for stream in 0..streams {
        let body = format!(r#"{{"stream_descriptor":{{"name":"events_{stream}"}},"status":"{status}"}}"#);
        let trace = format!(r#"{{"type":"STREAM_STATUS","emitted_at":{EMITTED_AT},"stream_status":{body}}}"#);
        writeln!(out, r#"{{"type":"TRACE","trace":{trace}}}"#)?;
    }
    Ok(())
}
