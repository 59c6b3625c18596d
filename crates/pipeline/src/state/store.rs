//! The state table. Rows are only ever added; merges keep the latest of each.

use std::collections::HashMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use chferry_clickhouse::sql::literal;
use chferry_clickhouse::{Block, Clause, ColumnDefinition, Insert, Piece, ServerError, TableDefinition, TableName};
use chferry_core::{Column, DataType, Error, Explain, Result, Scalar};

use super::{Entry, StreamRecord, SyncState, VersionFloor};
use crate::server::Server;
use crate::table::make_durable;

pub(crate) const STATE_TABLE: &str = "_chferry_state";
const FORMAT: u64 = 1;

const CLUSTER: &str = "cluster";
const LEASE: &str = "lease";
const SYNC: &str = "sync";
const SHARED_POSITION: &str = "shared_position";
const STREAM: &str = "stream";
const SUCCESS: &str = "success";
const OUTCOME: &str = "outcome";

/// One sync's rows in a state table.
pub(crate) struct Store {
    pub table: TableName,
    pub sync: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StateRow {
    kind: String,
    name: String,
    /// The writer's epoch in the high half, and its count of writes in the low.
    version: u64,
    value: String,
}

#[derive(Deserialize)]
struct StoredRow {
    kind: String,
    name: String,
    version: u64,
    value: String,
    format: u64,
    written: i64,
    now: i64,
}

impl StateRow {
    pub fn new(entry: &Entry<'_>, epoch: u32, sequence: u32) -> Self {
        let (kind, name, value) = match entry {
            Entry::Cluster(name) => (CLUSTER, "", serde_json::to_string(name)),
            Entry::Lease(lease) => (LEASE, "", serde_json::to_string(lease)),
            Entry::Sync(record) => (SYNC, "", serde_json::to_string(record)),
            Entry::SharedPosition(position) => (SHARED_POSITION, "", serde_json::to_string(position)),
            Entry::Stream(label, record) => (STREAM, *label, serde_json::to_string(record)),
            Entry::Success => (SUCCESS, "", Ok("null".to_owned())),
            Entry::Outcome(outcome) => (OUTCOME, "", serde_json::to_string(outcome)),
        };
        let version = u64::from(epoch) << 32 | u64::from(sequence);
        Self { kind: kind.into(), name: name.into(), version, value: value.expect("records are plain data") }
    }
}

impl Store {
    pub fn new(database: &str, sync: impl Into<String>) -> Self {
        Self { table: TableName::new(database, STATE_TABLE), sync: sync.into() }
    }

    pub fn create(&self, server: &Server) -> Result<()> {
        server.unspread().create(&self.table, &Self::definition()).explain(|| format!("cannot create {}", self.table))
    }

    pub fn definition() -> TableDefinition {
        let mut columns: Vec<_> =
            ["sync", "kind", "name", "value"].map(|name| ColumnDefinition::new(name, "String")).into();
        columns.extend(["version", "format"].map(|name| ColumnDefinition::new(name, "UInt64")));
        columns.push(ColumnDefinition {
            rest: "DEFAULT now64(3)".into(),
            ..ColumnDefinition::new("at", "DateTime64(3, 'UTC')")
        });
        let mut definition = TableDefinition {
            columns,
            engine: "ReplacingMergeTree(version)".into(),
            clauses: [(Clause::OrderBy, "(sync, kind, name)".into())].into(),
            comment: "The checkpoints and leases of chferry's syncs".into(),
            ..TableDefinition::default()
        };
        make_durable(&mut definition);
        definition
    }

    /// All of the sync's state; empty if there is no state table.
    pub fn read(&self, server: &Server) -> Result<SyncState> {
        self.read_where(server, "1")
    }

    /// As [`Self::read`], but only the lease.
    pub fn read_lease(&self, server: &Server) -> Result<SyncState> {
        self.read_where(server, &format!("kind = '{LEASE}'"))
    }

    fn read_where(&self, server: &Server, condition: &str) -> Result<SyncState> {
        let sql = format!(
            "SELECT kind, name, version, value, format, toUnixTimestamp64Milli(at) AS written, \
             toUnixTimestamp64Milli(now64(3)) AS now FROM {} FINAL WHERE sync = {} AND {condition}",
            self.table.sql(),
            literal(&self.sync)
        );
        let read = || {
            server.first_shard().try_catch_up(&self.table).and_then(|()| server.client.select(&sql, &server.query_id()))
        };
        let rows = server.persist(|| match read() {
            Err(error) if error.is_missing_table() => Ok(Vec::new()),
            rows => Ok(rows?),
        });
        rows.and_then(|rows| assemble(&rows)).explain(|| format!("cannot read the sync's state from {}", self.table))
    }

