//! The tables that a sync has built.

use chferry_clickhouse::TableInfo;
use chferry_core::{Context, Result};

use crate::plan::Identity;
use crate::server::Server;
use crate::table::{Companion, Mark};
use crate::{Destination, SyncId};

/// The tables that the sync named by `id.name` has built, and their companions. A table that it only adds to is not
/// among them.
pub fn owned_tables(id: &SyncId, destination: &Destination, context: &Context) -> Result<Vec<TableInfo>> {
    let identity = Identity::new(id, "", destination)?;
    let server = Server::connect(destination, context, false)?;
    let streams = identity.store().read(&server)?.streams;
    let mut names = Vec::from_iter(streams.into_values().map(|record| record.table));
    names.sort();
    names.dedup();
    let mut tables = server.tables(&names)?;
    tables.retain(|table| Mark::of(table).is_some_and(|mark| mark.sync == identity.name));
    let mut companions = Vec::new();
    for companion in Companion::ALL {
        let names = Vec::from_iter(tables.iter().map(|table| table.name.with_suffix(companion.suffix())));
        companions.extend(server.tables(&names)?.into_iter().filter(|table| companion.is(table)));
    }
    tables.append(&mut companions);
    Ok(tables)
}

/// Drops what [`owned_tables`] gave, companions first.
pub fn drop_owned_tables(tables: &[TableInfo], destination: &Destination, context: &Context) -> Result<()> {
    let server = Server::connect(destination, context, false)?;
    tables.iter().rev().try_for_each(|table| server.drop_table(&table.name))
}
