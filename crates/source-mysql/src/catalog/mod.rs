//! What `information_schema` says about tables.

mod column;
mod selected;

use std::collections::BTreeMap;

use chferry_core::source::{FieldList, Stream, Updates};
use chferry_core::{Error, Field, Nuance};
use chferry_database::text::list;

use crate::client::{Connection, TextRow, literal, name};
use crate::fault::{Fault, Outcome, code};
pub(crate) use column::Column;
pub(crate) use selected::describe;
pub use selected::{Notes, Selected};

const SYSTEM_DATABASES: &str = "'information_schema', 'mysql', 'performance_schema', 'sys'";

/// A database and a table in it.
pub(crate) type TableName = (String, String);

#[derive(Clone, Default)]
pub(crate) struct Table {
    pub name: TableName,
    pub is_view: bool,
    pub columns: Vec<Column>,
    /// The primary key, else a unique index without nulls.
    pub key: Vec<String>,
    /// The key's index has whole values in rising order, so it can be read in ranges.
    pub is_key_ordered: bool,
    pub estimated_rows: Option<u64>,
    estimated_bytes: Option<u64>,
}

/// The tables of one database or of all, in the order of their names. `only` narrows them down, but may leave more.
pub(crate) fn read(connection: &mut Connection, database: Option<&str>, only: Option<&[&str]>) -> Outcome<Vec<Table>> {
    let mut scope = match database {
        Some(_) => "TABLE_SCHEMA = DATABASE()".to_owned(),
        None => format!("TABLE_SCHEMA NOT IN ({SYSTEM_DATABASES})"),
    };
    if let Some(names) = only {
        scope += &format!(" AND TABLE_NAME IN ({})", list([""].iter().chain(names).map(|name| literal(name))));
    }
    let mut select = |cells: &str, from: &str, more: &str| {
        let sql =
            format!("SELECT TABLE_SCHEMA, TABLE_NAME, {cells} FROM information_schema.{from} WHERE {scope} {more}");
        Outcome::Ok(connection.query(&sql)?.into_iter().map(split_name))
    };
    let mut tables = BTreeMap::new();
    for (name, row) in select("TABLE_TYPE, TABLE_ROWS, DATA_LENGTH", "TABLES", "AND TABLE_TYPE <> 'SEQUENCE'")? {
        let [kind, rows, bytes] = row.try_into().map_err(|_| Fault::malformed())?;
        let (estimated_rows, estimated_bytes) = (rows.parse().ok(), bytes.parse().ok());
        let table =
            Table { name, is_view: kind.ends_with("VIEW"), estimated_rows, estimated_bytes, ..Table::default() };
        tables.insert(table.name.clone(), table);
    }
    for (name, row) in select(Column::CELLS, "COLUMNS", "ORDER BY ORDINAL_POSITION")? {
        let column = Column::new(row.try_into().map_err(|_| Fault::malformed())?);
        tables.entry(name).and_modify(|table| table.columns.push(column));
    }
    let mut indexes = BTreeMap::<_, Vec<_>>::new();
    let cells = "INDEX_NAME, COLUMN_NAME, SUB_PART IS NULL AND COLLATION <=> 'A'";
    for (name, row) in select(cells, "STATISTICS", "AND NON_UNIQUE = 0 ORDER BY SEQ_IN_INDEX")? {
        let [index, column, is_ordered] = row.try_into().map_err(|_| Fault::malformed())?;
        indexes.entry((name, index != "PRIMARY", index)).or_default().push((column, is_ordered == "1"));
    }
    for ((name, ..), parts) in indexes {
        let Some(table) = tables.get_mut(&name).filter(|table| table.key.is_empty()) else { continue };
        if parts.iter().all(|(name, _)| table.column(name).is_some_and(|column| !column.is_nullable)) {
            table.is_key_ordered = parts.iter().all(|(_, is_ordered)| *is_ordered);
            table.key = parts.into_iter().map(|(name, _)| name).collect();
        }
    }
    Ok(tables.into_values().filter(|table| !table.columns.is_empty()).collect())
}

/// Nulls become empty.
fn split_name(row: TextRow) -> (TableName, Vec<String>) {
    let mut cells = row.into_iter().map(Option::unwrap_or_default);
    ((cells.next().unwrap_or_default(), cells.next().unwrap_or_default()), cells.collect())
}

/// The session's account, as GRANT names it.
pub(crate) fn account(connection: &mut Connection) -> Outcome<String> {
    let account = connection.value("SELECT CURRENT_USER()")?.unwrap_or_default();
    let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
    Ok(format!("{}@{}", literal(user), literal(host)))
}

impl Table {
    pub fn label(&self) -> String {
        format!("{}.{}", self.name.0, self.name.1)
    }

    pub fn sql(&self) -> String {
        format!("{}.{}", name(&self.name.0), name(&self.name.1))
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn stream(&self, in_default_namespace: bool) -> Stream {
        let field = |column: &Column| Field {
            nuance: column.definition.starts_with("datetime").then_some(Nuance::Zoneless),
            ..Field::new(&column.name, column.data_type(self.key.contains(&column.name)))
        };
        Stream {
            name: self.name.1.clone(),
            namespace: Some(self.name.0.clone()),
            in_default_namespace,
            fields: self.columns.iter().map(field).collect(),
            fields_are: FieldList::DeclaredWhole,
            key: self.key.clone(),
            incremental: true,
            repeatable: true,
            updates: if self.is_view { Updates::Unknown } else { Updates::FromLog },
            system: self.is_view,
            estimated_rows: self.estimated_rows,
            estimated_bytes: self.estimated_bytes,
            ..Stream::default()
        }
    }

    /// Why the session cannot read every column, if that is so. The catalog hides those that it has no right on.
    pub fn refusal_to_read(&self, connection: &mut Connection) -> Outcome<Option<Error>> {
        match connection.execute(&format!("SELECT * FROM {} LIMIT 0", self.sql())) {
            Err(fault) if fault.has_code(code::TABLE_DENIED) || fault.has_code(code::COLUMN_DENIED) => {
                let account = account(connection)?;
                let refusal = Error::new(format!("{account} may not read all of {}", self.label()));
                Ok(Some(refusal.with_hint(format!("run in MySQL: GRANT SELECT ON {} TO {account};", self.sql()))))
            }
            read => read.map(|()| None).map_err(Fault::or_altered),
        }
    }
}