    /// The names of all syncs in a database's state table, dropped ones too.
    pub fn sync_names(server: &Server, database: &str) -> Result<Vec<String>> {
        let table = TableName::new(database, STATE_TABLE).sql();
        server.select_value(&format!(
            "SELECT arraySort(groupUniqArray(name)) AS value FROM (SELECT sync AS name FROM {table})"
        ))
    }

    /// The id that starts each sync's `__batch`, by its name.
    pub fn sync_ids(&self, server: &Server) -> Result<HashMap<String, u64>> {
        if server.table(&self.table)?.is_none() {
            return Ok(HashMap::new());
        }
        let id = "JSONExtractUInt(value, 'sync_id')";
        let ids = format!("SELECT sync, {id} AS id FROM {} FINAL WHERE kind = '{LEASE}'", self.table.sql());
        server.select_value(&format!("SELECT mapFromArrays(groupArray(sync), groupArray(id)) AS value FROM ({ids})"))
    }

    pub fn version_floors(&self, server: &Server) -> Result<HashMap<TableName, VersionFloor>> {
        #[derive(Deserialize)]
        struct Row {
            database: String,
            table: String,
            generation: u32,
            arrival: u64,
        }
        let rows: Vec<Row> = server.select(&format!(
            "SELECT JSONExtractString(value, 'table', 'database') AS database, JSONExtractString(value, 'table', 'name') AS table, \
             max(JSONExtractUInt(value, 'arrival')) AS arrival, max(JSONExtractUInt(value, 'generation')) AS generation \
             FROM {} WHERE kind = '{STREAM}' GROUP BY database, table",
            self.table.sql()
        ))?;
        Ok(rows
            .into_iter()
            .map(|row| {
                (
                    TableName::new(row.database, row.table),
                    VersionFloor { generation: row.generation, arrival: row.arrival },
                )
            })
            .collect())
    }

    /// One attempt to add `rows`, all or none.
    pub fn insert(&self, server: &Server, rows: &[StateRow], token: &str) -> Result<(), ServerError> {
        let mut block = Block::new(rows.len());
        let mut add_text = |name, text: fn(&StateRow) -> &str| {
            let column = Column::collect(DataType::not_null(Scalar::String), rows.iter().map(text));
            block.add(name, "String", [Piece::Values(column)]);
        };
        add_text("kind", |row| &row.kind);
        add_text("name", |row| &row.name);
        add_text("value", |row| &row.value);
        let versions =
            Column::collect(DataType::not_null(Scalar::UINT64), rows.iter().map(|row| row.version.to_le_bytes()));
        block.add("version", "UInt64", [Piece::Values(versions)]);
        block.add_constant("sync", "String", self.sync.as_bytes());
        block.add_constant("format", "UInt64", &FORMAT.to_le_bytes());
        let query_id = server.query_id();
        let insert = Insert {
            table: &self.table,
            columns: block.columns(),
            partitioned: false,
            null_is_default: false,
            token,
            query_id: &query_id,
            size: block.size(),
        };
        server.client.insert(&insert, &mut block.reader())
    }
}

fn assemble(rows: &[StoredRow]) -> Result<SyncState> {
    if let Some(row) = rows.iter().find(|row| row.format > FORMAT) {
        return Err(Error::new(format!("it has format {}, from a later version of chferry", row.format))
            .with_hint("upgrade chferry"));
    }
    let mut state = SyncState::default();
    if let Some(row) = rows.iter().find(|row| row.kind == SYNC) {
        state.sync = row.parse()?;
    }
    for row in rows {
        state.now = row.now;
        let epoch = (row.version >> 32) as u32;
        match row.kind.as_str() {
            LEASE => state.lease = Some((row.parse()?, epoch, row.written)),
            CLUSTER => state.cluster = row.parse()?,
            SUCCESS => state.last_success = Some(row.written),
            OUTCOME => state.last_outcome = Some(row.parse()?),
            _ if epoch < state.sync.base_epoch => {}
            SHARED_POSITION => state.shared_position = Some(row.parse()?),
            STREAM => {
                state.last_checkpoint = state.last_checkpoint.max(Some(row.written));
                state.streams.extend(row.parse::<Option<StreamRecord>>()?.map(|record| (row.name.clone(), record)));
            }
            _ => {}
        }
    }
    Ok(state)
}

impl StoredRow {
    fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.value)
            .map_err(|cause| Error::new(format!("its {} row is damaged", self.kind)).with_cause(cause))
    }
}
