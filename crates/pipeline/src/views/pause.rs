//! Quiet moments: when no INSERT into a view's source is under way, every row is on one side or the other.

use std::time::{Duration, Instant};

use chferry_clickhouse::sql::{list, literal};
use chferry_clickhouse::{HOLD_PREFIX, TableName, Wait};
use chferry_core::{Error, Result};

use super::query::FILL_PREFIX;
use super::{Marked, View, upstream, uuid_of};
use crate::server::Server;
use crate::table::naming;

/// The tables from which rows can reach some views.
pub(super) struct Inflow<'a> {
    server: &'a Server,
    sources: Vec<TableName>,
    /// The sources, and what feeds them in turn.
    tables: Vec<TableName>,
    /// Those that no view of ours feeds. A refusal further down would leave a block half delivered.
    entrances: Vec<TableName>,
    constraint: String,
}

impl<'a> Inflow<'a> {
    /// `views` have one target.
    pub fn of(server: &'a Server, views: &[&View]) -> Result<Self> {
        let (all, sources) = (Marked::all(server)?, Vec::from_iter(views.iter().map(|view| view.source().clone())));
        let tables = upstream(&all, sources.clone());
        let mut entrances = server.tables(&tables)?;
        entrances.retain(|table| table.definition.is_merge_tree());
        entrances.retain(|table| all.iter().all(|marked| marked.view.target != table.name));
        let entrances = entrances.into_iter().map(|table| table.name).collect();
        let constraint = format!("{HOLD_PREFIX}{}", naming::short_hash(&views[0].target.sql()));
        Ok(Self { server, sources, tables, entrances, constraint })
    }

    /// Has new INSERTs refused, in a way that our writers wait out. If we die, that ends by itself after `longest`.
    pub fn hold(&self, longest: Duration) -> Result<()> {
        self.release()?;
        let now: u64 = self.server.select_value("SELECT toUnixTimestamp(now()) AS value")?;
        let check = format!("toUnixTimestamp(now()) > {}", now + longest.as_secs());
        self.constrain(&check)
    }

    /// Has new INSERTs sleep, before they write, until `length` from now.
    pub fn delay(&self, length: Duration) -> Result<()> {
        self.release()?;
        let now: u64 = self.server.select_value("SELECT toUInt64(toUnixTimestamp64Milli(now64())) AS value")?;
        let length = length.as_millis() as u64;
        // One sleep lasts 3 s at most, and equal ones would be made once.
        let sleep = |step: u64| {
            let (longest, end) = (3000 - step, now + length - step * 3000);
            format!("sleep(least({longest}, greatest(0, {end} - toUnixTimestamp64Milli(now64()))) / 1000)")
        };
        let sleeps = Vec::from_iter((0..length.div_ceil(3000)).map(sleep)).join(" + ");
        // `now64` is when the INSERT began, so without this a long one would sleep before each of its blocks.
        let is_over = format!("toUnixTimestamp(nowInBlock()) > {}", (now + length) / 1000);
        self.constrain(&format!("if({is_over}, 1, {sleeps} = 0)"))
    }

    fn constrain(&self, check: &str) -> Result<()> {
        self.alter(&format!("ADD CONSTRAINT IF NOT EXISTS {} CHECK {check}", self.constraint))
    }

    pub fn release(&self) -> Result<()> {
        let is_held = |extra: &String| extra.contains(&self.constraint);
        let tables = self.server.tables(&self.entrances)?;
        match tables.iter().any(|table| table.definition.extras.iter().any(is_held)) {
            true => self.alter(&format!("DROP CONSTRAINT IF EXISTS {}", self.constraint)),
            false => Ok(()),
        }
    }

    fn alter(&self, action: &str) -> Result<()> {
        let alter =
            |table: &TableName| self.server.execute(&format!("ALTER TABLE {} {action}", table.sql()), Wait::Briefly);
        self.entrances.iter().try_for_each(alter)
    }

    /// Waits for the INSERTs that run now, which know nothing of a hold or a view that came after them. False if
    /// they take over `longest`.
    pub fn wait_for_inserts(&self, longest: Duration) -> Result<bool> {
        wait_for_queries(self.server, &self.inserts(), longest)
    }

    /// As [`Self::wait_for_inserts`], but only for those that have written rows.
    pub fn wait_for_writes(&self, longest: Duration) -> Result<bool> {
        let condition = format!("{} AND ProfileEvents['MergeTreeDataWriterRows'] > 0", self.inserts());
        wait_for_queries(self.server, &condition, longest)
    }

    fn inserts(&self) -> String {
        // A name that needs quotes has many spellings, so then every INSERT counts.
        let spelling =
            |table: &TableName| literal(if chferry_clickhouse::sql::is_word(&table.name) { &table.name } else { " " });
        let names = list(self.tables.iter().map(spelling));
        format!(
            "query_kind IN ('Insert', 'AsyncInsertFlush') AND NOT startsWith(query_id, '{FILL_PREFIX}') \
             AND arrayExists(name -> position(query, name) > 0, [{names}])"
        )
    }

    /// It changes whenever a source gains rows or is swapped, and not when parts merge.
    pub fn fingerprint(&self) -> Result<Vec<(String, u64)>> {
        let of_table = |table: &TableName| {
            let (database, name) = (literal(&table.database), literal(&table.name));
            let sql = format!(
                "SELECT toUInt64(sum(highest)) AS value FROM (SELECT max(max_block_number) + 1 AS highest FROM system.parts \
                 WHERE database = {database} AND table = {name} AND active GROUP BY partition_id)"
            );
            Ok((uuid_of(self.server, table)?, self.server.select_value(&sql)?))
        };
        self.sources.iter().map(of_table).collect()
    }
}

/// Waits for the queries that meet `condition` now. False if they take over `longest`.
pub(super) fn wait_for_queries(server: &Server, condition: &str, longest: Duration) -> Result<bool> {
    let (started, mut condition) = (Instant::now(), condition.to_owned());
    loop {
        let running: Vec<String> = server
            .select_value(&format!("SELECT groupArray(query_id) AS value FROM system.processes WHERE {condition}"))?;
        if running.is_empty() || started.elapsed() > longest {
            return Ok(running.is_empty());
        }
        if server.context.stop.wait((started.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_secs(1))) {
            return Err(Error::interrupted());
        }
        condition = format!("query_id IN ({})", list(running.iter().map(|id| literal(id))));
    }
}
