//! `chferry drop`.

use clap::Args;
use serde_json::json;

use chferry_core::Result;
use chferry_pipeline::{SyncId, forget};

use super::Call;
use crate::args::JsonFlag;
use crate::exit::Exit;
use crate::sources::{SOURCE_HELP, SourceOptions};
use crate::terminal::text;

pub const AFTER_HELP: &str = "\
Name the sync as it ran: with the same source, and the same --config, --into or --name.

Examples:
  chferry drop orders.csv
  chferry drop airbyte:source-faker --config faker.json --into raw";

#[derive(Args)]
pub struct DropSync {
    #[arg(help = SOURCE_HELP)]
    source: String,
    #[command(flatten)]
    id: SyncId,
    #[command(flatten)]
    pub output: JsonFlag,
    #[command(flatten)]
    options: SourceOptions,
}

impl DropSync {
    pub(super) fn run(&self, call: &Call<'_>) -> Result<Exit> {
        let target = call.target()?;
        let mut source = self.options.open(&self.source, &call.data_dir)?;
        let destination = call.open(&target)?;
        call.signals.leave_to_work();
        let sync = forget(&mut *source, &self.id, &destination, &call.context)?;
        call.terminal.conclude(&json!({"dropped": sync, "destination": destination.label}), || {
            format!("Dropped the sync `{}`. Its tables stay on {}.", text::line(&sync), destination.label)
        })?;
        Ok(Exit::Done)
    }
}
