//! The destination, for work on its tables that is no sync: it gets the same patience and the same promises.

use serde::de::DeserializeOwned;

use chferry_clickhouse::sql::{literal, name};
use chferry_clickhouse::{Client, ColumnDefinition, ServerError, TableDefinition, TableInfo, TableName, Verdict, Wait};
use chferry_core::{Context, Error, Result};

use crate::server::{Failure, Server};
use crate::table::{self, Companion, Mark, STREAM, column_of_field, has_system_column};
use crate::{Destination, Mode};

pub struct Session {
    pub(crate) server: Server,
}

impl Session {
    /// With `is_patient`, passing trouble is waited out until a stop is requested, so any other error is final.
    pub fn open(destination: &Destination, context: &Context, is_patient: bool) -> Result<Self> {
        Server::connect(destination, context, is_patient).map(|server| Self { server })
    }

    pub fn context(&self) -> &Context {
        &self.server.context
    }

    pub fn select<T: DeserializeOwned>(&self, sql: &str) -> Result<Vec<T>> {
        self.attempt(|client| client.select(sql, ""))
    }

    /// Runs a statement that does no harm twice.
    pub fn execute(&self, sql: &str) -> Result<()> {
        self.attempt(|client| client.execute(sql, "", Wait::AsLongAsItTakes))
    }

    /// Repeats `requests` while trouble may pass. If the server objects to them, that is a wrong call.
    pub fn attempt<T>(&self, mut requests: impl FnMut(&Client) -> Result<T, ServerError>) -> Result<T> {
        self.server.persist(|| requests(&self.server.client).map_err(blame_caller))
    }

    pub fn table(&self, table: &TableName) -> Result<Option<TableInfo>> {
        self.server.table(table)
    }

    /// Creates the table, and its database, unless they exist.
    pub fn create(&self, table: &TableName, definition: &TableDefinition) -> Result<()> {
        self.create_database(&table.database)?;
        self.execute(&definition.create_sql(table))
    }

    /// Only if it is missing: a user may have rights on it but not the right to create it.
    pub fn create_database(&self, database: &str) -> Result<()> {
        let count = format!("SELECT count() AS value FROM system.databases WHERE name = {}", literal(database));
        match self.server.select_value::<u64>(&count)? {
            0 => self.execute(&format!("CREATE DATABASE IF NOT EXISTS {}", name(database))),
            _ => Ok(()),
        }
    }

    pub fn drop_table(&self, table: &TableName) -> Result<()> {
        self.server.drop_table(table)
    }

    /// Makes a table honour tokens, if it does not.
    pub fn give_window(&self, table: &TableInfo) -> Result<()> {
        if table::lacks_window(&table.definition) { self.execute(&table::window_sql(table)) } else { Ok(()) }
    }

    /// Brings `TABLE__current` up to the table's columns, if a sync made one.
    pub fn refresh_current_view(&self, table: &TableName) -> Result<()> {
        let view = self.table(&table.with_suffix(Companion::Current.suffix()))?;
        match (self.table(table)?, view.filter(|view| Companion::Current.is(view))) {
            (Some(table), Some(view)) => {
                table::ensure_current_view(&self.server, &table.name, &table.definition, Some(&view))
            }
            _ => Ok(()),
        }
    }
}

pub(crate) fn blame_caller(error: ServerError) -> Failure {
    match error.code().is_some() && error.verdict() == Verdict::Stop {
        true => Error::usage(error.to_string()).into(),
        false => error.into(),
    }
}

/// Whether a sync would write to this very table, and not to one whose name it has shortened or filled in.
pub fn can_sync_into(table: &TableName) -> bool {
    table::naming::table_name(&table.name) == table.name && !table.sql().contains("{namespace}")
}

/// Whether a sync built the table.
pub fn is_synced(table: &TableInfo) -> bool {
    Mark::of(table).is_some()
}

/// The columns that tell one key from another, if this is a history table.
pub fn history_key(table: &TableInfo) -> Option<Vec<String>> {
    let mark = Mark::of(table).filter(|mark| mark.mode == Mode::History)?;
    let columns = column_of_field(&table.definition);
    let key = mark.key.iter().filter_map(|field| Some(columns.get(field)?.name.clone()));
    Some(has_system_column(&table.definition, STREAM).then(|| STREAM.into()).into_iter().chain(key).collect())
}

/// The column by which a sync tells whether a block has landed. `adds_up` says that merges join rows into one.
pub fn batch_column(adds_up: bool) -> ColumnDefinition {
    let column = table::system_column(table::BATCH);
    if adds_up { ColumnDefinition { type_name: table::MERGED_BATCH_TYPE.into(), ..column } } else { column }
}

/// Makes a new table honour tokens and keep what it has acknowledged.
pub fn make_durable(table: &mut TableDefinition) {
    table::make_durable(table);
}
