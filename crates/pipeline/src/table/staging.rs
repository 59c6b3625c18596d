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

const STAGING: &str = "__staging_";
pub(crate) const FENCE: &str = "__fence_";

pub(crate) fn new_name(writer: &Writer, table: &TableName) -> TableName {
    let unique = writer.next_batch();
    table.with_suffix(&format!("{}{}_{}", infix(&writer.store.sync), unique.epoch, unique.number))
}

/// For showing.
pub(crate) fn example_name(sync: &str, table: &TableName) -> TableName {
    table.with_suffix(&format!("{}1_1", infix(sync)))
}

fn infix(sync: &str) -> String {
    format!("{STAGING}{}_", naming::short_hash(sync))
}

pub(crate) fn is_of(table: &TableName, sync: &str) -> bool {
    table.name.contains(&infix(sync))
}

pub(crate) fn is_staging(table: &TableName) -> bool {
    let unique = table.name.rsplit_once(STAGING).map(|(_, unique)| Vec::from_iter(unique.split('_')));
    matches!(unique.as_deref(), Some([sync, _, _]) if sync.len() == 8 && u32::from_str_radix(sync, 16).is_ok())
}

/// The table that a staging table is for; any other table itself.
pub(crate) fn target_of(table: &TableName) -> TableName {
    TableName::new(
        &table.database,
        table.name.rsplit_once(STAGING).filter(|_| is_staging(table)).map_or(&table.name[..], |(target, _)| target),
    )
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
    Ok(found.into_iter().map(|staging| (target_of(&staging.name), staging)).collect())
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
    // A fence would refuse the old rows too.
    let mut unfenced = definition.clone();
    let fences =
        Vec::from_iter(unfenced.extras.extract_if(.., |extra| extra.starts_with(&format!("CONSTRAINT {FENCE}"))));
    let copy = server.persist(|| {
        let copy = new_name(writer, table);
        server.create(&copy, &unfenced)?;
        for (source, source_definition, condition) in sources {
            server.catch_up(source)?;
            let sql = copy_sql((source, source_definition), (&copy, definition), condition);
            if let Err(error) = server.client.execute(&sql, &server.query_id(), Wait::AsLongAsItTakes) {
                // How much was copied is unknown, so the next attempt starts with another table.
                server.drop_table(&copy)?;
                return Err(error.into());
            }
        }
        Ok(copy)
    })?;
    for fence in fences {
        server.alter(&copy, &fence.replacen("CONSTRAINT", "ADD CONSTRAINT IF NOT EXISTS", 1), Wait::Briefly)?;
    }
    Failpoint::StagingCopied.pass();
    Ok(copy)
}
