//! The Distributed tables that give a table its name on every node.

use chferry_clickhouse::sql::{bracketed, list, literal, name, split_list, tokens};
use chferry_clickhouse::{ColumnDefinition, TableDefinition, TableInfo, TableName, Wait};
use chferry_core::{Error, Explain, Result};

use super::Cluster;
use super::route::sharding_key;
use crate::table::{is_ours, staging};

/// What a front of ours stands for.
pub(super) struct Front {
    pub cluster: String,
    pub local: TableName,
}

impl Front {
    pub fn of(table: &TableInfo) -> Option<Self> {
        Self::of_any(table).filter(|_| is_ours(table))
    }

    /// Also for a Distributed table that is not ours.
    pub fn of_any(table: &TableInfo) -> Option<Self> {
        let definition = &table.definition;
        let arguments = bracketed(&definition.engine).filter(|_| definition.engine_name() == "Distributed");
        let mut arguments = split_list(arguments?.0).into_iter().filter_map(|it| Some(tokens(it).next()?.unquoted()));
        Some(Self { cluster: arguments.next()?, local: TableName::new(arguments.next()?, arguments.next()?) })
    }
}

impl Cluster {
    pub(super) fn front(&self, table: &TableName) -> Result<Option<Front>> {
        Ok(self.home().table(table)?.as_ref().and_then(Front::of))
    }

    /// `verb` starts the statement. The local table must exist, since the columns are taken from it.
    pub(super) fn front_sql(
        &self,
        verb: &str,
        table: &TableName,
        local: &TableName,
        definition: &TableDefinition,
    ) -> String {
        let arguments = [&self.name, &local.database, &local.name].map(|argument| literal(argument));
        format!(
            "{verb} {} AS {}\nENGINE = Distributed({}, {})\nCOMMENT {}",
            self.home().place(table),
            local.sql(),
            list(arguments),
            sharding_key(definition),
            literal(&definition.comment)
        )
    }

    /// Finishes whatever was changed on only some nodes: gives every shard and the first front all the columns, and
    /// every other node that front.
    pub fn even_out(&self, table: &TableName) -> Result<()> {
        self.locals.lock().remove(table);
        let Some(pair) = self.pair(table)? else { return Ok(()) };
        let Some(model) = pair.model() else { return Ok(()) };
        for (node, local) in self.executors.iter().zip(&pair.locals) {
            // One executor may speak for all shards.
            let lagging =
                if node.speaks_for_all() { pair.locals.iter().flatten().collect() } else { Vec::from_iter(local) };
            for local in lagging {
                let mut actions = additions(&local.definition, model, ColumnDefinition::sql);
                // We retype nothing else.
                if staging::is_staging(table) {
                    actions.extend(retypings(&local.definition, model));
                }
                actions
                    .chunks(200)
                    .try_for_each(|lot| node.alter(&local.name, &lot.join(", "), Wait::AsLongAsItTakes))?;
            }
        }
        let front = &pair.front.definition;
        let mut actions = additions(front, model, front_column);
        actions.extend(retypings(front, model));
        actions.extend((front.comment != model.comment).then(|| format!("MODIFY COMMENT {}", literal(&model.comment))));
        actions.chunks(200).try_for_each(|lot| self.home().alter(table, &lot.join(", "), Wait::Briefly))?;
        if staging::is_staging(table) {
            return Ok(());
        }
        for (index, node) in
            self.executors.iter().enumerate().skip(1).filter(|(index, _)| pair.locals[*index].is_some())
        {
            let is_copy = |found: &TableInfo| {
                let columns = |table: &TableDefinition| {
                    Vec::from_iter(table.columns.iter().map(|it| (it.name.clone(), it.type_name.clone())))
                };
                Front::of(found).is_some_and(|front| front.local == pair.local)
                    && (&found.definition.comment, columns(&found.definition)) == (&model.comment, columns(model))
            };
            match node.table(table)? {
                Some(found) if is_copy(&found) => {}
                Some(found) if Front::of(&found).is_none() => return Err(taken_on(index, table)),
                _ => node
                    .execute(&self.front_sql("CREATE OR REPLACE TABLE", table, &pair.local, model), Wait::Briefly)
                    .explain(|| format!("cannot create {table} on shard {}", index + 1))?,
            }
        }
        Ok(())
    }
}

pub(super) fn taken_on(shard: usize, table: &TableName) -> Error {
    Error::usage(format!(
        "shard {} has a table {table} of its own, and chferry needs that name on every node",
        shard + 1
    ))
    .with_hint("rename or drop it there, or choose another table with --into")
}

fn additions(table: &TableDefinition, model: &TableDefinition, spell: fn(&ColumnDefinition) -> String) -> Vec<String> {
    let missing = model.columns.iter().enumerate().filter(|(_, column)| table.column(&column.name).is_none());
    let add = |(index, column): (usize, _)| match index.checked_sub(1) {
        Some(before) => {
            format!("ADD COLUMN IF NOT EXISTS {} AFTER {}", spell(column), name(&model.columns[before].name))
        }
        None => format!("ADD COLUMN IF NOT EXISTS {} FIRST", spell(column)),
    };
    missing.map(add).collect()
}

fn retypings(table: &TableDefinition, model: &TableDefinition) -> Vec<String> {
    let differs = |new: &&ColumnDefinition| table.column(&new.name).is_some_and(|old| old.type_name != new.type_name);
    let modify = |column: &ColumnDefinition| format!("MODIFY COLUMN {} {}", name(&column.name), column.type_name);
    model.columns.iter().filter(differs).map(modify).collect()
}

/// A Distributed table stores nothing, so it takes no TTL.
fn front_column(column: &ColumnDefinition) -> String {
    let ttl = tokens(&column.rest).find(|token| token.depth == 0 && token.text == "TTL");
    ColumnDefinition { rest: column.rest[..ttl.map_or(column.rest.len(), |ttl| ttl.start)].into(), ..column.clone() }
        .sql()
}
