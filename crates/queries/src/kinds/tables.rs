//! The tables that there are to query.

use chferry_clickhouse::TableName;
use chferry_clickhouse::sql::{list, literal};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::catalog::Holds;
use crate::sealed::Asked;
use crate::session::Session;
use crate::{Question, Result};

const MOST_TABLES: usize = 2000;
/// Our state, and the tables that stand behind others or are being built.
const INNER_NAMES: &str = "^(_chferry|[.]inner)|__(staging|local)_[0-9a-f]{8}";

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
}

impl Question for Tables {
    fn destination(&self) -> &str {
        &self.destination
    }
}

impl Asked for Tables {
    type Reply = TablesReply;

    fn answer(&self, session: &mut Session<'_>) -> Result<TablesReply> {
        session.catalog.forget_databases();
        let databases = session.databases()?;
        let databases = databases.iter().filter(|(_, holds)| **holds == Holds::Data).map(|(name, _)| literal(name));
        let rows = session.runner().look_up(&format!(
            "SELECT database, name, engine FROM system.tables WHERE database IN ({}) \
             AND NOT match(name, '{INNER_NAMES}') ORDER BY database, name LIMIT {MOST_TABLES}",
            list(databases.chain(["''".into()]))
        ))?;
        let mut tables = Vec::new();
        for [database, name, engine] in rows {
            let table = TableName::new(database, name);
            if session.may_list(&table, &engine)? {
                tables.push(ListedTable { table: table.to_string(), engine });
            }
        }
        Ok(TablesReply { tables })
    }
}
