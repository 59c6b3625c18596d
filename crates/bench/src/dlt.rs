//! dlt as a peer.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::python;
use crate::server::{DATABASE, Server};

pub const VERSION: &str = "1.31";

/// `scratch` is for dlt's working files.
pub fn command(root: &Path, server: &Server, file: &Path, scratch: &Path) -> Result<Command> {
    let python = python::install(root, "dlt[clickhouse]", VERSION)?;
    let mut command = script(&python, server, include_str!("dlt_load.py"), scratch);
    command.arg(file);
    Ok(command)
}

/// A program that finds the destination in its environment.
pub fn script(python: &Path, server: &Server, program: &str, scratch: &Path) -> Command {
    let engine = &server.engine;
    let credentials = [
        ("HOST", "127.0.0.1".to_owned()),
        ("PORT", engine.tcp_port().to_string()),
        ("HTTP_PORT", engine.http_port().to_string()),
        ("SECURE", "0".to_owned()),
        ("USERNAME", engine.user().to_owned()),
        ("PASSWORD", engine.password().to_owned()),
        ("DATABASE", DATABASE.to_owned()),
    ];
    let mut command = Command::new(python);
    command.args(["-c", program]).current_dir(scratch);
    command.envs(credentials.map(|(key, value)| (format!("DESTINATION__CLICKHOUSE__CREDENTIALS__{key}"), value)));
    command.env("DLT_DATA_DIR", scratch).env("RUNTIME__DLTHUB_TELEMETRY", "false").env("NO_PROXY", "127.0.0.1");
    command
}
