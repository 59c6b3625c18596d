//! One number.

use serde::Serialize;
use utoipa::ToSchema;

use crate::metric::{self, Metric};
use crate::sealed::Asked;
use crate::selection::request;
use crate::session::{QueryStats, Session};
use crate::{Error, Result};

request!(
    /// A metric over all selected rows.
    Counter { metric: Metric }
);

#[derive(Serialize, ToSchema)]
pub struct CounterReply {
    /// Over no rows, counts and sums are 0, and averages, minima and maxima are null
    value: Option<String>,
    query: QueryStats,
}

impl Asked for Counter {
    type Reply = CounterReply;

    fn answer(&self, session: &mut Session<'_>) -> Result<CounterReply> {
        let selection = self.select(session)?;
        let metric = self.metric.sql("metric", session, &selection.table)?;
        // The count makes it one group, so that an expression that is no aggregate fails.
        let mut rows = session.rows(&format!("SELECT {metric}, count() {} LIMIT 2", selection.clauses(&[])))?;
        if rows.len() > 1 {
            return Err(Error::invalid("metric.expression", "it gives more than one value"));
        }
        Ok(CounterReply {
            value: metric::value(rows.pop().and_then(|mut row| row.swap_remove(0))),
            query: session.stats(),
        })
    }
}
