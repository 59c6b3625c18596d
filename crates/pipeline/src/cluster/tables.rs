//! Looking at, making and dropping a pair as one table.

use std::collections::{HashMap, HashSet};

use chferry_clickhouse::sql::{list, literal};
use chferry_clickhouse::{Spread, TableDefinition, TableInfo, TableName, Wait};
use chferry_core::{Error, Explain, Result};

use super::Cluster;
use super::fronts::Front;
use crate::server::Server;
use crate::state::Writer;
use crate::table::{Companion, Mark, is_ours, lacks_window, staging};

const LOCAL: &str = "__local";

pub(super) struct Pair {
    /// On the first shard.
    pub front: TableInfo,
    pub local: TableName,
    /// By shard.
    pub locals: Vec<Option<TableInfo>>,
}

impl Pair {
    /// Columns are only ever added to a live table, so the widest shard is the latest.
    pub fn model(&self) -> Option<&TableDefinition> {
        self.locals.iter().flatten().map(|local| &local.definition).rev().max_by_key(|table| table.columns.len())
    }

    fn into_table(self) -> TableInfo {
        let mut definition = self.model().unwrap_or(&self.front.definition).clone();
        if let Some(forgetful) = self.locals.iter().flatten().find(|local| lacks_window(&local.definition)) {
            definition.settings.clone_from(&forgetful.definition.settings);
        }
        let all = || self.locals.iter().flatten().chain([&self.front]);
        let has_all_columns = |table: &TableInfo| {
            let types: HashMap<_, _> = table.definition.columns.iter().map(|it| (&it.name, &it.type_name)).collect();
            definition.columns.iter().all(|column| types.get(&column.name) == Some(&&column.type_name))
        };
        let mut views = Vec::from_iter(all().flat_map(|table| table.views.iter().cloned()));
        views.sort();
        views.dedup();
        let spread = Spread {
            local: self.local.clone(),
            missing_on: self.locals.iter().position(Option::is_none).map(|index| index + 1),
            is_even: all().all(has_all_columns),
        };
        let rows = self.locals.iter().map(|local| local.as_ref()?.rows).sum();
        TableInfo { definition, rows, views, spread: Some(spread), ..self.front }
    }
}

impl Cluster {
    /// Those of `tables` that exist. A pair is shown as its local table would be if it had all the rows.
    pub fn tables(&self, tables: &[TableName]) -> Result<Vec<TableInfo>> {
        let (pairs, mut others) = self.pairs(tables)?;
        others.extend(pairs.into_iter().map(Pair::into_table));
        Ok(others)
    }

    pub(super) fn pair(&self, table: &TableName) -> Result<Option<Pair>> {
        Ok(self.pairs(std::slice::from_ref(table))?.0.pop())
    }

    fn pairs(&self, tables: &[TableName]) -> Result<(Vec<Pair>, Vec<TableInfo>)> {
        let (mut pairs, mut others) = (Vec::new(), Vec::new());
        for table in self.home().tables(tables)? {
            match Front::of(&table).filter(|front| front.cluster == self.name) {
                Some(Front { local, .. }) => pairs.push(Pair { front: table, local, locals: Vec::new() }),
                None => others.push(table),
            }
        }
        let names = Vec::from_iter(pairs.iter().map(|pair| pair.local.clone()));
        for shard in &self.shards {
            let mut found: HashMap<_, _> = shard.tables(&names)?.into_iter().map(|it| (it.name.clone(), it)).collect();
            pairs.iter_mut().for_each(|pair| pair.locals.push(found.remove(&pair.local)));
        }
        Ok((pairs, others))
    }

    /// Each shard that has rows of the table, with their table there.
    pub fn shares(&self, table: &TableName) -> Result<Vec<(&Server, TableName)>> {
        self.beside_locals(&self.shards, table)
    }

    /// As [`Self::shares`], for a statement that must reach every replica.
    pub fn holders(&self, table: &TableName) -> Result<Vec<(&Server, TableName)>> {
        self.beside_locals(&self.executors, table)
    }

