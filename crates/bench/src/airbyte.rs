//! An Airbyte connector that costs nothing: a shell script that prints prepared messages.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use crate::events::{COLUMNS, Events};
use crate::server::{DATABASE, Server};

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

fn describe(stream: u64) -> String {
    let properties = COLUMNS.map(|column| format!(r#""{}":{}"#, column.name, column.json_schema)).join(",");
    let schema = format!(r#"{{"type":"object","properties":{{{properties}}}}}"#);
    format!(r#"{{"name":"events_{stream}","json_schema":{schema},"supported_sync_modes":["full_refresh"]}}"#)
}

/// `chferry airbyte write`, reading `messages` from a pipe. Its files go into `scratch`.
pub fn destination(
    chferry: &Path,
    server: &Server,
    mode: &str,
    messages: &Path,
    scratch: &Path,
) -> io::Result<Command> {
    let (port, user, password) = (server.engine.http_port(), server.engine.user(), server.engine.password());
    let place = format!(r#""host":"127.0.0.1","port":"{port}","protocol":"http","database":"{DATABASE}""#);
    fs_err::write(scratch.join(CONFIG), format!(r#"{{{place},"username":"{user}","password":"{password}"}}"#))?;
    let configured = format!(r#"{{"stream":{},"destination_sync_mode":"{mode}"}}"#, describe(0));
    fs_err::write(scratch.join("catalog.json"), format!(r#"{{"streams":[{configured}]}}"#))?;
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"cat "$1" | "$0" airbyte write --config config.json --catalog catalog.json --data-dir data"#]);
    shell.arg(chferry).arg(messages).current_dir(scratch);
    Ok(shell)
}

/// Ends the line before it, and has no newline itself.
pub fn write_state(out: &mut Vec<u8>, row: u64) -> io::Result<()> {
    let body = format!(r#"{{"stream_descriptor":{{"name":"events_0"}},"stream_state":{{"row":{row}}}}}"#);
    write!(out, "\n{}", format_args!(r#"{{"type":"STATE","state":{{"type":"STREAM","stream":{body},"id":{row}}}}}"#))
}

/// Writes the script, its catalog and its config beside `messages`.
pub fn write_connector(messages: &Path, streams: u64) -> io::Result<()> {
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
