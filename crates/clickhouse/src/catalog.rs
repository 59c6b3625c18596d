//! What the server says of its tables.

use serde::Deserialize;

use crate::{TableDefinition, TableName};

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Row")]
pub struct TableInfo {
    pub name: TableName,
    pub definition: TableDefinition,
    pub is_view: bool,
    /// `None` where the engine does not keep a count.
    pub rows: Option<u64>,
    /// The materialized views that every insert feeds.
    pub views: Vec<TableName>,
    /// Set by whoever finds that the table stands for others on the shards of a cluster.
    pub spread: Option<Spread>,
}

#[derive(Clone, Debug)]
pub struct Spread {
    /// The name of the table that has the rows on each shard.
    pub local: TableName,
    /// The number of a shard that lacks it.
    pub missing_on: Option<usize>,
}

impl TableInfo {
    /// A query whose rows are `TableInfo`s, for a condition on `database` and `name`.
    pub fn query(condition: &str) -> String {
        format!(
            "SELECT database, name, engine, engine_full, create_table_query, comment, total_rows, \
             dependencies_database, dependencies_table FROM system.tables WHERE {condition}"
        )
    }
}

#[derive(Deserialize)]
struct Row {
    database: String,
    name: String,
    engine: String,
    engine_full: String,
    create_table_query: String,
    comment: String,
    total_rows: Option<u64>,
    dependencies_database: Vec<String>,
    dependencies_table: Vec<String>,
}

impl From<Row> for TableInfo {
    fn from(row: Row) -> Self {
        let views = row.dependencies_database.into_iter().zip(row.dependencies_table);
        Self {
            name: TableName::new(row.database, row.name),
            definition: TableDefinition::parse(&row.create_table_query, &row.engine_full, &row.comment),
            is_view: row.engine.ends_with("View") || row.engine == "Dictionary",
            rows: row.total_rows,
            views: views.map(|(database, name)| TableName::new(database, name)).collect(),
            spread: None,
        }
    }
}
