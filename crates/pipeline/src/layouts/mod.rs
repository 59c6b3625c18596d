//! Layouts: what a table looks like, as data. A new one is a file with its [`Design`], and a name in [`Layout`].

mod airbyte;
mod plain;
mod propel;

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use chferry_clickhouse::{TableDefinition, TableName};
use chferry_core::{DataType, Field, Palette};

use crate::table::Mark;

/// The fields by which Airbyte's sources tell of changes. A log's changes get them too, in a layout with a palette.
pub(crate) const CHANGED_AT: &str = "_ab_cdc_updated_at";
pub(crate) const DELETED_AT: &str = "_ab_cdc_deleted_at";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    /// The source's own names, and types that lose nothing
    #[default]
    Plain,
    /// The tables of Airbyte's ClickHouse destination, version 2
    Airbyte,
    /// The tables of Propel's Data Pools
    Propel,
}

pub(crate) struct Design {
    /// They stand first, in place of the plain layout's `__rescued` and `__synced_at`. Each has its type.
    pub columns: &'static [(&'static str, &'static str, Filling)],
    /// SQL that picks the rows with a value that did not fit, if they are marked.
    pub rescued_where: Option<&'static str>,
    /// `None` allows every type.
    pub palette: Option<&'static Palette>,
    /// Whether the type of a time names its zone.
    pub states_zone: bool,
    pub names: Names,
    /// Of a table that keeps every row. If it is empty: the stream's key, else a timestamp.
    pub sort_key: &'static [&'static str],
    /// What ranks a key's rows where the cursor cannot. `None` leaves all ranking to `__version`.
    pub fallback_version: Option<&'static str>,
    /// Whether a field that comes after the table was made gets a column.
    pub adds_new_fields: bool,
}

/// What a layout's own column holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Filling {
    /// A new UUID, which sorts by time.
    RawId,
    /// When the source read the record, if it says; else as `ReceivedAt`.
    ExtractedAt,
    ReceivedAt,
    /// JSON: the job, the values that were nulled, and their originals.
    Meta,
    Generation,
    /// The whole record, with the row's `RawId` and `ExtractedAt`.
    Payload,
}

pub(crate) struct Names {
    /// For the name of a stream or a namespace.
    pub clean: fn(&str) -> String,
    /// Whether the Airbyte destination makes a database of each namespace.
    pub namespace_databases: bool,
    /// Namespaces that are left out of a table's name.
    pub unspoken_namespaces: &'static [&'static str],
    /// Another name for a stream whose table an earlier stream has. `None` refuses the two.
    pub second_table: Option<fn(&TableName, &str) -> String>,
    pub column: fn(&Field, &Taken<'_>) -> String,
}

/// The names that a new column must stay clear of.
pub(crate) struct Taken<'a> {
    pub table: &'a TableDefinition,
    /// Whether another field has this name, with a column yet or not.
    pub by_field: &'a dyn Fn(&str) -> bool,
}

impl Layout {
    pub(crate) fn design(self) -> &'static Design {
        match self {
            Self::Plain => &plain::DESIGN,
            Self::Airbyte => &airbyte::DESIGN,
            Self::Propel => &propel::DESIGN,
        }
    }

    /// What the layout makes of the name of a stream or a namespace.
    pub fn clean_name(self, name: &str) -> String {
        (self.design().names.clean)(name)
    }

    pub fn has_namespace_databases(self) -> bool {
        self.design().names.namespace_databases
    }

    pub(crate) fn is_plain(&self) -> bool {
        *self == Self::Plain
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no layout is hidden").get_name())
    }
}

impl Design {
    /// A table that is not ours has the plain layout.
    pub fn of(table: &TableDefinition) -> &'static Self {
        Mark::in_comment(table).map(|mark| mark.arrangement.layout).unwrap_or_default().design()
    }

    pub fn column(&self, filling: Filling) -> Option<&'static str> {
        self.columns.iter().find(|(.., other)| *other == filling).map(|(name, ..)| *name)
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.columns.iter().any(|(own, ..)| *own == name)
    }

    /// Where the original of a value that did not fit is kept.
    pub fn rescues_into(&self) -> &'static str {
        self.column(Filling::Meta).or(self.column(Filling::Payload)).unwrap_or(crate::table::RESCUED)
    }

    pub fn type_name(&self, data_type: DataType) -> String {
        let name = chferry_clickhouse::type_name(data_type);
        if self.states_zone { name } else { name.replace(", 'UTC'", "") }
    }
}
