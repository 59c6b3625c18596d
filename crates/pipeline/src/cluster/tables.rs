//! Looking at and making a pair as one table.

use std::collections::HashMap;

use chferry_clickhouse::{Spread, TableDefinition, TableInfo, TableName, Wait};
use chferry_core::{Error, Explain, Result};

use super::Cluster;
use super::fronts::Front;
use crate::server::Server;
use crate::table::{Mark, lacks_window, staging};

pub(super) const LOCAL: &str = "__local";

pub(super) struct Pair {
    /// On the first shard.
    pub front: TableInfo,
    pub local: TableName,
    /// By shard.
    pub locals: Vec<Option<TableInfo>>,
}

impl Pair {
    /// Columns are never dropped, and changed in the shards' order, so the first of the widest is the latest.
    pub fn model(&self) -> Option<&TableDefinition> {
        self.locals.iter().flatten().map(|local| &local.definition).rev().max_by_key(|table| table.columns.len())
    }

    fn into_table(self) -> TableInfo {
        let mut definition = self.model().unwrap_or(&self.front.definition).clone();
        if let Some(forgetful) = self.locals.iter().flatten().find(|local| lacks_window(&local.definition)) {
            definition.settings.clone_from(&forgetful.definition.settings);
        }
        let all = || self.locals.iter().flatten().chain([&self.front]);
        let mut views = Vec::from_iter(all().flat_map(|table| table.views.iter().cloned()));
        views.sort();
        views.dedup();
        let spread = Spread {
            local: self.local.clone(),
            missing_on: self.locals.iter().position(Option::is_none).map(|index| index + 1),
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
        let front =
            self.front(table)?.ok_or_else(|| Error::new(format!("{table} has been dropped")).with_hint("run again"))?;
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
}

/// A table that can be swapped gets a name that no other has had. Any other is the same for all its writers.
pub(super) fn local_name(table: &TableName, definition: &TableDefinition, unique: &str) -> TableName {
    let local = staging::target_of(table).with_suffix(LOCAL);
    if Mark::in_comment(definition).is_some() { local.with_suffix(&format!("_{unique}")) } else { local }
}
