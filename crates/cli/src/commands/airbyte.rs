//! `chferry airbyte`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use chferry_core::Result;
use chferry_destination_airbyte as destination;

use super::Call;
use crate::exit::Exit;

pub const AFTER_HELP: &str = "\
Standard output has Airbyte's messages. The server is named in the config, not by --to. Rescued values and rejected
records are logged, and the exit status is then 0.

Examples:
  chferry airbyte check --config clickhouse.json
  source-faker read --config faker.json --catalog catalog.json |
    chferry airbyte write --config clickhouse.json --catalog catalog.json";

#[derive(Args)]
pub struct Airbyte {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Print the settings that the config takes
    Spec,
    /// Rehearse at the server, and say what to fix
    Check {
        /// The destination's settings, as JSON
        #[arg(long, value_name = "FILE")]
        config: PathBuf,
    },
    /// Load the messages on standard input, and echo each state once it is durable
    Write {
        /// The destination's settings, as JSON
        #[arg(long, value_name = "FILE")]
        config: PathBuf,
        /// The configured catalog, as JSON
        #[arg(long, value_name = "FILE")]
        catalog: PathBuf,
    },
}

impl Airbyte {
    pub(super) fn run(&self, call: &Call<'_>) -> Result<Exit> {
        call.signals.leave_to_work();
        match &self.verb {
            Verb::Spec => destination::spec(),
            Verb::Check { config } => destination::check(config, &call.data_dir, &call.context),
            Verb::Write { config, catalog } => destination::write(config, catalog, &call.data_dir, &call.context)?,
        }
        Ok(Exit::Done)
    }
}
