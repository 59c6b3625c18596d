//! apitap as a peer.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::python;
use crate::run::Bench;

const VERSION: &str = "0.63";

/// Still without its tables. `source` is a URL with its password.
pub fn command(bench: &Bench, source: &str, reads_log: bool, scratch: &Path) -> Result<Command> {
    let mut command = Command::new(python::install(&bench.root, "apitap", VERSION)?);
    command.args(["-c", include_str!("apitap_load.py"), if reads_log { "log_based" } else { "replace" }]);
    command.env("SOURCE", source).env("DESTINATION", bench.server.url().replacen("http", "clickhouse", 1));
    command.env("DO_NOT_TRACK", "1").env("NO_PROXY", "127.0.0.1").current_dir(scratch);
    Ok(command)
}
