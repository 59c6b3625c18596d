//! Statements, queries and inserts, each with the settings that our promises rest on.

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use chferry_core::value::TimeRange;

use crate::replicas::Replicas;
use crate::sql::{list, literal, name};
use crate::transport::{self, Payload, Request, Transport};
use crate::{Address, Answer, Reading, ServerError, TableName, tls};

type Settings = &'static [(&'static str, &'static str)];

/// Pinned whatever the user's profile says. Each is sent only to a server that knows it.
const INSERT_SETTINGS: Settings = &[
    ("deduplicate_blocks_in_dependent_materialized_views", "1"),
    ("deduplicate_insert", "enable"),
    ("input_format_native_allow_types_conversion", "0"),
    ("input_format_skip_unknown_fields", "0"),
    // The JSON type would respell text that looks like a date.
    ("input_format_try_infer_dates", "0"),
    ("input_format_try_infer_datetimes", "0"),
    ("insert_allow_materialized_columns", "1"),
    ("insert_deduplicate", "1"),
    ("insert_distributed_sync", "1"),
    ("materialized_views_ignore_errors", "0"),
    // Collapsing a block's versions as it is written doubles its cost, and merges and FINAL do it anyway.
    ("optimize_on_insert", "0"),
    ("use_strict_insert_block_limits", "0"),
];
const AT_ONCE: Settings = &[("async_insert", "0")];
const QUEUED: Settings = &[("async_insert", "1"), ("async_insert_deduplicate", "1"), ("wait_for_async_insert", "1")];
const PARTITIONED_INSERT_SETTINGS: Settings = &[("max_partitions_per_insert_block", "0")];
const NULL_IS_NULL: Settings = &[("input_format_null_as_default", "0")];
const NULL_IS_DEFAULT: Settings =
    &[("input_format_null_as_default", "1"), ("input_format_defaults_for_omitted_fields", "1")];
const SELECT_SETTINGS: Settings = &[
    ("output_format_json_quote_64bit_integers", "0"),
    ("output_format_binary_write_json_as_string", "1"),
    ("select_sequential_consistency", "1"),
    ("skip_unavailable_shards", "0"),
    ("use_query_cache", "0"),
];
const STATEMENT_SETTINGS: Settings =
    &[("alter_sync", "2"), ("data_type_default_nullable", "0"), ("mutations_sync", "2")];
/// For statements that copy rows between our own tables.
const COPY_SETTINGS: Settings = &[
    ("async_insert", "0"),
    ("deduplicate_insert_select", "disable"),
    ("insert_allow_materialized_columns", "1"),
    ("insert_deduplicate", "0"),
    ("insert_distributed_sync", "1"),
    ("max_partitions_per_insert_block", "0"),
    ("output_format_json_escape_forward_slashes", "0"),
    // A key of another type has another shard.
    ("parallel_distributed_insert_select", "0"),
    ("skip_unavailable_shards", "0"),
];
/// A replica that is down carries the statement out when it is back.
const ON_CLUSTER: Settings = &[("distributed_ddl_output_mode", "none_only_active")];
/// For a statement on thousands of columns.
const LONG_STATEMENT: Settings =
    &[("max_query_size", "16777216"), ("max_ast_elements", "0"), ("max_expanded_ast_elements", "0")];
const DROP_SETTINGS: Settings = &[("max_table_size_to_drop", "0")];
const PINNED: [Settings; 8] = [
    INSERT_SETTINGS,
    AT_ONCE,
    PARTITIONED_INSERT_SETTINGS,
    NULL_IS_NULL,
    SELECT_SETTINGS,
    STATEMENT_SETTINGS,
    COPY_SETTINGS,
    DROP_SETTINGS,
];
/// Each is set to 0 only to save time or lift a limit, so it is left out where the user's profile forbids that.
const DISPENSABLE: &str = "'max_partitions_per_insert_block', 'max_table_size_to_drop', 'optimize_on_insert'";

/// Cheap to clone; clones share their connections.
#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    transport: Box<dyn Transport>,
    server: ServerFacts,
    has_replied_at_once: AtomicBool,
}

#[derive(Default, Deserialize)]
struct ServerFacts {
    version: String,
    settings: Vec<String>,
}

/// How long a statement may take before it counts as lost.
#[derive(Clone, Copy)]
pub enum Wait {
    Briefly,
    /// It rewrites data, so its time grows with the table.
    AsLongAsItTakes,
}

