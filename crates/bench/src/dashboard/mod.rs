//! How long people wait for `chferry serve`.

mod pages;
mod queries;

use std::time::Instant;

use anyhow::Result;
use clap::ValueEnum;

use crate::SCRATCH;
use crate::run::Bench;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Case {
    /// Each query route, beside the same SQL sent straight to ClickHouse
    Queries,
    /// The web page, with 500 syncs and 100,000 runs
    Pages,
}

impl Case {
    /// Gives sentences, and no rows of the table.
    pub fn run(self, bench: &Bench, rows: u64, rounds: u32) -> Result<Vec<String>> {
        if bench.chferry.is_none() {
            return Ok(Vec::new());
        }
        let data_dir = tempfile::tempdir_in(bench.root.join(SCRATCH))?;
        bench.server.reset()?;
        match self {
            Self::Queries => queries::run(bench, data_dir.path(), rows / 16, rounds),
            Self::Pages => pages::run(bench, data_dir.path(), rounds),
        }
    }
}

fn milliseconds<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let started = Instant::now();
    work().map(|_| started.elapsed().as_secs_f64() * 1000.0)
}
