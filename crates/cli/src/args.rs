//! The commands, and the options that all of them take.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::commands::{airbyte, apply, check, completions, discover, drop, local, query, serve, status, sync, verify};
use crate::destination::LinkArgs;
use crate::terminal::Verbosity;

const AFTER_HELP: &str = "\
Examples:
  chferry sync orders.jsonl
  chferry query 'SELECT count() FROM orders'
  chferry sync airbyte:source-faker --config faker.json --to https://loader@clickhouse.example/raw

Exit status:
  0  done
  1  failed; safe to run again
  2  wrong call
  3  finished, but look: values were rescued, records were rejected, rows differ, or a sync is stale";

#[derive(Parser)]
#[command(name = "chferry", version, about, after_help = AFTER_HELP, max_term_width = 120)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: GlobalArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Load a source into ClickHouse; with --follow, keep going
    #[command(after_help = sync::AFTER_HELP)]
    Sync(Box<sync::Sync>),
    /// List a source's streams, with their keys, sizes and the columns they would get
    #[command(after_help = discover::AFTER_HELP)]
    Discover(discover::Discover),
    /// Try the source, rehearse a sync at the destination, and say what to fix
    #[command(after_help = check::AFTER_HELP)]
    Check(check::Check),
    /// Compare a source with its tables, row by row; with --repair, mend them
    #[command(after_help = verify::AFTER_HELP)]
    Verify(Box<verify::Verify>),
    /// Show each sync's last success and position
    #[command(after_help = status::AFTER_HELP)]
    Status(status::Status),
    /// Forget a sync's options and positions; its tables stay
    #[command(after_help = drop::AFTER_HELP)]
    Drop(drop::DropSync),
    /// Run SQL: a table on a terminal, TSV in a pipe
    #[command(after_help = query::AFTER_HELP)]
    Query(query::Query),
    /// Keep the embedded ClickHouse running, for other clients
    #[command(after_help = local::AFTER_HELP)]
    Local(local::Local),
    /// Run schedules, webhooks, the API and the web page
    #[command(after_help = serve::AFTER_HELP)]
    Serve(serve::Serve),
    /// Make a server's resources match a TOML file
    #[command(after_help = apply::AFTER_HELP)]
    Apply(apply::Apply),
    /// Be an Airbyte destination
    #[command(after_help = airbyte::AFTER_HELP)]
    Airbyte(airbyte::Airbyte),
    /// Print a shell's completion script
    #[command(after_help = completions::AFTER_HELP)]
    Completions(completions::Completions),
}

#[derive(Args)]
#[command(next_help_heading = "For every command")]
pub struct GlobalArgs {
    /// The server, as http[s]://user:password@host:port/database, or clickhouse[s]:// for the native protocol; the
    /// password can also be in CHFERRY_PASSWORD, or in the file that
    /// CHFERRY_PASSWORD_FILE names [default: the embedded ClickHouse]
    #[arg(long, global = true, value_name = "URL", env = "CHFERRY_TO", hide_env_values = true)]
    pub to: Option<String>,
    #[command(flatten)]
    pub link: LinkArgs,
    /// Where the outbox and the embedded ClickHouse's tables are kept [default: the user's data folder]
    #[arg(long, global = true, value_name = "DIR", env = "CHFERRY_DATA_DIR", hide_env_values = true)]
    pub data_dir: Option<PathBuf>,
    /// Also show statements, connectors' logs and every stream
    #[arg(long, short, global = true, conflicts_with = "quiet")]
    verbose: bool,
    /// Show only data, warnings and errors
    #[arg(long, short, global = true)]
    quiet: bool,
}

#[derive(Args)]
pub struct JsonFlag {
    /// Print the result, or the error, as one JSON document
    #[arg(long)]
    json: bool,
}

impl Command {
    pub fn wants_json(&self) -> bool {
        match self {
            Self::Sync(command) => command.output.json,
            Self::Discover(command) => command.output.json,
            Self::Check(command) => command.output.json,
            Self::Verify(command) => command.output.json,
            Self::Status(command) => command.output.json,
            Self::Drop(command) => command.output.json,
            Self::Apply(command) => command.output.json,
            Self::Query(_) | Self::Local(_) | Self::Serve(_) | Self::Airbyte(_) | Self::Completions(_) => false,
        }
    }
}

impl GlobalArgs {
    pub fn verbosity(&self) -> Verbosity {
        match (self.quiet, self.verbose) {
            (true, _) => Verbosity::Quiet,
            (_, true) => Verbosity::Verbose,
            _ => Verbosity::Normal,
        }
    }

    /// Whether a later command in the same shell would find this destination by itself.
    pub fn to_is_in_environment(&self) -> bool {
        self.to == std::env::var("CHFERRY_TO").ok()
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_reference_names_every_command_and_option() {
        let manuals = [
            include_str!("../../../docs/commands.md"),
            include_str!("../../../docs/files.md"),
            include_str!("../../../docs/elasticsearch.md"),
            include_str!("../../../docs/airbyte.md"),
            include_str!("../../../docs/debezium.md"),
            include_str!("../../../docs/postgres.md"),
            include_str!("../../../docs/server.md"),
            include_str!("../../../docs/apply.md"),
            include_str!("../../../docs/queries.md"),
            include_str!("../../../docs/verify.md"),
        ]
        .concat();
        let cli = Cli::command();
        cli.clone().debug_assert();
        for command in cli.get_subcommands() {
            assert!(manuals.contains(&format!("chferry {}", command.get_name())), "{}", command.get_name());
            for flag in command.get_arguments().chain(cli.get_arguments()).filter_map(|argument| argument.get_long()) {
                assert!(manuals.contains(&format!("--{flag}")), "--{flag} is not documented");
            }
        }
    }
}