/// One INSERT of one Native block.
pub struct Insert<'a> {
    pub table: &'a TableName,
    pub columns: &'a [String],
    pub partitioned: bool,
    /// A null for a column that cannot be null asks for its DEFAULT, and is not an error.
    pub null_is_default: bool,
    pub token: &'a str,
    pub query_id: &'a str,
    pub size: u64,
}

impl Client {
    /// Logs in, and learns the server's version and which of our settings it has.
    pub fn connect(address: &Address) -> Result<Self, ServerError> {
        Self::greet(transport::open(address)?, 1).map_err(|error| blame_missing_tls(error, address))
    }

    /// As [`Self::connect`], to whichever of a shard's replicas answers. Each is a host and port from
    /// `system.clusters`, and is reached with the login, TLS and protocol of `like`.
    pub fn connect_to_shard(like: &Address, replicas: &[(String, u16)]) -> Result<Self, ServerError> {
        Self::greet(Box::new(Replicas::new(like, replicas)), replicas.len())
    }

    fn greet(transport: Box<dyn Transport>, attempts: usize) -> Result<Self, ServerError> {
        let mut inner = Inner { transport, server: Default::default(), has_replied_at_once: false.into() };
        let all = [&PINNED[..], &[NULL_IS_DEFAULT, QUEUED, ON_CLUSTER]].concat();
        let names = list(all.concat().iter().map(|(setting, _)| literal(setting)));
        let sql = format!(
            "SELECT version() AS version, groupArray(name) AS settings FROM system.settings WHERE name IN ({names}) \
             AND NOT (name IN ({DISPENSABLE}) AND (readonly OR ifNull(min, '0') != '0'))"
        );
        let ask = || inner.select(&sql, "");
        let facts = (1..attempts).fold(ask(), |facts, _| facts.or_else(|_| ask()));
        inner.server = facts?.pop().ok_or_else(|| not_clickhouse(b""))?;
        Ok(Self(Arc::new(inner)))
    }

    /// Whether one is a clone of the other.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether some reply came sooner than a long link would allow.
    pub fn is_near(&self) -> bool {
        self.0.has_replied_at_once.load(Ordering::Relaxed)
    }

    pub fn version(&self) -> &str {
        &self.0.server.version
    }

    pub fn is_at_least(&self, year: u32, month: u32) -> bool {
        self.version().split('.').map(|part| part.parse().unwrap_or(0)).ge([year, month])
    }

    /// The settings that an ordinary sync sends to this server, with their values.
    pub fn pinned_settings(&self) -> Vec<(&'static str, &'static str)> {
        let is_sent = |(setting, _): &(&str, &str)| self.0.server.settings.iter().any(|known| known == setting);
        PINNED.concat().into_iter().filter(is_sent).collect()
    }

    pub fn time_range(&self) -> TimeRange {
        if self.is_at_least(26, 7) { TimeRange::From1To9999 } else { TimeRange::From1900To2299 }
    }

    pub fn select<T: DeserializeOwned>(&self, sql: &str, query_id: &str) -> Result<Vec<T>, ServerError> {
        self.0.select(sql, query_id)
    }

    pub fn select_row_binary(&self, sql: &str, query_id: &str) -> Result<Vec<u8>, ServerError> {
        self.0.select_bytes(sql, "RowBinary", query_id)
    }

    pub fn execute(&self, sql: &str, query_id: &str, wait: Wait) -> Result<(), ServerError> {
        let settings = match sql.split(' ').next() {
            Some("INSERT") => COPY_SETTINGS,
            Some("DROP") => DROP_SETTINGS,
            _ => STATEMENT_SETTINGS,
        };
        let timeout = matches!(wait, Wait::Briefly).then_some(BRIEF);
        let on_cluster = if self.is_at_least(24, 4) && sql.contains(" ON CLUSTER ") { ON_CLUSTER } else { &[] };
        self.0.exchange(sql, &[settings, on_cluster], "", query_id, Payload::None, timeout).map(drop)
    }

    /// `Ok` means that the server acknowledged the block.
    pub fn insert(&self, insert: &Insert<'_>, block: &mut dyn Read) -> Result<(), ServerError> {
        self.insert_with(AT_ONCE, insert, block)
    }

    /// As [`Self::insert`], through the server's queue, which joins it with other writers' blocks. It still waits.
    pub fn insert_queued(&self, insert: &Insert<'_>, block: &mut dyn Read) -> Result<(), ServerError> {
        self.insert_with(QUEUED, insert, block)
    }

