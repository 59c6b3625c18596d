//! One file for each command: its arguments, its work and its words.

pub mod airbyte;
pub mod apply;
pub mod check;
pub mod completions;
pub mod discover;
pub mod drop;
pub mod local;
pub mod query;
pub mod serve;
pub mod status;
mod summary;
pub mod sync;
pub mod verify;

use std::path::PathBuf;
use std::sync::Arc;

use chferry_core::{Context, Result, Stop};
use chferry_pipeline::Destination;

use crate::args::{Cli, Command, GlobalArgs};
use crate::destination::Target;
use crate::exit::Exit;
use crate::signals::Signals;
use crate::terminal::Terminal;

/// What every command works with.
struct Call<'a> {
    global: GlobalArgs,
    data_dir: PathBuf,
    terminal: &'a Terminal,
    context: Context,
    signals: Signals,
}

pub fn run(Cli { command, global }: Cli, terminal: &Arc<Terminal>) -> Result<Exit> {
    let context = Context { stop: Stop::default(), reporter: terminal.clone() };
    let signals = Signals::watch(context.stop.clone(), terminal.clone())?;
    let data_dir = std::path::absolute(global.data_dir.clone().unwrap_or_else(chferry_embedded::default_data_dir))?;
    let call = Call { global, data_dir, terminal, context, signals };
    match command {
        Command::Sync(command) => command.run(&call),
        Command::Discover(command) => command.run(&call),
        Command::Check(command) => command.run(&call),
        Command::Verify(command) => command.run(&call),
        Command::Status(command) => command.run(&call),
        Command::Drop(command) => command.run(&call),
        Command::Query(command) => command.run(&call),
        Command::Local(command) => command.run(&call),
        Command::Serve(command) => command.run(&call),
        Command::Apply(command) => command.run(&call),
        Command::Airbyte(command) => command.run(&call),
        Command::Completions(command) => command.run(),
    }
}

impl Call<'_> {
    fn target(&self) -> Result<Target> {
        Target::new(self.global.to.as_deref(), &self.global.link)
    }

    /// This may download and start the engine, so whatever can be refused is refused before it.
    fn open(&self, target: &Target) -> Result<Destination> {
        target.open(&self.data_dir, self.terminal, &self.context)
    }
}
