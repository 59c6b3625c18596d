//! Tables that nobody reads yet.
//!
//! A staging table's name is used once. So renaming one is a fence: whatever an earlier attempt or an earlier writer
//! still sends to the old name, be it an INSERT or an EXCHANGE, fails.

use chferry_clickhouse::sql::{list, literal};
use chferry_clickhouse::{TableDefinition, TableInfo, TableName, Wait};
use chferry_core::Result;

use super::{copy_sql, naming};
use crate::failpoint::Failpoint;
use crate::server::Server;
use crate::state::Writer;

pub(crate) fn new_name(writer: &Writer, table: &TableName) -> TableName {
    let unique = writer.next_batch();
    table.with_suffix(&format!("{}{}_{}", infix(&writer.store.sync), unique.epoch, unique.number))
}

fn infix(sync: &str) -> String {
    format!("__staging_{}_", naming::short_hash(sync))
}

/// The staging tables that earlier runs of `sync` left, each with the table that it was for.
pub(crate) fn leftovers(
    server: &Server,
    sync: &str,
    databases: impl Iterator<Item = String>,
) -> Result<Vec<(TableName, TableInfo)>> {
    let infix = infix(sync);
    let databases = list(databases.map(|database| literal(&database)));
    let found: Vec<TableInfo> =
        server.select(&TableInfo::query(&format!("database IN ({databases}) AND position(name, '{infix}') > 0")))?;
    let target = |staging: &TableName| Some(TableName::new(&staging.database, staging.name.rsplit_once(&infix)?.0));
    Ok(found.into_iter().filter_map(|staging| Some((target(&staging.name)?, staging))).collect())
}

pub(crate) fn fence(writer: &Writer, staging: &TableName, table: &TableName) -> Result<TableName> {
    let renamed = new_name(writer, table);
    writer.server.rename(staging, &renamed)?;
    Ok(renamed)
}

/// Makes a new staging table for `table` out of the rows of `sources` that meet their conditions.
pub(crate) fn create_from(
    writer: &Writer,
    table: &TableName,
    definition: &TableDefinition,
    sources: &[(&TableName, &TableDefinition, &str)],
) -> Result<TableName> {
    let server = &writer.server;
    let copy = server.persist(|| {
        let copy = new_name(writer, table);
        server.create(&copy, definition)?;
        for (source, source_definition, condition) in sources {
            let sql = copy_sql((source, source_definition), (&copy, definition), condition);
            if let Err(error) = server.client.execute(&sql, &server.query_id(), Wait::AsLongAsItTakes) {
                // How much was copied is unknown, so the next attempt starts with another table.
                server.drop_table(&copy)?;
                return Err(error.into());
            }
        }
        Ok(copy)
    })?;
    Failpoint::StagingCopied.pass();
    Ok(copy)
}
