//! The server's databases and tables, as they were within the last second.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chferry_clickhouse::sql::{bracketed, list, literal, split_list, tokens};
use chferry_clickhouse::{TableDefinition, TableName};
use parking_lot::Mutex;

use crate::Result;
use crate::runner::Runner;

const LIFETIME: Duration = Duration::from_secs(1);
const LOCAL_ENGINES: [&str; 5] = ["Atomic", "Memory", "Ordinary", "Replicated", "Shared"];
const SERVERS_OWN: [&str; 3] = ["INFORMATION_SCHEMA", "information_schema", "system"];

#[derive(Default)]
pub(crate) struct Catalog {
    databases: Mutex<Option<(Instant, Arc<Databases>)>>,
    /// Only those that exist, so that a new table is never taken for none.
    tables: Mutex<HashMap<TableName, Arc<Entry>>>,
}

pub(crate) type Databases = HashMap<String, Holds>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Holds {
    Data,
    /// ClickHouse's own records, or a window on files or another server. Even listing its tables may reach out.
    SomethingElse,
}

pub(crate) struct Entry {
    pub name: TableName,
    pub engine: String,
    pub definition: TableDefinition,
    pub create: String,
    /// Of a view.
    pub select: String,
}

impl Catalog {
    pub fn is_recent(&self) -> bool {
        self.databases.lock().as_ref().is_some_and(|(read, _)| read.elapsed() < LIFETIME)
    }

    pub fn databases(&self, runner: &Runner) -> Result<Arc<Databases>> {
        if let Some((_, databases)) = &*self.databases.lock() {
            return Ok(Arc::clone(databases));
        }
        let judge = |[name, engine]: [String; 2]| {
            let is_data = LOCAL_ENGINES.contains(&&*engine) && !SERVERS_OWN.contains(&&*name);
            (name, if is_data { Holds::Data } else { Holds::SomethingElse })
        };
        let rows = runner.look_up("SELECT name, engine FROM system.databases")?;
        let databases = Arc::new(rows.into_iter().map(judge).collect());
        *self.databases.lock() = Some((Instant::now(), Arc::clone(&databases)));
        Ok(databases)
    }

    /// Those of `names` that exist, in their order.
    pub fn tables(&self, runner: &Runner, names: &[TableName]) -> Result<Vec<Arc<Entry>>> {
        let missing = Vec::from_iter(names.iter().filter(|name| !self.tables.lock().contains_key(name)));
        if !missing.is_empty() {
            let databases = list(missing.iter().map(|table| literal(&table.database)));
            let tables = list(missing.iter().map(|table| literal(&table.name)));
            self.load(runner, &format!("database IN ({databases}) AND name IN ({tables})"))?;
        }
        let tables = self.tables.lock();
        Ok(names.iter().filter_map(|name| tables.get(name).cloned()).collect())
    }

    pub fn load(&self, runner: &Runner, condition: &str) -> Result<Vec<Arc<Entry>>> {
        let rows = runner.look_up(&format!(
            "SELECT database, name, engine, engine_full, create_table_query, comment, as_select FROM system.tables \
             WHERE {condition}"
        ))?;
        let entry = |[database, name, engine, engine_full, create, comment, select]: [String; 7]| {
            let definition = TableDefinition::parse(&create, &engine_full, &comment);
            Arc::new(Entry { name: TableName::new(database, name), engine, definition, create, select })
        };
        let entries = Vec::from_iter(rows.into_iter().map(entry));
        self.tables.lock().extend(entries.iter().map(|entry| (entry.name.clone(), Arc::clone(entry))));
        Ok(entries)
    }
}

impl Entry {
    /// The table whose rows a Distributed table or a materialized view shows.
    pub fn target(&self) -> Option<TableName> {
        let words = |text| Vec::from_iter(tokens(text).filter(|token| token.depth == 0));
        match self.engine.as_str() {
            "Distributed" => {
                let arguments = split_list(bracketed(&self.definition.engine)?.0);
                let argument = |place: usize| match words(arguments.get(place)?)[..] {
                    [only] => Some(only.unquoted()),
                    _ => None,
                };
                Some(TableName::new(argument(1)?, argument(2)?))
            }
            "MaterializedView" => words(&self.create).windows(4).find_map(|words| match words {
                [to, database, dot, name] if (to.text, dot.text) == ("TO", ".") => {
                    Some(TableName::new(database.unquoted(), name.unquoted()))
                }
                _ => None,
            }),
            _ => None,
        }
    }
}
