//! One request: the tables that it has been allowed to read, and what its statements cost.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use chferry_clickhouse::sql::{list, literal};
use chferry_clickhouse::{Answer, Row, TableName};
use serde::Serialize;
use utoipa::ToSchema;

use crate::catalog::{Catalog, Databases, Entry};
use crate::runner::{Runner, Statement};
use crate::table::tombstone_filter;
use crate::{Queries, Reach, Result};

pub struct Session<'a> {
    pub(crate) queries: &'a Queries,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) reach: Reach,
    /// The condition that a table's live rows meet, where FINAL alone would leave deleted ones.
    live_rows: BTreeMap<TableName, String>,
    started: Instant,
    stats: QueryStats,
}

/// What a query cost.
#[derive(Clone, Default, Serialize, ToSchema)]
pub struct QueryStats {
    /// Its `query_id` in ClickHouse
    id: String,
    /// Always `COMPLETED`: a query that fails gets a problem document
    status: &'static str,
    duration_in_milliseconds: u64,
    records_processed: u64,
    bytes_processed: u64,
    resulting_records: usize,
    resulting_bytes: usize,
}

impl<'a> Session<'a> {
    pub(crate) fn new(queries: &'a Queries, catalog: Arc<Catalog>, reach: Reach) -> Self {
        let stats = QueryStats { status: "COMPLETED", ..QueryStats::default() };
        Self { queries, catalog, reach, live_rows: BTreeMap::new(), started: Instant::now(), stats }
    }

    pub(crate) fn runner(&self) -> &'a Runner {
        &self.queries.runner
    }

    pub(crate) fn databases(&self) -> Result<Arc<Databases>> {
        self.catalog.databases(self.runner())
    }

    pub(crate) fn entry(&self, table: TableName) -> Result<Option<Arc<Entry>>> {
        Ok(self.catalog.tables(self.runner(), &[table])?.pop())
    }

    /// The table that holds the rows of `entry`, where this server has it.
    pub(crate) fn storage(&self, entry: &Arc<Entry>) -> Result<Arc<Entry>> {
        let target = entry.target().map(|target| self.entry(target)).transpose()?;
        Ok(target.flatten().unwrap_or_else(|| Arc::clone(entry)))
    }

    /// Makes the request's statements see no deleted row of the table.
    pub(crate) fn hide_tombstones(&mut self, entry: &Arc<Entry>) -> Result<()> {
        let filter = tombstone_filter(&*self.storage(entry)?);
        self.live_rows.extend(filter.map(|filter| (entry.name.clone(), filter)));
        Ok(())
    }

    pub(crate) fn rows(&mut self, sql: &str) -> Result<Vec<Row>> {
        Ok(self.run(Statement { sql, ..Statement::default() })?.rows)
    }

    pub(crate) fn run(&mut self, statement: Statement<'_>) -> Result<Answer> {
        let filters = self.live_rows.iter().map(|(table, filter)| {
            format!("{}: {}", literal(&format!("{}.{}", table.database, table.name)), literal(filter))
        });
        let filters = format!("{{{}}}", list(filters));
        let settings = (!self.live_rows.is_empty()).then_some(("additional_table_filters", filters.as_str()));
        let id = format!("chferry-query-{:016x}", fastrand::u64(..));
        let answer = self.runner().run(&Statement { settings: settings.as_slice(), id: &id, ..statement })?;
        self.stats.id = id;
        self.stats.records_processed += answer.scanned.rows;
        self.stats.bytes_processed += answer.scanned.bytes;
        (self.stats.resulting_records, self.stats.resulting_bytes) = (answer.rows.len(), answer.bytes);
        Ok(answer)
    }

    pub(crate) fn stats(&self) -> QueryStats {
        QueryStats { duration_in_milliseconds: self.started.elapsed().as_millis() as u64, ..self.stats.clone() }
    }
}
