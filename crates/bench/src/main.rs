//! The benchmark: `cargo run --release -p chferry-bench -- [CASE]...`. The table goes to stdout, progress to stderr.

#![allow(clippy::print_stdout, clippy::print_stderr)]

mod airbyte;
mod apitap;
mod cases;
mod choice;
mod dashboard;
mod data;
mod dlt;
mod events;
mod latency;
mod measure;
mod mongodb;
mod mysql;
mod network;
mod opensearch;
mod postgres;
mod python;
mod race;
mod report;
mod run;
mod served;
mod server;
mod shapes;
mod verify;
mod webhook;

use std::fs::File;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum, value_parser};

use crate::cases::{Case, Contender};
use crate::choice::Choice;
use crate::race::{Entrant, race};
use crate::run::Bench;
use crate::server::Server;

/// The folder, beside the data, for all that is not kept between runs.
const SCRATCH: &str = "scratch";

/// Runs chferry beside its peers, in turns, on one embedded ClickHouse, and prints a Markdown table.
#[derive(Parser)]
struct Arguments {
    /// The cases to run [default: all but `large`]
    cases: Vec<Choice>,
    /// Rows of about 650 bytes each
    #[arg(long, default_value_t = 1_600_000, value_parser = value_parser!(u64).range(10..=1_000_000_000))]
    rows: u64,
    /// How often each contender runs
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// Only write the cases' files, and print their paths
    #[arg(long)]
    data_only: bool,
    /// After each sync, time `chferry verify`, and have it repair three rows. For cases that load a whole source
    #[arg(long)]
    verify: bool,
    /// Leave chferry out
    #[arg(long, conflicts_with = "chferry")]
    peers_only: bool,
    /// Measure this binary [default: build target/release/chferry]
    #[arg(long, value_name = "PATH")]
    chferry: Option<PathBuf>,
    /// Where the data is kept [default: target/bench]
    #[arg(long, value_name = "PATH")]
    dir: Option<PathBuf>,
}

fn main() -> Result<()> {
    chferry_embedded::run_child_if_asked();
    let mut arguments = Arguments::parse();
    if arguments.cases.is_empty() {
        arguments.cases =
            Choice::value_variants().iter().copied().filter(|&case| case != Choice::File(Case::Large)).collect();
    }
    let target = env::current_exe()?.ancestors().nth(2).context("run this with cargo")?.to_owned();
    let root = path::absolute(arguments.dir.clone().unwrap_or_else(|| target.join("bench")))?;
    let chferry = match &arguments.chferry {
        Some(path) => Some(path::absolute(path)?),
        None if arguments.data_only || arguments.peers_only => None,
        None => Some(build_chferry(&target)?),
    };
    let _alone = claim(&root)?;
    let engine_dir = tempfile::tempdir_in(root.join(SCRATCH))?;
    let bench = Bench { server: Server::start(engine_dir.path())?, root, chferry, verifies: arguments.verify };
    if arguments.data_only { write_data(&bench, &arguments) } else { compare(&bench, &arguments) }
}

/// Waits for any other benchmark, which would spoil the figures, and clears what an interrupted one left.
fn claim(root: &Path) -> Result<File> {
    fs_err::create_dir_all(root)?;
    let lock = fs_err::File::create(root.join("lock"))?.into_file();
    if lock.try_lock().is_err() {
        eprintln!("waiting for another benchmark to end");
        lock.lock()?;
    }
    let _ = fs_err::remove_dir_all(root.join(SCRATCH));
    fs_err::create_dir_all(root.join(SCRATCH))?;
    Ok(lock)
}

fn build_chferry(target: &Path) -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(["build", "--release", "--bin", "chferry", "--target-dir"]).arg(target);
    let status =
        cargo.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).status().context("cannot run cargo")?;
    ensure!(status.success(), "cannot build chferry; name a binary with --chferry, or pass --peers-only");
    Ok(target.join("release/chferry"))
}

fn write_data(bench: &Bench, arguments: &Arguments) -> Result<()> {
    let mut written = Vec::new();
    for case in &arguments.cases {
        let Choice::File(case) = case else { continue };
        let (subject, peer) = case.contenders(arguments.rows);
        for input in [Some(subject), peer].into_iter().flatten().map(|contender| contender.input) {
            if !written.contains(&input) {
                println!("{}", input.prepare(&bench.root, &bench.server)?.display());
                written.push(input);
            }
        }
    }
    Ok(())
}

/// A case that fails does not cost the results of the others.
fn compare(bench: &Bench, arguments: &Arguments) -> Result<()> {
    let (mut rows, mut failed) = (Vec::new(), Vec::new());
    for &case in &arguments.cases {
        match run_case(bench, case, arguments) {
            Ok(case_rows) => rows.extend(case_rows),
            Err(error) => {
                eprintln!("{} failed: {error:#}", case.name());
                failed.push(case.name());
            }
        }
    }
    let (rows, sentences): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row.starts_with('|'));
    println!("{}\n{}\n", report::HEADER, rows.join("\n"));
    sentences.iter().for_each(|sentence| println!("{sentence}\n"));
    let (version, cores) = (bench.server.query("SELECT version()")?, thread::available_parallelism()?);
    println!("ClickHouse {version} and the tool share {cores} cores. Rounds: {}.", arguments.rounds);
    println!("Times are medians; memory is the highest seen. A connector's CPU counts as the tool's.");
    ensure!(failed.is_empty(), "these cases failed: {}", failed.join(", "));
    Ok(())
}

fn run_case(bench: &Bench, choice: Choice, arguments: &Arguments) -> Result<Vec<String>> {
    let (name, rows, rounds) = (choice.name(), arguments.rows, arguments.rounds);
    match choice {
        Choice::File(case) => {
            let (subject, peer) = case.contenders(rows);
            let subject = Some(subject).filter(|subject| !(arguments.peers_only && subject.is_chferry()));
            let peer = peer.filter(|peer| !(arguments.peers_only && peer.is_chferry()));
            let entrant = |contender: Contender| {
                Entrant::new(contender.name(), contender.input.rows, move || bench.run(&contender))
            };
            race(&name, rounds, subject.map(entrant), Vec::from_iter(peer.map(entrant)))
        }
        Choice::Network(case) => case.run(&name, bench, rows, rounds),
        Choice::Postgres(case) => case.run(&name, bench, rows, rounds),
        Choice::MySql(case) => case.run(&name, bench, rows, rounds),
        Choice::MongoDb(case) => case.run(&name, bench, rows, rounds),
        Choice::Dashboard(case) => case.run(bench, rows, rounds),
        Choice::OpenSearch(case) => case.run(&name, bench, rows, rounds),
        Choice::Webhook(case) => case.run(&name, bench, rows),
    }
}
