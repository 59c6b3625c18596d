//! The destination, and requests to it that outlast passing trouble.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use chferry_clickhouse::sql::{list, literal, name};
use chferry_clickhouse::{Address, Client, ServerError, TableDefinition, TableInfo, TableName, Verdict, Wait, code};
use chferry_core::{Context, Error, Explain, Report, Result, Stop};

#[derive(Clone)]
pub struct Destination {
    pub address: Address,
    /// What users call it. It must stay the same from run to run, since it also names the outbox.
    pub label: String,
    pub data_dir: PathBuf,
    /// Called when no answer comes, to start an embedded engine again.
    pub revive: Option<Arc<dyn Fn() + Send + Sync>>,
}

pub(crate) struct Server {
    pub client: Client,
    pub context: Context,
    revive: Option<Arc<dyn Fn() + Send + Sync>>,
    /// A sync that follows waits for as long as it takes.
    follows: bool,
    /// Once requested, nothing is retried.
    pub abandon: Stop,
    /// Blocks below this size may go through the server's queue.
    pub queues_below: u64,
    query_prefix: OnceLock<String>,
    queries: AtomicU64,
}

/// Why one attempt failed: the server's errors may be retried, ours never are.
pub(crate) enum Failure {
    Server(ServerError),
    Final(Error),
}

impl Server {
    pub fn connect(destination: &Destination, context: &Context, follows: bool) -> Result<Self> {
        // An idle cloud service lets connections time out while it wakes. Any other failure is told at once.
        let started = Instant::now();
        let client = loop {
            match Client::connect(&destination.address) {
                Err(ServerError::Network(cause)) if started.elapsed() < first_contact_patience(&cause) => {
                    destination.revive.iter().for_each(|revive| revive());
                    if context.stop.wait(Duration::from_millis(100)) {
                        return Err(Error::interrupted());
                    }
                }
                result => break result.explain(|| format!("cannot use {}", destination.label))?,
            }
        };
        if !client.is_at_least(23, 8) {
            return Err(Error::new(format!("{} runs ClickHouse {}", destination.label, client.version()))
                .with_hint("chferry needs ClickHouse 23.8 or later"));
        }
        Ok(Self {
            client,
            context: context.clone(),
            revive: destination.revive.clone(),
            follows,
            abandon: Stop::default(),
            queues_below: 0,
            query_prefix: OnceLock::new(),
            queries: AtomicU64::new(0),
        })
    }

    /// Before 26.2 the queue does not deduplicate by default, or under materialized views, so it is not used.
    pub fn queueing_below(mut self, size: Option<u64>) -> Self {
        if self.client.is_at_least(26, 2) {
            self.queues_below = size.unwrap_or(0);
        } else if size.is_some() {
            self.context.report(Report::Warning("--async-below needs ClickHouse 26.2 or later, so it is not used"));
        }
        self
    }

    /// From now on every query's id starts with `prefix`, so that a later writer can kill what is left of us.
    pub fn name_queries(&self, prefix: String) {
        self.query_prefix.get_or_init(|| prefix);
    }

    pub fn query_id(&self) -> String {
        let number = self.queries.fetch_add(1, Ordering::Relaxed);
        self.query_prefix.get().map_or_else(String::new, |prefix| format!("{prefix}q{number}"))
    }

    /// Repeats `attempt` for as long as the error policy and our patience allow.
    pub fn persist<T>(&self, mut attempt: impl FnMut() -> Result<T, Failure>) -> Result<T> {
        let mut failing_since = None;
        let mut pause = Duration::from_millis(20);
        let mut told = false;
        loop {
            let error = match attempt() {
                Ok(value) => {
                    if told {
                        self.context.report(Report::Activity(""));
                    }
                    return Ok(value);
                }
                Err(Failure::Final(error)) => return Err(error),
                Err(Failure::Server(error)) => error,
            };
            let failing_for = failing_since.get_or_insert_with(Instant::now).elapsed();
            if failing_for >= self.patience(&error) {
                return Err(error.into());
            }
            if !told && failing_for >= Duration::from_secs(1) {
                told = true;
                self.context.report(Report::Warning(&format!("{error}; trying again")));
                self.context.report(Report::Activity("waiting for ClickHouse"));
            }
            if let (ServerError::Network(_), Some(revive)) = (&error, &self.revive) {
                revive();
            }
            if self.abandon.wait(pause.mul_f64(0.5 + fastrand::f64())) {
                return Err(error.into());
            }
            pause = (pause * 2).min(Duration::from_secs(2));
        }
    }

