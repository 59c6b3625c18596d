//! `chferry check`.

use clap::Args;
use serde_json::json;

use chferry_core::{Error, Result};
use chferry_pipeline::check_destination;

use super::Call;
use crate::args::JsonFlag;
use crate::exit::Exit;
use crate::sources::{SOURCE_HELP, SourceOptions};
use crate::terminal::text;

pub const AFTER_HELP: &str = "\
It writes nothing, so it does not prove the right to create or fill tables.

Examples:
  chferry check --to https://loader@clickhouse.example
  chferry check airbyte:source-faker --config faker.json";

#[derive(Args)]
pub struct Check {
    #[arg(help = SOURCE_HELP)]
    source: Option<String>,
    #[command(flatten)]
    pub output: JsonFlag,
    #[command(flatten)]
    options: SourceOptions,
}

impl Check {
    pub(super) fn run(&self, call: &Call<'_>) -> Result<Exit> {
        let target = call.target()?;
        let mut source = match &self.source {
            Some(name) => Some(self.options.open_existing(name, &call.data_dir, &call.context)?),
            None => self.options.refuse_without_source().map(|()| None)?,
        };
        let destination = call.open(&target)?;
        let version = check_destination(&destination, &call.context)?;
        let mut words = format!("ok: logged in to {}, version {version}\n", destination.label);

        if let Some(source) = &mut source {
            call.signals.leave_to_work();
            if let Err(problem) = source.check(&call.context) {
                call.terminal.note(words.trim_end());
                return Err(finding(&problem));
            }
            words += &format!("ok: {} can be read\n", text::line(&source.address()));
        }
        let source = source.map(|source| source.address());
        call.terminal
            .answer(&json!({"destination": destination.label, "version": version, "source": source}), || words)?;
        Ok(Exit::Done)
    }
}

/// Whatever the source objects to is what the check was asked to find, and so not a wrong call.
fn finding(problem: &Error) -> Error {
    let error = problem.causes().iter().fold(Error::new(problem.message()), Error::with_cause);
    problem.hint().into_iter().fold(error, Error::with_hint)
}
