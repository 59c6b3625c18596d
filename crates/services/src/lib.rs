//! Real servers for the tests and the benchmark: from conda-forge, on loopback, never as root, never left behind.

mod daemon;
mod mongod;
mod mysql;
mod opensearch;
mod postgres;
mod restartable;

use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub use daemon::{Daemon, Home, free_port};
pub use mongod::MongoDb;
pub use mongodb;
pub use mysql::MySql;
pub use opensearch::OpenSearch;
pub use postgres::Postgres;
pub use restartable::{Restart, Restartable};

/// The folder of a conda-forge package, such as `postgresql=18`. It is installed at the first call on a machine.
pub fn install(package: &str) -> Result<PathBuf> {
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/install-server"));
    Ok(answer_of(script.arg(package), "")?.trim_end().into())
}

/// The standard output of a command that succeeds on this input.
pub fn answer_of(command: &mut Command, input: &str) -> Result<String> {
    let mut file = tempfile::tempfile()?;
    file.write_all(input.as_bytes()).and_then(|()| file.rewind())?;
    let name = command.get_program().display().to_string();
    let output = command.stdin(Stdio::from(file)).output().with_context(|| format!("cannot run {name}"))?;
    ensure!(
        output.status.success(),
        "{name} ended with {}:\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
