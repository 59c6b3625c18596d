//! The `chferry` command.

use std::io::{Write, stderr, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use chferry_clickhouse::{Address, Client};
use chferry_core::source::Source;
use chferry_core::{Context, Error, ErrorKind, Report, Result};
use chferry_embedded::{Engine, Options};
use chferry_pipeline::{Destination, SyncSpec};
use chferry_source_airbyte::{AirbyteOptions, AirbyteSource};
use chferry_source_files::{FileOptions, FileSource};
use clap::{Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[arg(long, global = true, env = "CHFERRY_TO", hide_env_values = true)]
    to: Option<String>,
    #[arg(long, global = true, env = "CHFERRY_DATA_DIR")]
    data_dir: Option<PathBuf>,
    #[arg(long, global = true)]
    verbose: bool,
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    Sync {
        source: String,
        #[command(flatten)]
        spec: Box<SyncSpec>,
        #[command(flatten)]
        files: FileOptions,
        #[command(flatten)]
        airbyte: AirbyteOptions,
    },
    Query {
        sql: String,
        #[arg(long, default_value = "TSV")]
        format: String,
    },
}

fn main() -> ExitCode {
    chferry_embedded::run_child_if_asked();
    ExitCode::from(run(Cli::parse()).unwrap_or_else(|error| {
        let _ = writeln!(stderr(), "error: {error}\nhint: {}", error.hint().unwrap_or_default());
        if error.kind() == ErrorKind::Usage { 2 } else { 1 }
    }))
}

fn run(cli: Cli) -> Result<u8> {
    let data_dir = cli.data_dir.unwrap_or_else(chferry_embedded::default_data_dir);
    let destination = match &cli.to {
        Some(url) => {
            let address = Address::parse(url)?;
            Destination { label: address.to_string(), address, data_dir, revive: None }
        }
        None => {
            let engine = Engine::attach(&Options::new(&data_dir, std::env::current_exe()?), &|_| {})
                .map_err(|error| Error::new(error.to_string()))?;
            let url = format!("http://{}:{}@127.0.0.1:{}", engine.user(), engine.password(), engine.http_port());
            let revive = Arc::new(move || drop(engine.revive()));
            let label = "the embedded ClickHouse".into();
            Destination { address: Address::parse(&url)?, label, data_dir, revive: Some(revive) }
        }
    };
    match cli.command {
        Command::Query { sql, format } => {
            Client::connect(&destination.address)?.stream(&sql, &format, &mut stdout())??;
            Ok(0)
        }
        Command::Sync { source, spec, files, airbyte } => {
            let mut source: Box<dyn Source> = if AirbyteSource::accepts(&source) {
                Box::new(AirbyteSource::new(&source, airbyte, chferry_embedded::cache_dir())?)
            } else {
                Box::new(FileSource::new(&source, files, destination.data_dir.clone())?)
            };
            let reporter = Arc::new(move |report: Report<'_>| match report {
                Report::Warning(text) => drop(writeln!(stderr(), "warning: {text}")),
                Report::Detail(text) if cli.verbose => drop(writeln!(stderr(), "{text}")),
                _ => {}
            });
            let context = Context { reporter, ..Context::silent() };
            let summary = chferry_pipeline::sync(&mut *source, &spec, &destination, &context)?;
            writeln!(stdout(), "{}", serde_json::json!(summary))?;
            Ok(if summary.needs_attention() { 3 } else { 0 })
        }
    }
}
