//! `chferry completions`.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use chferry_core::Result;

use crate::args::Cli;
use crate::exit::Exit;
use crate::terminal::print;

pub const AFTER_HELP: &str = "\
Examples:
  source <(chferry completions bash)
  chferry completions zsh > \"${fpath[1]}/_chferry\"
  chferry completions fish > ~/.config/fish/completions/chferry.fish";

#[derive(Args)]
pub struct Completions {
    /// The shell to complete for
    shell: Shell,
}

impl Completions {
    pub(super) fn run(&self) -> Result<Exit> {
        // Into memory first, since the generator panics on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "chferry", &mut script);
        print(&String::from_utf8_lossy(&script))?;
        Ok(Exit::Done)
    }
}
