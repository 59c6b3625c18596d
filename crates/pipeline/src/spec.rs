//! What a user asks of a sync. Each field is defined here once, with its flag and its help.

use std::fmt;
use std::num::{NonZeroU64, NonZeroUsize};
use std::time::Duration;

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

use chferry_core::Objects;

use crate::Layout;

const MODE: &str = "What to sync";
const SHAPE: &str = "Shape of the tables (each takes a STREAM: prefix)";
const PERMIT: &str = "Permissions";
const PACE: &str = "Pace";

#[derive(Args, Clone, Debug, Default)]
pub struct SyncSpec {
    #[command(flatten)]
    pub id: SyncId,
    #[command(flatten)]
    pub choices: Choices,

    /// Keep going after catching up
    #[arg(long, help_heading = MODE)]
    pub follow: bool,
    /// Read everything although a position is saved, and remove nothing
    #[arg(long, help_heading = MODE)]
    pub full: bool,
    /// Rebuild tables from the source: all, or those of the streams that match
    #[arg(long, value_name = "PATTERN", num_args = 0..=1, require_equals = true, default_missing_value = "*", help_heading = MODE)]
    pub resync: Vec<String>,
    /// Remove the rows of streams that the source no longer has
    #[arg(long, help_heading = MODE)]
    pub prune: bool,

    /// Permit replacing a table that this sync did not build, changing its mode or key, or resyncing an append table
    #[arg(long, help_heading = PERMIT)]
    pub replace: bool,
    /// Permit replacing a filled table with an empty one
    #[arg(long, help_heading = PERMIT)]
    pub allow_empty: bool,
    /// Permit replacing a table although materialized views on it will not see the new rows
    #[arg(long, help_heading = PERMIT)]
    pub ignore_views: bool,

    /// Read with at most this many threads [default: the number of cores]
    #[arg(long, value_name = "N", help_heading = PACE)]
    pub parallel: Option<NonZeroUsize>,
    /// Take at most this many rows a second
    #[arg(long, value_name = "ROWS", help_heading = PACE)]
    pub rate: Option<NonZeroU64>,
    /// The process's memory budget [default: 512MB]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory, help_heading = PACE)]
    pub memory: Option<usize>,
    /// The longest that a change waits before it is sent [default: 800ms]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, help_heading = PACE)]
    pub flush_every: Option<Duration>,
    /// Let ClickHouse join blocks below this size with other writers' (26.2 or later, unpartitioned tables)
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes, help_heading = PACE)]
    pub async_below: Option<u64>,

    /// The caller keeps the options itself, so one that is left out has been withdrawn, and is not remembered.
    #[arg(skip)]
    pub is_whole: bool,

    /// For the Airbyte destination: one for each stream.
    #[arg(skip)]
    pub orders: Vec<Order>,
}

/// What a platform that keeps the positions itself asks for one stream.
#[derive(Clone, Debug, Serialize)]
pub struct Order {
    /// The stream's label.
    pub stream: String,
    pub mode: Mode,
    /// Once the stream is complete, the rows of other generations go.
    pub replaces: bool,
    pub generation: u64,
    /// Another job can go on with this generation's build.
    #[serde(skip)]
    pub job: u64,
    /// A new table gets a replicated engine.
    pub wants_replicas: bool,
}

/// With the source's address, what tells one sync from another.
#[derive(Args, Clone, Debug, Default)]
pub struct SyncId {
    /// Where tables land; {namespace} stands for the stream's own [default: the URL's database]
    #[arg(long, value_name = "DB[.TABLE]")]
    pub into: Option<String>,
    /// The sync's name [default: from the source's address and --into]
    #[arg(long)]
    pub name: Option<String>,
}

