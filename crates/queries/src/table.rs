//! The table of a request: where its current rows are, and which columns say when and which.

use std::sync::Arc;

use chferry_clickhouse::sql::{name, split_list, tokens};
use chferry_clickhouse::{Clause, ColumnDefinition, ColumnType, TableInfo, TableName};
use chferry_core::Scalar;
use serde::Deserialize;

use crate::catalog::Entry;
use crate::session::Session;
use crate::{Error, Result};

const COMMENT_PREFIX: &str = "chferry/1 ";
const CURRENT_VIEW: (&str, &str) = ("__current", "chferry/1 \"current\"");
const LONGEST_NAME: usize = 600;

pub(crate) struct Table {
    /// What is read: the table, or its view of current rows.
    source: Arc<Entry>,
    storage: Arc<Entry>,
    mark: Mark,
}

#[derive(Clone, Copy)]
pub(crate) struct Column<'a>(&'a ColumnDefinition);

/// What a sync or a pool wrote into the table's comment.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Mark {
    mode: String,
    key: Vec<String>,
    pool: PoolMark,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PoolMark {
    timestamp: Option<String>,
    unique_id: Option<String>,
}

impl Session<'_> {
    pub(crate) fn open(&mut self, text: &str) -> Result<Table> {
        if text.len() > LONGEST_NAME {
            return Err(Error::invalid("table", "no table has so long a name"));
        }
        let meanings = quoted_name(text).into_iter().chain(self.meanings(text));
        // The most likely meaning ends the search, which then costs nothing the second time.
        let mut found = meanings.map(|table| self.admit_tables("table", vec![table], 0).map(|mut found| found.pop()));
        let entry = found.find_map(Result::transpose).ok_or_else(|| Error::no_table("table", text))??;
        drop(found);
        let entry = self.behind_current_view(entry)?;
        let storage = self.storage(&entry)?;
        let comment =
            [&entry, &storage].map(|table| &table.definition.comment).into_iter().find(|text| !text.is_empty());
        let comment = comment.map_or("", String::as_str);
        let mark: Mark =
            serde_json::from_str(comment.strip_prefix(COMMENT_PREFIX).unwrap_or(comment)).unwrap_or_default();
        let view = if matches!(&*mark.mode, "dedup" | "history") { self.current_view(&entry.name)? } else { None };
        let source = view.unwrap_or(entry);
        self.admit_entry("table", &source, 0)?;
        self.hide_tombstones(&source)?;
        Ok(Table { source, storage, mark })
    }

    fn current_view(&self, table: &TableName) -> Result<Option<Arc<Entry>>> {
        Ok(self.entry(table.with_suffix(CURRENT_VIEW.0))?.filter(|view| is_current_view(view)))
    }

    /// The table knows the key, which its view does not.
    fn behind_current_view(&self, entry: Arc<Entry>) -> Result<Arc<Entry>> {
        let table = entry.name.name.strip_suffix(CURRENT_VIEW.0).filter(|_| is_current_view(&entry));
        let table = table.map(|table| self.entry(TableName::new(&entry.name.database, table))).transpose()?;
        Ok(table.flatten().unwrap_or(entry))
    }
}

fn is_current_view(entry: &Entry) -> bool {
    entry.definition.comment == CURRENT_VIEW.1
}

/// As the rest of chferry prints names that need quotes.
fn quoted_name(text: &str) -> Option<TableName> {
    match Vec::from_iter(tokens(text))[..] {
        [database, dot, table] if dot.text == "." && (database.is_quoted_name() || table.is_quoted_name()) => {
            Some(TableName::new(database.unquoted(), table.unquoted()))
        }
        _ => None,
    }
}

/// The condition that live rows meet, where FINAL leaves deleted ones.
pub(crate) fn tombstone_filter(table: &Entry) -> Option<String> {
    let marks = [
        ("_propel_is_deleted", "NOT ifNull(_propel_is_deleted, false)"),
        ("_ab_cdc_deleted_at", "_ab_cdc_deleted_at IS NULL"),
    ];
    let applies = |column: &str| {
        table
            .definition
            .column(column)
            .is_some_and(|column| column.name.starts_with("_propel") || Column(column).is_nullable())
    };
    let conditions = Vec::from_iter(marks.iter().filter(|mark| applies(mark.0)).map(|mark| mark.1));
    (table.engine.contains("Replacing") && !conditions.is_empty()).then(|| conditions.join(" AND "))
}

