//! Dropping a pair, and clearing away what a crash left of one.

use std::collections::{BTreeMap, HashSet};

use chferry_clickhouse::sql::{list, literal};
use chferry_clickhouse::{TableInfo, TableName};
use chferry_core::{Report, Result};

use super::Cluster;
use super::fronts::Front;
use super::tables::LOCAL;
use crate::Mode;
use crate::server::Server;
use crate::state::Writer;
use crate::table::{Companion, Mark, is_ours, staging};

/// In the name of a front whose local tables are being dropped.
const DOOMED: &str = "__drop_";

impl Cluster {
    /// On the other nodes, only a table of ours goes.
    pub fn drop_table(&self, table: &TableName) -> Result<()> {
        for node in &self.executors[1..] {
            node.table(table)?.filter(is_ours).map_or(Ok(()), |_| node.drop_table(table))?;
        }
        self.locals.lock().remove(table);
        let Some(front) = self.front(table)? else { return self.home().drop_table(table) };
        // The one step that decides. A writer that was fenced off renames nothing, and so drops nothing.
        let doomed = front.local.with_suffix(&format!("{DOOMED}{:08x}", fastrand::u32(..)));
        self.home().rename(table, &doomed)?;
        if let Some(front) = self.front(&doomed)? {
            self.drop_locals(&front.local)?;
        }
        self.home().drop_table(&doomed)
    }

    fn drop_locals(&self, local: &TableName) -> Result<()> {
        self.executors.iter().try_for_each(|node| node.drop_table(local))
    }

    /// Finishes drops, and clears away this sync's scratch tables and those of its local tables that have no front.
    pub fn sweep(&self, writer: &Writer, databases: &[String]) -> Result<()> {
        let find = |node: &Server, condition: &str| node.select::<TableInfo>(&TableInfo::query(condition));
        let databases = list(databases.iter().map(|database| literal(database)));
        let is_local = format!("database IN ({databases}) AND match(name, '{LOCAL}(_[0-9a-f]{{8}})?(__|$)')");
        let found = self.shards.iter().map(|shard| find(shard, &is_local)).collect::<Result<Vec<_>>>()?;
        let mut named = HashSet::new();
        for shard in &self.shards {
            // A user may have moved a front to another database, or have made one.
            let fronts = find(shard, "engine = 'Distributed'")?;
            named.extend(fronts.iter().filter(|it| !is_doomed(it)).filter_map(Front::of_any).map(|it| it.local));
        }
        // Else a table that a later writer is just making would look like one without a front.
        writer.verify()?;
        let (sync, mut orphans) = (&writer.store.sync, BTreeMap::<_, Vec<_>>::new());
        for doomed in found[0].iter().filter(|table| is_doomed(table)) {
            if let Some(front) = Front::of(doomed).filter(|front| named.insert(front.local.clone())) {
                self.drop_locals(&front.local)?;
            }
            self.home().drop_table(&doomed.name)?;
        }
        for (shard, tables) in self.shards.iter().zip(&found) {
            for table in tables.iter().filter(|it| !named.contains(&it.name) && it.definition.is_merge_tree()) {
                if staging::is_of(&table.name, sync) {
                    shard.drop_table(&table.name)?;
                } else if Mark::of(table).is_some_and(|mark| mark.sync == *sync) || Companion::Previous.is(table) {
                    orphans.entry(&table.name).or_default().push(table);
                }
            }
        }
        for (local, shares) in orphans {
            if shares.into_iter().all(is_dispensable) {
                self.drop_locals(local)?;
            } else {
                let warning = format!("{local} has rows, but no Distributed table; if unwanted, drop it on each shard");
                writer.server.context.report(Report::Warning(&warning));
            }
        }
        Ok(())
    }
}

fn is_doomed(table: &TableInfo) -> bool {
    Front::of(table).is_some_and(|front| table.name.name.starts_with(&format!("{}{DOOMED}", front.local.name)))
}

/// Its front may merely be detached or hidden from us, or lost with the first shard, so rows that may be the only copy stay.
fn is_dispensable(local: &TableInfo) -> bool {
    local.rows == Some(0) || Mark::of(local).is_none_or(|mark| mark.mode == Mode::Overwrite)
}
