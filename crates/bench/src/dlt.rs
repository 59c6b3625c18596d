//! dlt as a peer, in a Python environment that is made once.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::measure::output_of;
use crate::server::{DATABASE, Server};

const VERSION: &str = "1.31";

/// `scratch` is for dlt's working files.
pub fn command(root: &Path, server: &Server, file: &Path, scratch: &Path) -> Result<Command> {
    let python = install(&root.join(format!("dlt-{VERSION}")))
        .context("cannot install dlt; it takes uv (`pip install uv`) and a way to PyPI")?;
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
    command.args(["-c", include_str!("dlt_load.py")]).arg(file).current_dir(scratch);
    command.envs(credentials.map(|(key, value)| (format!("DESTINATION__CLICKHOUSE__CREDENTIALS__{key}"), value)));
    command.env("DLT_DATA_DIR", scratch).env("RUNTIME__DLTHUB_TELEMETRY", "false").env("NO_PROXY", "127.0.0.1");
    Ok(command)
}

fn install(venv: &Path) -> Result<PathBuf> {
    let (python, finished) = (venv.join("bin/python"), venv.join("installed"));
    if !finished.exists() {
        eprintln!("installing dlt {VERSION}");
        output_of(Command::new("uv").args(["venv", "--clear"]).arg(venv))?;
        let requirement = format!("dlt[clickhouse]=={VERSION}.*");
        output_of(
            Command::new("uv").args(["pip", "install", "--compile-bytecode", &requirement, "--python"]).arg(&python),
        )?;
        fs_err::write(finished, "")?;
    }
    Ok(python)
}