impl Table {
    /// Knows the columns, and nothing else.
    pub fn bare(table: &TableInfo) -> Self {
        let (name, definition) = (table.name.clone(), table.definition.clone());
        let [engine, create, select] = Default::default();
        let entry = Arc::new(Entry { name, engine, definition, create, select });
        Self { source: Arc::clone(&entry), storage: entry, mark: Mark::default() }
    }

    pub fn sql(&self) -> String {
        self.source.name.sql()
    }

    pub fn column(&self, field: &str, name: &str) -> Result<Column<'_>> {
        self.find(name).ok_or_else(|| {
            let known = Vec::from_iter(self.columns().take(50).map(Column::name)).join(", ");
            Error::invalid(field, format!("{} has no column {name:?}; it has {known}", self.source.name))
        })
    }

    fn find(&self, name: &str) -> Option<Column<'_>> {
        self.source.definition.column(name).map(Column)
    }

    fn columns(&self) -> impl Iterator<Item = Column<'_>> {
        self.source.definition.columns.iter().map(Column)
    }

    /// The columns that the sort key names outright.
    pub fn sort_key(&self) -> Vec<Column<'_>> {
        let key = self.storage.definition.clauses.get(&Clause::OrderBy).map_or("", String::as_str);
        let key = key.strip_prefix('(').and_then(|key| key.strip_suffix(')')).unwrap_or(key);
        let only_word = |part| tokens(part).next().filter(|word| word.text == part);
        split_list(key).into_iter().filter_map(|part| self.find(&only_word(part)?.unquoted())).collect()
    }

    /// The column that time ranges use unless told otherwise. Between several of the source's own, we do not guess.
    pub fn timestamp(&self) -> Option<Column<'_>> {
        let declared = self.mark.pool.timestamp.as_deref().into_iter();
        let declared =
            declared.chain(["_airbyte_extracted_at", "_propel_received_at"]).find_map(|name| self.find(name));
        declared.or_else(|| self.sort_key().into_iter().find(|column| column.is_time())).or_else(
            || match Vec::from_iter(self.columns().filter(|column| column.is_time() && column.name() != "__synced_at"))
                [..]
            {
                [] => self.find("__synced_at"),
                [only] => Some(only),
                _ => None,
            },
        )
    }

    /// The one column that tells a record from the others.
    pub fn unique_id(&self) -> Option<Column<'_>> {
        if let Some(column) = &self.mark.pool.unique_id {
            return self.find(column);
        }
        let is_keyed = self.storage.engine.contains("Replacing");
        match (&self.mark.key[..], &self.sort_key()[..]) {
            ([field], _) if self.find(field).is_some() => self.find(field),
            ([] | [_], [only]) if is_keyed => Some(*only),
            ([], _) => self.find("_airbyte_raw_id"),
            _ => None,
        }
    }
}

impl<'a> Column<'a> {
    pub fn name(self) -> &'a str {
        &self.0.name
    }

    pub fn type_name(self) -> &'a str {
        &self.0.type_name
    }

    pub fn sql(self) -> String {
        name(&self.0.name)
    }

    /// `None` for arrays, maps and the like.
    pub fn scalar(self) -> Option<Scalar> {
        let found = ColumnType::parse(self.type_name())?.data_type;
        (!found.array).then_some(found.scalar)
    }

    pub fn is_date(self) -> bool {
        matches!(self.scalar(), Some(Scalar::Date | Scalar::Date32))
    }

    pub fn is_time(self) -> bool {
        self.is_date() || matches!(self.scalar(), Some(Scalar::DateTime | Scalar::DateTime64 { .. }))
    }

    fn is_nullable(self) -> bool {
        ColumnType::parse(self.type_name()).is_some_and(|found| found.data_type.nullable)
    }
}
