//! The name of a sync that runs under a platform's orders. The platform gives none.

use serde::Deserialize;

use chferry_clickhouse::TableName;
use chferry_core::source::Stream;
use chferry_core::{Context, Result};

use crate::plan::Identity;
use crate::table::naming::short_hash;
use crate::{Destination, SyncSpec, cluster};

const PREFIX: &str = "airbyte -> ";

/// It follows from the tables, so connections that write other tables have other leases. But an unfinished build stays
/// with the sync that began it, also when the connection's streams have changed since.
pub fn name_for_orders(
    spec: &SyncSpec,
    streams: &[Stream],
    destination: &Destination,
    context: &Context,
) -> Result<String> {
    #[derive(Deserialize)]
    struct Unfinished {
        sync: String,
        database: String,
        name: String,
    }
    let identity = Identity::new(&spec.id, "", destination)?;
    let mut tables = Vec::from_iter(identity.tables_of(spec.choices.layout.unwrap_or_default(), streams).into_values());
    tables.sort();
    let server = cluster::connect(destination, context, spec.choices.cluster.as_deref())?;
    let (server, state) = (server.first_shard(), identity.store().table);
    if server.table(&state)?.is_some() {
        let unfinished: Vec<Unfinished> = server.select(&format!(
            "SELECT sync, database, table AS name FROM (\
             SELECT sync, at, JSONExtractString(value, 'table', 'database') AS database, JSONExtractString(value, 'table', 'name') AS table \
             FROM {} FINAL WHERE startsWith(sync, '{PREFIX}') AND kind = 'stream' AND JSONHas(value, 'pass', 'build', 'start')) \
             ORDER BY at DESC",
            state.sql()
        ))?;
        let is_ours = |build: &Unfinished| tables.binary_search(&TableName::new(&build.database, &build.name)).is_ok();
        if let Some(build) = unfinished.into_iter().find(is_ours) {
            return Ok(build.sync);
        }
    }
    let all = Vec::from_iter(tables.iter().map(TableName::sql)).join(",");
    Ok(match &tables[..] {
        [first, _, ..] => format!("{PREFIX}{first} and {} more ({})", tables.len() - 1, short_hash(&all)),
        _ => format!("{PREFIX}{}", tables.first().map(TableName::to_string).unwrap_or_default()),
    })
}
