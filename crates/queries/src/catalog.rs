//! The server's tables as they were within the last second, and its databases.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use chferry_clickhouse::sql::{bracketed, list, literal, split_list, tokens};
use chferry_clickhouse::{TableDefinition, TableName};
use parking_lot::Mutex;

use crate::Result;
use crate::runner::Runner;

const TABLES_LAST: Duration = Duration::from_secs(1);
const DATABASES_LAST: Duration = Duration::from_secs(60);
const LOCAL_ENGINES: [&str; 5] = ["Atomic", "Memory", "Ordinary", "Replicated", "Shared"];
const SERVERS_OWN: [&str; 3] = ["INFORMATION_SCHEMA", "information_schema", "system"];

pub(crate) struct Catalog {
    begun: Instant,
    databases: Mutex<Option<(Instant, Arc<Databases>)>>,
    tables: Mutex<HashMap<TableName, Arc<Entry>>>,
    absent: Mutex<HashSet<TableName>>,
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
    pub fn new() -> Self {
        Self { begun: Instant::now(), databases: Mutex::default(), tables: Mutex::default(), absent: Mutex::default() }
    }

    /// What of it can still be trusted, if that is not all.
    pub fn aged(&self) -> Option<Self> {
        let databases = || self.databases.lock().clone().filter(|(read, _)| read.elapsed() < DATABASES_LAST);
        (self.begun.elapsed() >= TABLES_LAST).then(|| Self { databases: Mutex::new(databases()), ..Self::new() })
    }

    /// Whether `name` starts as `DB.TABLE` does, with a database that was not there when they were listed.
    pub fn lacks_database_of(&self, name: &str) -> bool {
        let known = self.databases.lock();
        name.split_once('.').zip(known.as_ref()).is_some_and(|((database, _), (_, all))| !all.contains_key(database))
    }

    pub fn forget_databases(&self) {
        *self.databases.lock() = None;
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

    /// Of the tables that one name may mean, those that are worth asking for. A name that means none is always asked
    /// for again, so that a new table is never taken for a name of the query's own.
    pub fn narrow(&self, mut meanings: Vec<TableName>) -> Vec<TableName> {
        if meanings.iter().any(|table| self.tables.lock().contains_key(table)) {
            let tables = self.tables.lock();
            meanings.retain(|table| tables.contains_key(table) || !self.absent.lock().contains(table));
        }
        meanings
    }

    /// Those of `names` that exist, in their order.
    pub fn tables(&self, runner: &Runner, names: &[TableName]) -> Result<Vec<Arc<Entry>>> {
        let missing = Vec::from_iter(names.iter().filter(|name| !self.tables.lock().contains_key(name)));
        if !missing.is_empty() {
            let databases = list(missing.iter().map(|table| literal(&table.database)));
            let tables = list(missing.iter().map(|table| literal(&table.name)));
            self.load(runner, &format!("database IN ({databases}) AND name IN ({tables})"))?;
            let absent = Vec::from_iter(missing.into_iter().filter(|name| !self.tables.lock().contains_key(name)));
            self.absent.lock().extend(absent.into_iter().cloned());
        }
        let tables = self.tables.lock();
        Ok(names.iter().filter_map(|name| tables.get(name).cloned()).collect())
    }

    fn load(&self, runner: &Runner, condition: &str) -> Result<()> {
        let rows = runner.look_up(&format!(
            "SELECT database, name, engine, engine_full, create_table_query, comment, as_select FROM system.tables \
             WHERE {condition}"
        ))?;
        let entry = |[database, name, engine, engine_full, create, comment, select]: [String; 7]| {
            let definition = TableDefinition::parse(&create, &engine_full, &comment);
            Arc::new(Entry { name: TableName::new(database, name), engine, definition, create, select })
        };
        self.tables.lock().extend(rows.into_iter().map(entry).map(|entry| (entry.name.clone(), entry)));
        Ok(())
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
