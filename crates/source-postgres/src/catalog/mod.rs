//! What Postgres's catalog says about tables and types. Reading it takes no lock on any table.

mod layout;
mod selected;
mod size;
#[cfg(test)]
pub(crate) mod tests;
mod types;

use std::sync::Arc;

use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

use chferry_core::source::{FieldList, Stream, Updates};
use chferry_core::{DataType, Error, Field};

use crate::client::{Connection, list, literal, name};
use crate::fault::Outcome;
use crate::values::{Cell, Kind};
pub(crate) use layout::{Layout, Standing};
pub(crate) use selected::{Exclusion, Selected};
pub(crate) use size::{Size, measure, sizes};
use types::Types;

const TABLES: &str = include_str!("tables.sql");

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Table {
    pub oid: u32,
    pub schema: String,
    pub name: String,
    pub form: Form,
    pub of_extension: bool,
    pub columns: Vec<Column>,
    /// What holds its rows: the table itself, or its partitions.
    pub leaves: Vec<Leaf>,
    pub key: Option<Key>,
    /// Whether the role may select from the table as a whole, which its system columns need.
    pub is_readable: bool,
    pub hides_rows: bool,
    /// The transaction that last put it into a schema.
    pub placed_by: Option<String>,
    /// All that the database had when the table was read.
    #[serde(skip)]
    pub types: Arc<Types>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(crate) enum Form {
    #[serde(rename = "r")]
    Table,
    #[serde(rename = "p")]
    Partitioned,
    #[serde(rename = "m")]
    MaterializedView,
    #[serde(rename = "v")]
    View,
    #[serde(rename = "f")]
    Foreign,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Column {
    pub number: i16,
    pub name: String,
    pub type_oid: u32,
    pub modifier: i32,
    pub type_sql: String,
    pub dimensions: i32,
    pub not_null: bool,
    /// `s` if it is generated and stored, `v` if virtual, else empty.
    pub generated: String,
    pub is_readable: bool,
    /// The transaction that last altered it.
    pub altered_by: String,
    #[serde(skip, default = "other_kind")]
    pub kind: Kind,
    #[serde(skip, default = "unknown_type")]
    pub data_type: DataType,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Leaf {
    pub oid: u32,
    /// Its quoted name.
    pub sql: String,
    pub form: Form,
    /// It changes whenever the table is rewritten or truncated.
    pub file: u32,
    /// The table of its long values, or zero. Only an ALTER TABLE that rewrites it gives it another.
    pub toast: u32,
    /// It was created as a partition of the table, so it has had no row outside.
    pub is_native: bool,
    pub is_logged: bool,
    pub is_readable: bool,
    pub estimated_rows: i64,
    pub estimated_bytes: u64,
    pub has_full_identity: bool,
    /// The columns of the index that is its replica identity.
    pub identity: Vec<String>,
    /// The columns that were added with a value that its older rows do not store.
    pub backfilled: Vec<String>,
    /// Zero until it is measured.
    #[serde(skip)]
    pub size: Size,
}

/// The index of the replica identity, else the primary key.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Key {
    pub columns: Vec<String>,
    pub is_deferrable: bool,
}

/// The tables of these streams, or all.
pub(crate) fn read(connection: &mut Connection, streams: Option<&[&Stream]>) -> Outcome<Vec<Table>> {
    let pair = |stream: &&Stream| {
        format!("({}, {})", literal(stream.namespace.as_deref().unwrap_or_default()), literal(&stream.name))
    };
    let only = match streams {
        Some([]) => return Ok(Vec::new()),
        Some(streams) => format!("AND (n.nspname, c.relname) IN (VALUES {})", list(streams.iter().map(pair))),
        None => String::new(),
    };
    let mut tables: Vec<Table> = connection.select(&format!("{TABLES} {only} ORDER BY 2, 3"))?;
    let types = Arc::new(Types::read(connection)?);
    for column in tables.iter_mut().flat_map(|table| &mut table.columns) {
        let (kind, modifier) = types.resolve(column.type_oid, column.modifier);
        // Every value of a column that is declared with several levels would have to be rescued.
        let shown = if kind.array && column.dimensions > 1 { Kind::OTHER } else { kind };
        (column.kind, column.data_type) = (kind, shown.data_type(modifier, !column.not_null));
    }
    tables.iter_mut().for_each(|table| table.types = types.clone());
    Ok(tables)
}

impl Table {
    pub fn label(&self) -> String {
        format!("{}.{}", self.schema, self.name)
    }

    pub fn is_of(&self, stream: &Stream) -> bool {
        self.name == stream.name && Some(&self.schema) == stream.namespace.as_ref()
    }

    /// It changes whenever any column is altered.
    pub fn stamp(&self) -> u64 {
        xxh3_64(list(self.columns.iter().map(|column| &column.altered_by)).as_bytes())
    }

    pub fn sql(&self) -> String {
        format!("{}.{}", name(&self.schema), name(&self.name))
    }

    /// The table without those that inherit from it, which are streams of their own.
    pub fn only_sql(&self) -> String {
        if self.form == Form::Partitioned { self.sql() } else { format!("ONLY {}", self.sql()) }
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// Whether all its rows are in tables of this database.
    pub fn is_table(&self) -> bool {
        matches!(self.form, Form::Table | Form::Partitioned) && self.leaves.iter().all(|leaf| leaf.form == Form::Table)
    }

    pub fn stream(&self) -> Stream {
        // Until a table is first analyzed, its estimate is zero or negative.
        let is_counted = self.leaves.iter().any(|leaf| leaf.estimated_rows > 0);
        let total = |of: fn(&Leaf) -> u64| is_counted.then(|| self.leaves.iter().map(of).sum());
        Stream {
            name: self.name.clone(),
            namespace: Some(self.schema.clone()),
            fields: self
                .columns
                .iter()
                .map(|column| Field { nuance: column.kind.nuance(), ..Field::new(&column.name, column.data_type) })
                .collect(),
            fields_are: FieldList::DeclaredWhole,
            key: self.key.iter().flat_map(|key| key.columns.clone()).collect(),
            incremental: true,
            repeatable: true,
            updates: if self.is_table() { Updates::FromLog } else { Updates::Unknown },
            system: self.of_extension || !matches!(self.form, Form::Table | Form::Partitioned),
            estimated_rows: total(|leaf| leaf.estimated_rows.max(0) as u64),
            estimated_bytes: total(|leaf| leaf.estimated_bytes),
            ..Stream::default()
        }
    }

    /// Why `user` cannot read all the rows of these columns, if that is so.
    pub fn refusal_to_read<'a>(&self, mut columns: impl Iterator<Item = &'a Column>, user: &str) -> Option<Error> {
        let (label, user) = (self.label(), name(user));
        if !columns.all(|column| column.is_readable) {
            let cure = format!(
                "GRANT USAGE ON SCHEMA {} TO {user}; GRANT SELECT ON {} TO {user};",
                name(&self.schema),
                self.sql()
            );
            return Some(
                Error::new(format!("{user} may not read {label}")).with_hint(format!("run in Postgres: {cure}")),
            );
        }
        self.hides_rows.then(|| {
            Error::new(format!("row-level security may hide rows of {label} from {user}"))
                .with_hint(format!("run in Postgres: ALTER ROLE {user} BYPASSRLS;"))
        })
    }
}

impl Leaf {
    pub fn has_identity(&self) -> bool {
        self.has_full_identity || !self.identity.is_empty()
    }
}

impl Column {
    /// What a binary COPY selects for it. A cast to text would spell some types in another way than the log does.
    pub fn select_sql(&self, table: &str) -> String {
        let column = format!("{table}.{}", name(&self.name));
        if self.kind.has_binary_form() {
            column
        } else {
            format!("CASE WHEN num_nulls({column}) = 0 THEN concat({column}) END")
        }
    }

    /// The cell that [`Self::select_sql`] gave.
    #[inline(always)]
    pub fn cell<'a>(&self, value: Option<&'a [u8]>) -> Cell<'a> {
        match value {
            Some(value) if self.kind.has_binary_form() => Cell::Binary(value),
            Some(text) => Cell::Text(text),
            None => Cell::Null,
        }
    }
}

fn other_kind() -> Kind {
    Kind::OTHER
}

fn unknown_type() -> DataType {
    DataType::UNKNOWN
}
