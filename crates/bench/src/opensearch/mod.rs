//! OpenSearch as the source, beside the script that someone would write to copy an index.

mod indices;

use std::process::Command;

use anyhow::{Result, ensure};
use chferry_services::OpenSearch;
use clap::ValueEnum;

use crate::measure::{cpu_of_process, output_of};
use crate::race::{Entrant, race};
use crate::run::{Bench, Sample};
use crate::server::{BY_TIME, READ_SETTINGS, TABLE};
use crate::{SCRATCH, python};
use indices::Indices;

/// Of each tool, before any is timed: nobody is to pay for Java's compiler.
const WARM_UPS: usize = 3;

/// The sizes are those of the default `--rows`, and scale with it.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Case {
    /// OpenSearch: 500,000 events in two shards, beside a tuned script and that script with its pages discarded
    #[value(name = "os-two-shards")]
    TwoShards,
    /// The same in one shard
    #[value(name = "os-one-shard")]
    OneShard,
    /// The same for 300 indices of 200 events, into one table
    #[value(name = "os-indices")]
    ManyIndices,
    /// The same for 3,200 documents of 100 KB, in two shards
    #[value(name = "os-documents")]
    LargeDocuments,
}

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Chferry,
    Script,
    Floor,
}

struct Rig<'a> {
    bench: &'a Bench,
    source: OpenSearch,
    indices: Indices,
}

impl Case {
    pub fn run(self, name: &str, bench: &Bench, rows: u64, rounds: u32) -> Result<Vec<String>> {
        let two_shards = Indices { count: 1, shards: 2, documents: rows * 5 / 16, message_bytes: 0 };
        let indices = match self {
            Self::TwoShards => two_shards,
            Self::OneShard => Indices { shards: 1, ..two_shards },
            Self::ManyIndices => Indices {
                count: (rows * 3).div_ceil(16_000),
                shards: 1,
                documents: (rows * 3).div_ceil(80),
                ..two_shards
            },
            Self::LargeDocuments => Indices { documents: rows.div_ceil(500), message_bytes: 100_000, ..two_shards },
        };
        eprintln!("{name}: filling OpenSearch");
        let rig = &Rig { bench, source: OpenSearch::start(&["-Xms2g", "-Xmx2g", "-XX:+UseG1GC"])?, indices };
        indices.fill(&rig.source)?;
        for _ in 0..WARM_UPS {
            output_of(&mut rig.script(Tool::Floor)?)?;
            bench.chferry.iter().try_for_each(|_| rig.run(Tool::Chferry).map(drop))?;
        }
        let entrant = |name: &str, tool| Entrant::new(name, indices.documents, move || rig.run(tool));
        let peers = vec![entrant("tuned script", Tool::Script), entrant("its scrolls, discarded", Tool::Floor)];
        race(name, rounds, bench.chferry.is_some().then(|| entrant("chferry", Tool::Chferry)), peers)
    }
}

impl Rig<'_> {
    fn run(&self, tool: Tool) -> Result<Sample> {
        let (bench, scratch) = (self.bench, tempfile::tempdir_in(self.bench.root.join(SCRATCH))?);
        bench.server.reset()?;
        let mut command = if tool == Tool::Chferry {
            let mut sync = bench.chferry_sync(scratch.path())?;
            sync.arg(format!("opensearch+http://127.0.0.1:{}", self.source.port)).args(["--into", TABLE]);
            sync
        } else {
            bench.server.create_table(BY_TIME)?;
            self.script(tool)?
        };
        let sample = bench.measure(&mut command, Some(&|| cpu_of_process(self.source.process.pid()?)))?;
        let (loaded, expected) = (bench.server.count_rows()?, self.indices.documents);
        ensure!(tool == Tool::Floor || loaded == expected, "{loaded} rows of {expected} were loaded");
        Ok(sample)
    }

    fn script(&self, tool: Tool) -> Result<Command> {
        let page = if self.indices.message_bytes > 0 { 100 } else { 10_000 };
        let mut command = Command::new(python::install(&self.bench.root, "orjson", "3")?);
        command.args(["-c", include_str!("scroll.py")]);
        command.args([self.source.port.into(), self.indices.shards, page].map(|number: u64| number.to_string()));
        command.args(self.indices.names());
        if tool == Tool::Script {
            let engine = &self.bench.server.engine;
            let login = format!("user={}&password={}", engine.user(), engine.password());
            let insert = format!("/?query=INSERT+INTO+{TABLE}+FORMAT+JSONEachRow&{READ_SETTINGS}&{login}");
            command.env("CLICKHOUSE_PORT", engine.http_port().to_string()).env("CLICKHOUSE_INSERT", insert);
        }
        Ok(command)
    }
}
