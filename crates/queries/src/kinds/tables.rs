//! The tables that there are to query.

use chferry_clickhouse::sql::{list, literal};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::sql::TypedColumn;
use crate::catalog::{Entry, Holds};
use crate::sealed::Asked;
use crate::session::Session;
use crate::{Error, Question, Result};

const MOST_TABLES: usize = 2000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Tables {
    #[serde(default = "chferry_api::default_destination")]
    destination: String,
}

#[derive(Serialize, ToSchema)]
pub struct TablesReply {
    /// The first 2,000 by name
    tables: Vec<ListedTable>,
}

#[derive(Serialize, ToSchema)]
struct ListedTable {
    /// `DB.TABLE`, quoted where SQL needs it
    table: String,
    engine: String,
    columns: Vec<TypedColumn>,
}

impl Question for Tables {
    fn destination(&self) -> &str {
        &self.destination
    }
}

impl Asked for Tables {
    type Reply = TablesReply;

    fn answer(&self, session: &mut Session<'_>) -> Result<TablesReply> {
        let databases = session.databases()?;
        let databases = databases.iter().filter(|(_, holds)| **holds == Holds::Data).map(|(name, _)| literal(name));
        let condition = format!(
            "database IN ({}) AND NOT match(name, '^(_chferry|[.]inner)') ORDER BY database, name LIMIT {MOST_TABLES}",
            list(databases.chain(["''".into()]))
        );
        let mut tables = Vec::new();
        for entry in session.catalog.load(session.runner(), &condition)? {
            match session.admit_entry("table", &entry, 0) {
                Ok(()) => tables.push(listed(&entry)),
                Err(Error::Forbidden { .. } | Error::NotFound { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(TablesReply { tables })
    }
}

fn listed(entry: &Entry) -> ListedTable {
    let columns = entry.definition.columns.iter();
    let columns = columns.map(|column| TypedColumn { name: column.name.clone(), type_name: column.type_name.clone() });
    ListedTable { table: entry.name.to_string(), engine: entry.engine.clone(), columns: columns.collect() }
}
