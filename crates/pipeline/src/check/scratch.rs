//! The tables of a rehearsal. All start with the name of its own state table, whose lease says whether it still runs.

use serde::Deserialize;

use chferry_clickhouse::TableName;
use chferry_clickhouse::sql::literal;
use chferry_core::Result;

use crate::server::Server;
use crate::state::Store;

const PREFIX: &str = "_chferry_check_";
/// Far longer than it takes to claim a lease in a new state table.
const UNCLAIMED_SECONDS: i64 = 600;

pub(super) fn new_name(database: &str) -> TableName {
    TableName::new(database, format!("{PREFIX}{:016x}", fastrand::u64(..)))
}

pub(super) fn store(table: &TableName) -> Store {
    Store { table: table.clone(), sync: table.name.clone() }
}

/// Drops a rehearsal's tables. Its state table goes last, so that a later check finds whatever is left.
pub(super) fn remove(server: &Server, state: &TableName) -> Result<()> {
    let names: Vec<String> = server.select_value(&format!(
        "SELECT arrayReverseSort(groupArray(name)) AS value FROM system.tables \
         WHERE database = {} AND startsWith(name, {})",
        literal(&state.database),
        literal(&state.name)
    ))?;
    names.into_iter().try_for_each(|name| server.drop_table(&TableName::new(&state.database, name)))
}

/// Drops what killed checks have left, and nothing of one that still runs.
pub(super) fn remove_abandoned(server: &Server, database: &str) -> Result<()> {
    #[derive(Deserialize)]
    struct Row {
        name: String,
        age: i64,
    }
    let rows: Vec<Row> = server.select(&format!(
        "SELECT name, dateDiff('second', metadata_modification_time, now()) AS age FROM system.tables \
         WHERE database = {} AND match(name, '^{PREFIX}[0-9a-f]{{16}}$')",
        literal(database)
    ))?;
    for row in rows {
        let table = TableName::new(database, row.name);
        let state = store(&table).read_lease(server)?;
        if state.live_lease().is_none() && (state.lease.is_some() || row.age > UNCLAIMED_SECONDS) {
            remove(server, &table)?;
        }
    }
    Ok(())
}