    fn patience(&self, error: &ServerError) -> Duration {
        match error.verdict() {
            Verdict::Stop => Duration::ZERO,
            Verdict::Retry if self.context.stop.is_requested() => Duration::from_secs(3),
            // At the start, a missing right is a mistake to be told at once; later it may be someone's brief slip.
            Verdict::WaitForPerson if !self.follows || self.context.stop.is_requested() || self.is_starting() => {
                Duration::ZERO
            }
            _ if self.follows => Duration::MAX,
            _ if error.code() == Some(code::TOO_MANY_PARTS) => Duration::from_secs(600),
            _ => Duration::from_secs(60),
        }
    }

    fn is_starting(&self) -> bool {
        self.queries.load(Ordering::Relaxed) < 100
    }

    pub fn select<T: DeserializeOwned>(&self, sql: &str) -> Result<Vec<T>> {
        self.persist(|| Ok(self.client.select(sql, &self.query_id())?))
    }

    /// The one value of a query whose only column is named `value`.
    pub fn select_value<T: DeserializeOwned + Default>(&self, sql: &str) -> Result<T> {
        #[derive(serde::Deserialize)]
        struct Row<T> {
            value: T,
        }
        Ok(self.select::<Row<T>>(sql)?.pop().map(|row| row.value).unwrap_or_default())
    }

    /// Runs a statement that does no harm twice. A retry keeps the id, so it is refused while the first still runs.
    pub fn execute(&self, sql: &str, wait: Wait) -> Result<()> {
        self.context.report(Report::Detail(sql));
        let id = self.query_id();
        self.persist(|| Ok(self.client.execute(sql, &id, wait)?))
    }

    /// Creates the database only if it is missing: a user may have rights on it but not the right to create it.
    pub fn create(&self, table: &TableName, definition: &TableDefinition) -> Result<()> {
        let sql = definition.create_sql(table);
        self.context.report(Report::Detail(&sql));
        self.persist(|| {
            let mut created = self.client.execute(&sql, &self.query_id(), Wait::Briefly);
            if created.as_ref().is_err_and(|error| error.code() == Some(code::UNKNOWN_DATABASE)) {
                self.execute(&format!("CREATE DATABASE IF NOT EXISTS {}", name(&table.database)), Wait::Briefly)?;
                created = self.client.execute(&sql, &self.query_id(), Wait::Briefly);
            }
            match created {
                Err(error) if error.is_bad_statement() => Err(Error::usage(error.to_string())
                    .with_hint("check --order-by, --partition-by, --ttl and --type; --dry-run prints the statement")
                    .into()),
                created => Ok(created?),
            }
        })
    }

    pub fn drop_table(&self, table: &TableName) -> Result<()> {
        self.execute(&format!("DROP TABLE IF EXISTS {}", table.sql()), Wait::AsLongAsItTakes)
    }

    /// `from` must be a name that is never used again, which makes a repeat harmless.
    pub fn rename(&self, from: &TableName, to: &TableName) -> Result<()> {
        self.execute(&format!("RENAME TABLE IF EXISTS {} TO {}", from.sql(), to.sql()), Wait::Briefly)
    }

    /// Gives the number of rows that it removed.
    pub fn delete_where(&self, table: &TableName, condition: &str) -> Result<u64> {
        let rows = self.select_value(&format!("SELECT count() AS value FROM {} WHERE {condition}", table.sql()))?;
        if rows > 0 {
            self.execute(&format!("ALTER TABLE {} DELETE WHERE {condition}", table.sql()), Wait::AsLongAsItTakes)?;
        }
        Ok(rows)
    }

    /// Returns when no query whose id meets `condition` runs any more.
    pub fn kill_queries(&self, condition: &str) -> Result<()> {
        self.execute(&format!("KILL QUERY WHERE {condition} SYNC"), Wait::Briefly)
    }

    pub fn table(&self, table: &TableName) -> Result<Option<TableInfo>> {
        Ok(self.tables(std::slice::from_ref(table))?.pop())
    }

    /// Those of `tables` that exist.
    pub fn tables(&self, tables: &[TableName]) -> Result<Vec<TableInfo>> {
        let mut sorted: Vec<_> = tables.iter().collect();
        sorted.sort();
        let mut found = Vec::new();
        // In lots, since a statement's length is limited.
        for lot in sorted.chunk_by(|a, b| a.database == b.database).flat_map(|database| database.chunks(500)) {
            let names = list(lot.iter().map(|table| literal(&table.name)));
            found.extend(self.select(&TableInfo::query(&format!(
                "database = {} AND name IN ({names})",
                literal(&lot[0].database)
            )))?);
        }
        Ok(found)
    }
}

fn first_contact_patience(cause: &str) -> Duration {
    Duration::from_secs(if cause.contains("timeout") { 120 } else { 1 })
}

impl From<ServerError> for Failure {
    fn from(error: ServerError) -> Self {
        Self::Server(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}
