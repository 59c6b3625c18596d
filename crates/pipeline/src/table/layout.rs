//! The system columns, engines and settings of our tables.

use chferry_clickhouse::{Clause, ColumnDefinition, TableDefinition};

use super::Companion;
use crate::Mode;

pub(crate) const STREAM: &str = "__stream";
pub(crate) const RESCUED: &str = "__rescued";
pub(crate) const SYNCED_AT: &str = "__synced_at";
pub(crate) const VERSION: &str = "__version";
pub(crate) const DELETED: &str = "__deleted";
pub(crate) const BATCH: &str = "__batch";
pub(crate) const OP: &str = "__op";
pub(crate) const SOURCE_TIME: &str = "__source_ts_ms";
pub(crate) const SYSTEM_COLUMNS: [&str; 8] = [STREAM, RESCUED, SYNCED_AT, VERSION, DELETED, BATCH, OP, SOURCE_TIME];

/// Where merges add rows up, `__batch` keeps the latest. A writer with one block on its way can then find that one.
pub(crate) const MERGED_BATCH_TYPE: &str = "SimpleAggregateFunction(max, UInt128)";

pub(crate) const WINDOW_SETTING: &str = "non_replicated_deduplication_window";
/// In parts: a block has one for each partition that it touches.
pub(crate) const WINDOW: u64 = 10_000;

pub(crate) fn system_column(column: &str) -> ColumnDefinition {
    let (type_name, rest) = match column {
        STREAM => ("LowCardinality(String)", ""),
        SYNCED_AT => ("DateTime64(3, 'UTC')", ""),
        VERSION => ("UInt256", ""),
        SOURCE_TIME => ("Int64", ""),
        DELETED => ("Bool", ""),
        BATCH => ("UInt128", "MATERIALIZED 0"),
        _ => ("String", ""),
    };
    ColumnDefinition { rest: rest.into(), ..ColumnDefinition::new(column, type_name) }
}

/// Whether the table has this system column, as we would have made it.
pub(crate) fn has_system_column(table: &TableDefinition, column: &str) -> bool {
    let fits = |name: &str| name == system_column(column).type_name || (column == BATCH && name == MERGED_BATCH_TYPE);
    table.column(column).is_some_and(|found| fits(&found.type_name) && found.is_stored())
}

/// A table with nothing but its system columns, and no sort key yet.
pub(crate) fn empty_table(mode: Mode, shared: bool) -> TableDefinition {
    let (engine, columns): (_, &[_]) = match mode {
        Mode::Overwrite => ("MergeTree", &[RESCUED, BATCH]),
        Mode::Append => ("MergeTree", &[RESCUED, SYNCED_AT, BATCH]),
        Mode::History => ("MergeTree", &[RESCUED, OP, SOURCE_TIME, VERSION, DELETED, BATCH]),
        Mode::Dedup => ("ReplacingMergeTree(__version, __deleted)", &[RESCUED, VERSION, DELETED, BATCH]),
    };
    let columns = shared.then_some(&STREAM).into_iter().chain(columns).map(|column| system_column(column)).collect();
    let mut table = TableDefinition { columns, engine: engine.into(), ..TableDefinition::default() };
    // A block then makes one file to write and sync, not several for each column. Merges make wide parts later.
    table.settings.insert("min_bytes_for_wide_part".into(), (64u64 << 20).to_string());
    make_durable(&mut table);
    table
}

pub(crate) fn rejects_table() -> TableDefinition {
    let mut table = empty_table(Mode::Append, true);
    table.columns.retain(|column| column.name != RESCUED);
    table.columns.splice(..0, ["reason", "position", "record"].map(|column| ColumnDefinition::new(column, "String")));
    table.clauses.insert(Clause::OrderBy, "tuple()".into());
    table.comment = Companion::Rejects.comment();
    table
}

/// Makes the table honour tokens, and keep acknowledged rows through a power cut. Replicas do both by themselves.
pub(crate) fn make_durable(table: &mut TableDefinition) {
    if table.is_merge_tree() && !table.is_replicated() {
        let settings = [
            (WINDOW_SETTING, WINDOW),
            ("fsync_after_insert", 1),
            ("fsync_part_directory", 1),
            ("min_rows_to_fsync_after_merge", 1),
        ];
        for (setting, value) in settings {
            if table.setting(setting).unwrap_or(0) == 0 {
                table.settings.insert(setting.into(), value.to_string());
            }
        }
    }
}

/// How many of its latest parts' tokens the table remembers.
pub(crate) fn token_window(table: &TableDefinition) -> u64 {
    if table.is_replicated() {
        // The smallest default of the releases that we support.
        table.setting("replicated_deduplication_window").unwrap_or(1000)
    } else {
        table.setting(WINDOW_SETTING).unwrap_or(0)
    }
}

/// `__version`, little-endian. From the top: a generation (32 bits), the source's position or cursor (128), the order
/// in the transaction or of arrival (64) and a repair counter (32). Only a history table's resync raises the generation.
pub(crate) fn version(generation: u32, position: u128, order: u64) -> [u8; 32] {
    let mut bytes = [0; 32];
    bytes[4..12].copy_from_slice(&order.to_le_bytes());
    bytes[12..28].copy_from_slice(&position.to_le_bytes());
    bytes[28..].copy_from_slice(&generation.to_le_bytes());
    bytes
}

pub(crate) fn version_sql(generation: u32, position: u128, order: u64) -> String {
    let hex = chferry_clickhouse::sql::hex(&version(generation, position, order));
    format!("reinterpretAsUInt256(unhex('{hex}'))")
}

pub(crate) const ORDER_SQL: &str = "toUInt64(bitShiftRight(__version, 32))";
pub(crate) const GENERATION_SQL: &str = "toUInt32(bitShiftRight(__version, 224))";