/// The options that a known sync remembers, and uses when they are left out.
#[derive(Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    /// How rows land [default: overwrite; dedup for what follows or has a cursor; append for that without a key]
    #[arg(long, help_heading = MODE)]
    pub mode: Option<Mode>,
    /// Sync only the streams that match; repeatable, with *
    #[arg(long = "stream", value_name = "PATTERN", help_heading = MODE)]
    pub streams: Vec<String>,
    /// Leave out the streams that match; repeatable, with *
    #[arg(long = "skip-stream", value_name = "PATTERN", help_heading = MODE)]
    pub skip_streams: Vec<String>,

    /// Whose names, types and system columns the tables get [default: plain]
    #[arg(long, help_heading = MODE)]
    pub layout: Option<Layout>,
    /// What becomes of objects: JSON text, ClickHouse's JSON type, or a column per member [default: string]
    #[arg(long, value_name = "string|json|flatten", value_parser = parse_objects, help_heading = MODE)]
    pub objects: Option<Objects>,

    /// The columns that identify a row, where the source does not say
    #[arg(long, value_name = "A,B", help_heading = SHAPE)]
    pub key: Vec<String>,
    /// The column that orders a key's versions, where the source does not say
    #[arg(long, value_name = "COL", help_heading = SHAPE)]
    pub cursor: Vec<String>,
    /// The sort key [default: the key, else a timestamp]
    #[arg(long, value_name = "EXPR,...", help_heading = SHAPE)]
    pub order_by: Vec<String>,
    /// The partition key [default: none]
    #[arg(long, value_name = "EXPR", help_heading = SHAPE)]
    pub partition_by: Vec<String>,
    /// When rows expire, such as 'at + INTERVAL 30 DAY'
    #[arg(long, value_name = "EXPR", help_heading = SHAPE)]
    pub ttl: Vec<String>,
    /// Give a column this ClickHouse type; repeatable
    #[arg(long = "type", value_name = "COL=TYPE", help_heading = SHAPE)]
    pub types: Vec<String>,
    /// Keep a column out of ClickHouse altogether; repeatable
    #[arg(long, value_name = "COL", help_heading = SHAPE)]
    pub exclude: Vec<String>,

    /// Spread the tables over the shards of this cluster, as system.clusters names it
    #[arg(long, value_name = "NAME", help_heading = MODE)]
    pub cluster: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Replace the table, all at once
    Overwrite,
    /// Add what is new
    Append,
    /// Keep each key's latest version; read it from TABLE__current
    Dedup,
    /// Keep a row for every change; read the latest from TABLE__current
    History,
}

impl Mode {
    /// Whether its tables need a key, and have `__version` and a view of current rows.
    pub(crate) fn has_versions(self) -> bool {
        matches!(self, Self::Dedup | Self::History)
    }
}

impl SyncSpec {
    pub(crate) fn memory_budget(&self) -> usize {
        self.memory.unwrap_or(512 << 20)
    }

    /// Half of the longest wait is the source's, and half is ours.
    pub(crate) fn half_flush(&self) -> Duration {
        self.flush_every.unwrap_or(Duration::from_millis(800)) / 2
    }
}

impl Choices {
    /// Fills in what was left out.
    pub(crate) fn or(&self, remembered: &Self) -> Self {
        let pick =
            |list: fn(&Self) -> &Vec<String>| list(if list(self).is_empty() { remembered } else { self }).clone();
        Self {
            mode: self.mode.or(remembered.mode),
            layout: self.layout.or(remembered.layout),
            objects: self.objects.or(remembered.objects),
            cluster: self.cluster.clone().or_else(|| remembered.cluster.clone()),
            streams: pick(|choices| &choices.streams),
            skip_streams: pick(|choices| &choices.skip_streams),
            key: pick(|choices| &choices.key),
            cursor: pick(|choices| &choices.cursor),
            order_by: pick(|choices| &choices.order_by),
            partition_by: pick(|choices| &choices.partition_by),
            ttl: pick(|choices| &choices.ttl),
            types: pick(|choices| &choices.types),
            exclude: pick(|choices| &choices.exclude),
        }
    }

    /// Excluding one more column must not let in those before. Gives the ones that this call did not repeat.
    pub(crate) fn keep_exclusions<'a>(&mut self, remembered: &'a Self) -> Vec<&'a str> {
        let kept = Vec::from_iter(remembered.exclude.iter().filter(|option| !self.exclude.contains(option)));
        let is_repeated = |column: &str| self.exclude.iter().flat_map(|given| given.split(',')).any(|it| it == column);
        let unrepeated = kept.iter().flat_map(|option| option.split(',')).filter(|it| !is_repeated(it)).collect();
        self.exclude.extend(kept.into_iter().cloned());
        unrepeated
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no mode is hidden").get_name())
    }
}

fn parse_objects(text: &str) -> Result<Objects, &'static str> {
    serde_json::from_value(text.into()).map_err(|_| "write string, json or flatten")
}

fn parse_bytes(text: &str) -> Result<u64, &'static str> {
    parse_size::Config::new().with_binary().parse_size(text).map_err(|_| "write a size such as 512MB or 2GB")
}

pub fn parse_memory(text: &str) -> Result<usize, String> {
    let bytes = parse_bytes(text)?;
    usize::try_from(bytes).ok().filter(|bytes| *bytes >= 16 << 20).ok_or_else(|| "the least budget is 16MB".into())
}
