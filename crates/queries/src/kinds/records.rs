//! Rows by their ids.

use chferry_clickhouse::sql::{list, literal};
use serde::Serialize;
use utoipa::ToSchema;

use crate::filter::value_of;
use crate::sealed::Asked;
use crate::selection::{aliased, at_least_one, request};
use crate::session::{QueryStats, Session};
use crate::words::Text;
use crate::{Error, Result};

request!(
    /// The rows that have these ids, in their order. An id that no row has is left out.
    Records {
        columns: Vec<String>,
        /// Up to 1,000
        unique_ids: Vec<Text>,
        /// The column of the ids; by default the pool's unique id or the sync's key
        unique_id: Option<String>,
    }
);

#[derive(Serialize, ToSchema)]
pub struct RecordsReply {
    columns: Vec<String>,
    /// The rows
    values: Vec<Vec<Option<String>>>,
    query: QueryStats,
}

impl Asked for Records {
    type Reply = RecordsReply;

    fn answer(&self, session: &mut Session<'_>) -> Result<RecordsReply> {
        at_least_one("columns", &self.columns)?;
        if !self.unique_ids.is_empty() {
            at_least_one("unique_ids", &self.unique_ids)?;
        }
        let selection = self.select(session)?;
        let columns = aliased(&selection.columns("columns", &self.columns)?);
        let id = match &self.unique_id {
            Some(name) => selection.table.column("unique_id", name)?,
            None => (selection.table.unique_id()).ok_or_else(|| {
                Error::invalid("unique_id", "name the column of the ids: the table has no key of one column")
            })?,
        };
        // An id that the column's type cannot hold is one that no row has.
        let typed = |Text(text): &Text| match id.is_time() {
            true => value_of(id, "unique_ids", text, &selection.zone).ok(),
            false => Some(literal(text)),
        };
        let ids = Vec::from_iter(self.unique_ids.iter().filter_map(typed));
        let mut values = Vec::new();
        if !ids.is_empty() {
            let (name, type_name) = (id.sql(), literal(plain_type(id.type_name())));
            let ids = list(ids.into_iter().map(|id| format!("accurateCastOrNull({id}, {type_name})")));
            let clauses = selection.clauses(&[format!("{name} IN ({ids})")]);
            let then = selection.timestamp().map(|time| format!(", {}", time.sql())).unwrap_or_default();
            values = session.rows(&format!("SELECT {columns} {clauses} ORDER BY indexOf([{ids}], {name}){then}"))?;
        }
        Ok(RecordsReply { columns: self.columns.clone(), values, query: session.stats() })
    }
}

fn plain_type(name: &str) -> &str {
    let wrappers = ["LowCardinality(", "Nullable("].into_iter();
    wrappers.fold(name, |name, wrapper| {
        name.strip_prefix(wrapper).and_then(|inner| inner.strip_suffix(')')).unwrap_or(name)
    })
}
