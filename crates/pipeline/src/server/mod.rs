//! The destination, and requests to it that outlast passing trouble.

mod tables;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use chferry_clickhouse::{Address, Client, ServerError, Verdict, Wait, code};
use chferry_core::{Context, Error, Explain, Report, Result, Stop};

use crate::cluster::Cluster;

#[derive(Clone)]
pub struct Destination {
    pub address: Address,
    /// What users call it. It must stay the same from run to run, since it also names the outbox.
    pub label: String,
    pub data_dir: PathBuf,
    /// Called when no answer comes, to start an embedded engine again.
    pub revive: Option<Arc<dyn Fn() + Send + Sync>>,
}

/// Clones share their connections, and the count of their queries.
#[derive(Clone)]
pub(crate) struct Server {
    /// On a cluster, that of the first shard.
    pub client: Client,
    pub cluster: Option<Arc<Cluster>>,
    /// Follows a table's name in a statement that the server must pass on to all nodes; else empty.
    on_cluster: String,
    has_replicas: bool,
    pub context: Context,
    revive: Option<Arc<dyn Fn() + Send + Sync>>,
    /// A sync that follows waits for as long as it takes.
    follows: bool,
    /// Once requested, nothing is retried.
    pub abandon: Stop,
    /// Blocks below this size may go through the server's queue.
    pub queues_below: u64,
    query_prefix: Arc<OnceLock<String>>,
    queries: Arc<AtomicU64>,
    /// What the user must be told of views that may differ from their sources.
    pub attention: Arc<parking_lot::Mutex<Vec<String>>>,
}

/// Why one attempt failed: the server's errors may be retried, ours never are.
pub(crate) enum Failure {
    Server(ServerError),
    Final(Error),
}

impl Server {
    pub fn connect(destination: &Destination, context: &Context, follows: bool) -> Result<Self> {
        // An idle cloud service lets connections time out while it wakes. Any other failure is told at once.
        let (started, mut attempts) = (Instant::now(), 0);
        let client = loop {
            attempts += 1;
            match Client::connect(&destination.address) {
                Err(ServerError::Network(cause))
                    if attempts < 4 || started.elapsed() < first_contact_patience(&cause) =>
                {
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
            cluster: None,
            on_cluster: String::new(),
            has_replicas: false,
            context: context.clone(),
            revive: destination.revive.clone(),
            follows,
            abandon: Stop::default(),
            queues_below: 0,
            query_prefix: Arc::default(),
            queries: Arc::default(),
            attention: Arc::default(),
        })
    }

    pub fn at_shard(&self, client: Client, has_replicas: bool) -> Self {
        Self { client, has_replicas, ..self.clone() }
    }

    pub fn speaking_for(self, on_cluster: String) -> Self {
        Self { on_cluster, ..self }
    }

    pub fn speaks_for_all(&self) -> bool {
        !self.on_cluster.is_empty()
    }

    /// Each shard by itself, or the one server.
    pub fn nodes(&self) -> &[Self] {
        self.cluster.as_ref().map_or(std::slice::from_ref(self), |cluster| &cluster.shards)
    }

    /// The one that has the state.
    pub fn first_shard(&self) -> &Self {
        &self.nodes()[0]
    }

    /// For making a table that is not spread over the shards.
    pub fn unspread(&self) -> Self {
        Self { cluster: None, ..self.clone() }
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

    /// For the summary, and at once where that may be days away.
    pub fn ask_attention(&self, message: String) {
        if self.follows {
            self.context.report(Report::Warning(&message));
        }
        self.attention.lock().push(message);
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