    fn beside_locals<'a>(&self, nodes: &'a [Server], table: &TableName) -> Result<Vec<(&'a Server, TableName)>> {
        let Some(pair) = self.pair(table)? else { return Ok(vec![(&nodes[0], table.clone())]) };
        Ok(nodes.iter().zip(pair.locals).filter_map(|(node, local)| Some((node, local?.name))).collect())
    }

    pub(super) fn local_of(&self, table: &TableName) -> Result<TableName> {
        if let Some(known) = self.locals.lock().get(table) {
            return Ok(known.clone());
        }
        let front = self.home().table(table)?.as_ref().and_then(Front::of);
        let front = front.ok_or_else(|| Error::new(format!("{table} has been dropped")).with_hint("run again"))?;
        self.locals.lock().insert(table.clone(), front.local.clone());
        Ok(front.local)
    }

    /// The front comes last, so where there is one, every shard has had its table.
    pub fn create(&self, table: &TableName, definition: &TableDefinition) -> Result<()> {
        if staging::is_staging(table) || self.home().table(table)?.is_none() {
            let local = local_name(table, definition, &format!("{:08x}", fastrand::u32(..)));
            for (index, node) in self.executors.iter().enumerate() {
                node.create(&local, definition).explain(|| format!("on shard {}", index + 1))?;
            }
            self.home()
                .execute(&self.front_sql("CREATE TABLE IF NOT EXISTS", table, &local, definition), Wait::Briefly)?;
        }
        if staging::is_staging(table) { Ok(()) } else { self.even_out(table) }
    }

    /// Runs on the first shard last, whose tables tell a later run what has been done.
    pub fn execute_everywhere(&self, sql: &str) -> Result<()> {
        self.executors.iter().rev().try_for_each(|node| node.execute(sql, Wait::Briefly))
    }

    /// On the other nodes, only a table of ours goes.
    pub fn drop_table(&self, table: &TableName) -> Result<()> {
        let front = self.home().table(table)?.as_ref().and_then(Front::of);
        for node in &self.executors[1..] {
            node.table(table)?.filter(is_ours).map_or(Ok(()), |_| node.drop_table(table))?;
        }
        self.home().drop_table(table)?;
        self.locals.lock().remove(table);
        front.map_or(Ok(()), |front| self.executors.iter().try_for_each(|node| node.drop_table(&front.local)))
    }

    /// Drops this sync's local tables that no front names, and the scratch tables of blocks that were being attached.
    pub fn sweep(&self, writer: &Writer, databases: &[String]) -> Result<()> {
        let databases = list(databases.iter().map(|database| literal(database)));
        let find = |node: &Server, condition: &str| -> Result<Vec<TableInfo>> {
            node.select(&TableInfo::query(&format!("database IN ({databases}) AND {condition}")))
        };
        let is_local = format!("match(name, '{LOCAL}(_[0-9a-f]{{8}})?(__|$)')");
        let locals = self.shards.iter().map(|shard| find(shard, &is_local)).collect::<Result<Vec<_>>>()?;
        let mut named = HashSet::new();
        for shard in &self.shards {
            named.extend(find(shard, "engine = 'Distributed'")?.iter().filter_map(Front::of).map(|front| front.local));
        }
        // Else a table that a later writer is just making would look like one without a front.
        writer.verify()?;
        let sync = &writer.store.sync;
        for (index, locals) in locals.iter().enumerate() {
            for local in locals.iter().filter(|local| !named.contains(&local.name) && Front::of(local).is_none()) {
                if staging::is_of(&local.name, sync) {
                    self.shards[index].drop_table(&local.name)?;
                } else if is_orphan_of(local, sync) {
                    self.executors.get(index).unwrap_or(self.home()).drop_table(&local.name)?;
                }
            }
        }
        Ok(())
    }
}

fn is_orphan_of(local: &TableInfo, sync: &str) -> bool {
    !local.is_view && (Mark::of(local).is_some_and(|mark| mark.sync == sync) || Companion::Previous.is(local))
}

/// A table that can be swapped gets a name that no other has had. Any other is the same for all its writers.
pub(super) fn local_name(table: &TableName, definition: &TableDefinition, unique: &str) -> TableName {
    let local = staging::target_of(table).with_suffix(LOCAL);
    if Mark::in_comment(definition).is_some() { local.with_suffix(&format!("_{unique}")) } else { local }
}
