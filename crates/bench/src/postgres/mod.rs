//! Postgres as the source, beside apitap.

mod rig;
mod workloads;

use anyhow::Result;
use clap::ValueEnum;

use crate::race::{Entrant, race};
use crate::run::Bench;
use rig::{Rig, Tool};

/// Nobody is to pay for a cold cache.
const WARM_UP: &str =
    "CREATE EXTENSION pg_prewarm; SELECT sum(pg_prewarm(oid)) FROM pg_class WHERE relkind IN ('r', 't', 'i')";

/// The sizes are those of the default `--rows`, and scale with it.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Case {
    /// Postgres: a snapshot of the events, beside apitap and one binary COPY that is discarded
    #[value(name = "pg-snapshot")]
    Snapshot,
    /// The same for 6.4 million rows of three numbers
    #[value(name = "pg-narrow")]
    Narrow,
    /// The same for 200,000 rows of 151 columns
    #[value(name = "pg-wide")]
    Wide,
    /// The same for 50,000 rows of 10 KB of text
    #[value(name = "pg-text")]
    Text,
    /// The same for 200 tables of 1,000 rows
    #[value(name = "pg-tables")]
    Tables,
    /// Catching up on 400,000 inserts, updates and deletes, beside apitap
    #[value(name = "pg-changes")]
    Changes,
    /// 500 updates that leave a long value alone, beside one round of apitap
    #[value(name = "pg-toast")]
    Toast,
    /// 20,000 such updates
    #[value(name = "pg-toast-many")]
    ToastMany,
    /// One transaction of 5 million rows, for memory
    #[value(name = "pg-transaction")]
    Transaction,
    /// 1,000 commits at 20 a second: the time until each is visible, and the count of parts
    #[value(name = "pg-latency")]
    Latency,
}

impl Case {
    /// Gives rows of the table, or a sentence.
    pub fn run(self, name: &str, bench: &Bench, rows: u64, rounds: u32) -> Result<Vec<String>> {
        let rig = &Rig::start(bench)?;
        eprintln!("{name}: filling Postgres");
        let work = &match self {
            Self::Snapshot => workloads::events(rig, rows)?,
            Self::Narrow => workloads::narrow(rows * 4),
            Self::Wide => workloads::wide(rows / 8),
            Self::Text => workloads::text(rows.div_ceil(32)),
            Self::Tables => workloads::small_tables(rows.div_ceil(8000)),
            Self::Changes => workloads::mixed_changes(rig, rows / 4)?,
            Self::Toast => workloads::long_values(rows.div_ceil(80), rows.div_ceil(3200)),
            Self::ToastMany => workloads::long_values(rows.div_ceil(80), rows.div_ceil(80)),
            Self::Transaction => workloads::one_transaction(rows * 25 / 8),
            Self::Latency => return rig.latency(name, rows.div_ceil(1600)),
        };
        rig.sql(&format!("{}; VACUUM (FREEZE, ANALYZE); CHECKPOINT; {WARM_UP}", work.fill))?;
        let entrant = |tool: Tool| Entrant::new(tool.name(), work.rows, move || rig.run(tool, work));
        let mut peers = match self {
            Self::ToastMany | Self::Transaction => Vec::new(),
            Self::Changes | Self::Toast => vec![entrant(Tool::Apitap)],
            _ => vec![entrant(Tool::Apitap), entrant(Tool::Floor)],
        };
        peers.iter_mut().for_each(|peer| peer.runs_once = self == Self::Toast);
        race(name, rounds, bench.chferry.is_some().then(|| entrant(Tool::Chferry)), peers)
    }
}
