//! The `chferry` command.
//!
//! `args` and `usage` read the call, `sources` and `destination` open its two ends, `commands` do the work, and
//! `terminal` is the only part that prints.

mod args;
mod commands;
mod destination;
mod exit;
mod paste;
mod secret;
mod signals;
mod sources;
mod terminal;
mod usage;

use std::process::ExitCode;

use exit::Exit;
use terminal::Terminal;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    chferry_embedded::run_child_if_asked();
    let exit = match usage::parse() {
        Ok(cli) => {
            let terminal = Terminal::new(cli.global.verbosity(), cli.command.wants_json());
            let outcome = commands::run(cli, &terminal);
            terminal.end_progress();
            outcome.unwrap_or_else(|error| {
                terminal.fail(&error);
                Exit::from(&error)
            })
        }
        Err(exit) => exit,
    };
    ExitCode::from(exit as u8)
}
