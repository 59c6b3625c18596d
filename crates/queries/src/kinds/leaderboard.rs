//! The groups with the greatest, or least, value of a metric.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Result;
use crate::metric::{self, Metric};
use crate::paging::row_limit;
use crate::sealed::Asked;
use crate::selection::{at_least_one, request};
use crate::session::{QueryStats, Session};
use crate::words::{Sort, columns_or_names};

request!(
    /// The best groups by a metric.
    Leaderboard {
        metric: Metric,
        #[serde(deserialize_with = "columns_or_names")]
        dimensions: Vec<Dimension>,
        /// From 1 to 1,000; by default 10
        row_limit: Option<u32>,
        /// By default `DESC`
        sort: Option<Sort>,
    }
);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Dimension {
    #[serde(alias = "column")]
    column_name: String,
}

#[derive(Serialize, ToSchema)]
pub struct LeaderboardReply {
    /// The dimensions, then `value`
    headers: Vec<String>,
    rows: Vec<Vec<Option<String>>>,
    query: QueryStats,
}

impl Asked for Leaderboard {
    type Reply = LeaderboardReply;

    fn answer(&self, session: &mut Session<'_>) -> Result<LeaderboardReply> {
        at_least_one("dimensions", &self.dimensions)?;
        let (limit, sort) = (row_limit("row_limit", self.row_limit)?, self.sort.unwrap_or(Sort::Descending).word());
        let selection = self.select(session)?;
        let metric = self.metric.sql("metric", session, &selection.table)?;
        let names = self.dimensions.iter().map(|dimension| &dimension.column_name);
        let (keys, clauses) = (selection.columns("dimensions", names.clone())?.join(", "), selection.clauses(&[]));
        let mut rows = session.rows(&format!(
            "SELECT {keys}, {metric} {clauses} GROUP BY {keys} ORDER BY {metric} {sort}, {keys} LIMIT {limit}"
        ))?;
        for cell in rows.iter_mut().filter_map(|row| row.last_mut()) {
            *cell = metric::value(cell.take()).or_else(|| Some("0".into()));
        }
        Ok(LeaderboardReply { headers: names.cloned().chain(["value".into()]).collect(), rows, query: session.stats() })
    }
}
