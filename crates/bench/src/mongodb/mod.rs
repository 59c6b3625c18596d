//! MongoDB as the source, beside dlt and ClickHouse's own table function.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use chferry_services::MongoDb;
use chferry_services::mongodb::bson::{Bson, DateTime, Document, doc};
use chferry_services::mongodb::sync::Collection;
use clap::ValueEnum;
use serde_json::Value;

use crate::data::{Format, Input};
use crate::measure::cpu_of_process;
use crate::race::{Entrant, race};
use crate::run::{Bench, Sample};
use crate::server::TABLE;
use crate::{SCRATCH, dlt, latency, python};

const SETTINGS: &str = "--replSet=set --oplogSize=1000 --wiredTigerCacheSizeGB=2";
const PYMONGO_VERSION: &str = "4";
/// What ClickHouse is told of the documents: the columns that chferry finds by itself.
const STRUCTURE: &str = "_id String, id Int64, event_id String, user_id Nullable(Int64), session_id String, \
    occurred_at DateTime64(3), received_at DateTime64(3), event_type String, url String, referrer Nullable(String), \
    user_agent String, message String, duration_ms Int64, amount Nullable(Float64), is_mobile Bool, properties String, \
    tags Array(String)";
/// dlt reads this share of the documents.
const DLT_SHARE: u64 = 16;

/// The sizes are those of the default `--rows`, and scale with it.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Case {
    /// MongoDB: a snapshot of 800,000 events, beside ClickHouse's mongodb(), dlt, and raw batches that are discarded
    #[value(name = "mongodb-snapshot")]
    Snapshot,
    /// 1,000 inserts at 20 a second: the time until each is visible, and the count of parts
    #[value(name = "mongodb-latency")]
    Latency,
}

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Chferry,
    Function,
    Dlt,
    Floor,
}

struct Rig<'a> {
    bench: &'a Bench,
    mongodb: MongoDb,
}

impl Case {
    /// Gives rows of the table, or a sentence.
    pub fn run(self, name: &str, bench: &Bench, rows: u64, rounds: u32) -> Result<Vec<String>> {
        let rig = &Rig { bench, mongodb: MongoDb::start(SETTINGS)? };
        if self == Self::Latency {
            return rig.latency(name, rows.div_ceil(1600));
        }
        eprintln!("{name}: filling MongoDB");
        rig.fill(rows / 2)?;
        let entrant = |name, tool, rows| Entrant::new(name, rows, move || rig.run(tool, rows));
        let mut dlt = entrant("dlt", Tool::Dlt, (rows / 2).div_ceil(DLT_SHARE));
        dlt.runs_once = true;
        let peers = vec![
            entrant("mongodb()", Tool::Function, rows / 2),
            dlt,
            entrant("find, discarded", Tool::Floor, rows / 2),
        ];
        race(name, rounds, bench.chferry.is_some().then(|| entrant("chferry", Tool::Chferry, rows / 2)), peers)
    }
}

impl Rig<'_> {
    fn events(&self) -> Collection<Document> {
        self.mongodb.client.database("shop").collection("events")
    }

    fn fill(&self, rows: u64) -> Result<()> {
        let file = Input { format: Format::JsonLines, rows }.prepare(&self.bench.root, &self.bench.server)?;
        let mut lines = BufReader::new(fs_err::File::open(file)?).lines().peekable();
        while lines.peek().is_some() {
            let page = lines.by_ref().take(10_000).map(|line| Ok(document(serde_json::from_str(&line?)?)));
            self.events().insert_many(page.collect::<Result<Vec<_>>>()?).run()?;
        }
        // Nobody is to share the cores with a checkpoint.
        self.mongodb.client.database("admin").run_command(doc! {"fsync": 1}).run()?;
        Ok(())
    }

    fn run(&self, tool: Tool, rows: u64) -> Result<Sample> {
        let (bench, scratch, url) =
            (self.bench, tempfile::tempdir_in(self.bench.root.join(SCRATCH))?, self.mongodb.url("shop"));
        bench.server.reset()?;
        let mut command = match tool {
            Tool::Chferry => self.sync_command(scratch.path())?,
            Tool::Function => bench.server.query_command(&format!(
                "CREATE TABLE {TABLE} ENGINE = MergeTree ORDER BY _id AS SELECT * FROM mongodb('{url}', 'events', '{STRUCTURE}')"
            )),
            Tool::Dlt | Tool::Floor => {
                let (script, pymongo) = (include_str!("peers.py"), format!("pymongo=={PYMONGO_VERSION}.*"));
                let python = python::install_with(&bench.root, "dlt[clickhouse]", dlt::VERSION, &pymongo)?;
                let mut command = dlt::script(&python, &bench.server, script, scratch.path());
                command.args([if tool == Tool::Dlt { "dlt" } else { "drain" }, &url, &rows.to_string()]);
                command
            }
        };
        let pid = self.mongodb.process.pid()?;
        let sample = bench.measure(&mut command, Some(&|| cpu_of_process(pid)))?;
        let loaded = match tool {
            // It repeats a few documents, which is not held against it.
            Tool::Function => bench.server.query(&format!("SELECT uniqExact(_id) FROM {TABLE}"))?.parse()?,
            _ => bench.server.count_rows()?,
        };
        ensure!(tool == Tool::Floor || loaded == rows, "{loaded} documents of {rows} were loaded");
        Ok(sample)
    }

    fn sync_command(&self, data_dir: &Path) -> Result<Command> {
        let mut command = self.bench.chferry_sync(data_dir)?;
        command.arg(self.mongodb.url("shop"));
        Ok(command)
    }

    fn latency(&self, name: &str, commits: u64) -> Result<Vec<String>> {
        // An empty collection gets no table, so the first document is there from the start.
        self.events().insert_one(doc! {}).run()?;
        let insert = |index| {
            std::thread::sleep(Duration::from_secs(1) / latency::COMMITS_PER_SECOND as u32);
            let at = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs_f64();
            (index > 0).then(|| self.events().insert_one(doc! {}).run()).transpose()?;
            Ok(at)
        };
        let write = || (0..commits).map(insert).collect();
        latency::measure(name, self.bench, commits, |data_dir| self.sync_command(data_dir), write)
    }
}

/// Times become dates.
fn document(object: serde_json::Map<String, Value>) -> Document {
    let member = |(name, value): (String, Value)| {
        let date =
            value.as_str().filter(|_| name.ends_with("_at")).and_then(|text| DateTime::parse_rfc3339_str(text).ok());
        (name, date.map_or_else(|| bson(value), Bson::from))
    };
    object.into_iter().map(member).collect()
}

fn bson(value: Value) -> Bson {
    match value {
        Value::Null => Bson::Null,
        Value::Bool(flag) => flag.into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Bson::from),
        Value::String(text) => text.into(),
        Value::Array(items) => items.into_iter().map(bson).collect(),
        Value::Object(members) => document(members).into(),
    }
}