    fn insert_with(&self, timing: Settings, insert: &Insert<'_>, block: &mut dyn Read) -> Result<(), ServerError> {
        // The slowest link that we wait for carries a quarter of a megabyte a second.
        let timeout = BRIEF + Duration::from_secs(insert.size >> 18);
        let columns = list(insert.columns.iter().map(|column| name(column)));
        let sql = format!("INSERT INTO {} ({columns}) FORMAT Native", insert.table.sql());
        let nulls = if insert.null_is_default { NULL_IS_DEFAULT } else { NULL_IS_NULL };
        let partitions = if insert.partitioned { PARTITIONED_INSERT_SETTINGS } else { &[] };
        let settings = [INSERT_SETTINGS, timing, nulls, partitions];
        let payload = Payload::Block { bytes: block, size: insert.size, null_is_default: insert.null_is_default };
        let reply = self.0.exchange(&sql, &settings, insert.token, insert.query_id, payload, Some(timeout))?;
        if reply.is_empty() {
            Ok(())
        } else {
            Err(ServerError::Network(format!("an unexpected reply: {}", preview(&reply))))
        }
    }

    /// Runs a user's statement in the URL's database, and copies its output as it comes. The outer error is `out`'s.
    pub fn stream(&self, sql: &str, format: &str, out: &mut dyn Write) -> std::io::Result<Result<(), ServerError>> {
        self.0.transport.stream(sql, None, format, out)
    }

    /// As [`Self::select_row_binary`], for a reply that may be too large for memory. The outer error is `out`'s.
    pub fn scan(&self, sql: &str, out: &mut dyn Write) -> std::io::Result<Result<(), ServerError>> {
        self.0.transport.stream(sql, Some(&self.0.known(sql, &[SELECT_SETTINGS])), "RowBinary", out)
    }

    /// Runs a query with the caller's settings, and none of ours.
    pub fn read(&self, reading: &Reading<'_>) -> Result<Answer, ServerError> {
        self.0.transport.read(reading)
    }
}

const AT_ONCE_WITHIN: Duration = Duration::from_millis(10);
const BRIEF: Duration = Duration::from_secs(120);

impl Inner {
    fn select<T: DeserializeOwned>(&self, sql: &str, query_id: &str) -> Result<Vec<T>, ServerError> {
        let reply = self.select_bytes(sql, "JSONEachRow", query_id)?;
        let rows = serde_json::Deserializer::from_slice(&reply).into_iter().collect::<Result<_, _>>();
        rows.map_err(|_| ServerError::trailing(&reply).unwrap_or_else(|| not_clickhouse(&reply)))
    }

    fn select_bytes(&self, sql: &str, format: &str, query_id: &str) -> Result<Vec<u8>, ServerError> {
        // A count of a large table may take long, but a lost reply must not hang the run.
        self.exchange(sql, &[SELECT_SETTINGS], "", query_id, Payload::Rows(format), Some(5 * BRIEF))
    }

    fn known<'a>(&self, sql: &str, settings: &[Settings]) -> Vec<(&'a str, &'a str)> {
        let mut all = settings.concat();
        all.retain(|(setting, _)| self.server.settings.iter().any(|known| known == setting));
        all.extend(LONG_STATEMENT.iter().filter(|_| sql.len() > 100_000));
        all
    }

    fn exchange(
        &self,
        sql: &str,
        settings: &[Settings],
        token: &str,
        query_id: &str,
        payload: Payload<'_>,
        timeout: Option<Duration>,
    ) -> Result<Vec<u8>, ServerError> {
        let mut all = self.known(sql, settings);
        all.extend((!token.is_empty()).then_some(("insert_deduplication_token", token)));
        let sent = Instant::now();
        let reply = self.transport.exchange(Request { sql, settings: &all, query_id, timeout }, payload)?;
        self.has_replied_at_once.fetch_or(sent.elapsed() < AT_ONCE_WITHIN, Ordering::Relaxed);
        Ok(reply)
    }
}

fn blame_missing_tls(error: ServerError, address: &Address) -> ServerError {
    let was_cut = matches!(&error, ServerError::Network(cause) if !cause.contains("timeout"));
    if was_cut && !address.secure && tls::is_spoken_at(address) {
        return ServerError::Mismatch {
            problem: "this port speaks TLS".into(),
            hint: "use https:// for HTTP, usually on 8443, or clickhouses:// for the native protocol, usually on 9440",
        };
    }
    error
}

fn not_clickhouse(reply: &[u8]) -> ServerError {
    ServerError::Http { status: 200, body: format!("not what ClickHouse would say: {}", preview(reply)) }
}

fn preview(reply: &[u8]) -> String {
    String::from_utf8_lossy(&reply[..reply.len().min(200)]).lines().next().unwrap_or_default().to_owned()
}
