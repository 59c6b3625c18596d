//! A column's most frequent values.

use serde::Serialize;
use utoipa::ToSchema;

use crate::Result;
use crate::paging::row_limit;
use crate::sealed::Asked;
use crate::selection::request;
use crate::session::Session;

request!(
    /// A column's most frequent values, as for a filter's menu.
    TopValues {
        #[serde(alias = "column")]
        column_name: String,
        /// From 1 to 1,000; by default 10
        max_values: Option<u32>,
    }
);

#[derive(Serialize, ToSchema)]
pub struct TopValuesReply {
    /// The most frequent first, without null
    values: Vec<String>,
}

impl Asked for TopValues {
    type Reply = TopValuesReply;

    fn answer(&self, session: &mut Session<'_>) -> Result<TopValuesReply> {
        let limit = row_limit("max_values", self.max_values)?;
        let selection = self.select(session)?;
        let column = selection.table.column("column_name", &self.column_name)?.sql();
        let clauses = selection.clauses(&[format!("{column} IS NOT NULL")]);
        let rows = session.rows(&format!(
            "SELECT {column} {clauses} GROUP BY {column} ORDER BY count() DESC, {column} LIMIT {limit}"
        ))?;
        Ok(TopValuesReply { values: rows.into_iter().flatten().flatten().collect() })
    }
}
