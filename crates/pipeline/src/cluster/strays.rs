//! Rows on another shard than their key's. A key's versions meet only on one shard.

use chferry_clickhouse::sql::{list, name};
use chferry_clickhouse::{TableInfo, Wait};
use chferry_core::{Error, Result};

use super::Cluster;
use super::route::sharding_key;
use crate::server::Server;
use crate::table::VERSION;

/// How many of a shard's rows must be seen to belong there before a sync writes.
const SAMPLE: usize = 1000;

impl Cluster {
    /// A table must not be written under another topology than it was built for.
    pub(super) fn refuse_strays(&self, table: &TableInfo, cure: &str) -> Result<()> {
        let Some(spread) = &table.spread else { return Ok(()) };
        for (shard, is_stray) in self.stray_conditions(table) {
            let sample = format!("SELECT {is_stray} AS __stray FROM {} LIMIT {SAMPLE}", spread.local.sql());
            if shard.select_value::<u64>(&format!("SELECT countIf(__stray) AS value FROM ({sample})"))? > 0 {
                return Err(Error::new(format!(
                    "the shards of `{}` have changed since {} was built, so its keys have other homes",
                    self.name, table.name
                ))
                .with_hint(format!("put the shards and their weights back, or {cure}")));
            }
        }
        Ok(())
    }

    /// Counts a dedup table's strays that meet `condition`, and with `moves`, takes them home. A crash leaves some in
    /// both places, which does no harm there.
    pub fn settle_strays(&self, table: &TableInfo, condition: &str, moves: bool) -> Result<u64> {
        let Some(spread) = table.spread.as_ref().filter(|spread| spread.missing_on.is_none()) else { return Ok(0) };
        // Without `__batch`, which a fence may refuse.
        let columns = table.definition.columns.iter();
        let columns = columns.filter(|it| it.default_kind().is_none_or(|kind| kind == "DEFAULT") || it.name == VERSION);
        let (columns, local, mut total) = (list(columns.map(|it| name(&it.name))), &spread.local, 0);
        for (shard, is_stray) in self.stray_conditions(table) {
            let strays = format!("{is_stray} AND {condition}");
            let rows = format!("FROM {} WHERE {strays}", local.sql());
            let count: u64 = shard.select_value(&format!("SELECT count() AS value {rows}"))?;
            if moves && count > 0 {
                let copy = format!("INSERT INTO {} ({columns}) SELECT {columns} {rows}", table.name.sql());
                shard.execute(&copy, Wait::AsLongAsItTakes)?;
                shard.delete_where(local, &strays)?;
            }
            total += count;
        }
        Ok(total)
    }

    /// Each shard, with the SQL for a row that does not belong there.
    fn stray_conditions(&self, table: &TableInfo) -> impl Iterator<Item = (&Server, String)> {
        let (key, total, mut end) = (sharding_key(&table.definition), self.weights.iter().sum::<u64>(), 0);
        self.shards.iter().zip(&self.weights).map(move |(shard, weight)| {
            end += weight;
            (shard, format!("({key} % {total} < {} OR {key} % {total} >= {end})", end - weight))
        })
    }
}
