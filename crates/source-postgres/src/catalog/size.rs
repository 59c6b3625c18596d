//! How large tables are now. The catalog's estimates are missing until a table is analyzed.

use std::collections::HashMap;

use serde::Deserialize;

use super::{Selected, Table};
use crate::client::{Connection, list};
use crate::fault::Outcome;

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub(crate) struct Size {
    oid: u32,
    pub pages: u64,
    /// With its long values.
    pub bytes: u64,
    pub updates: u64,
}

/// Gives each leaf of these tables its size.
pub(crate) fn measure(connection: &mut Connection, all: &mut [Selected]) -> Outcome<()> {
    let leaves = Vec::from_iter(all.iter_mut().flat_map(|selected| &mut selected.table.leaves));
    let sizes = sizes(connection, leaves.iter().map(|leaf| leaf.oid))?;
    leaves.into_iter().for_each(|leaf| leaf.size = sizes.get(&leaf.oid).copied().unwrap_or_default());
    Ok(())
}

pub(crate) fn sizes(connection: &mut Connection, leaves: impl Iterator<Item = u32>) -> Outcome<HashMap<u32, Size>> {
    let sizes: Vec<Size> = connection.select(&format!(
        "SELECT oid::int8 AS oid, pg_stat_get_tuples_updated(oid) AS updates, coalesce(pg_table_size(oid), 0) AS bytes, \
            coalesce(pg_relation_size(oid), 0) / current_setting('block_size')::int8 AS pages \
         FROM unnest('{{{}}}'::oid[]) oid",
        list(leaves)
    ))?;
    Ok(sizes.into_iter().map(|size| (size.oid, size)).collect())
}

impl Table {
    pub fn size(&self) -> Size {
        let total = |part: fn(Size) -> u64| self.leaves.iter().map(|leaf| part(leaf.size)).sum();
        let (pages, bytes) = (total(|size| size.pages), total(|size| size.bytes));
        Size { oid: self.oid, pages, bytes, updates: total(|size| size.updates) }
    }
}
