//! A metric for each stretch of time.

use std::collections::{BTreeMap, HashMap};

use chferry_clickhouse::Row;
use chferry_clickhouse::sql::list;
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use crate::metric::{self, Metric};
use crate::sealed::Asked;
use crate::selection::request;
use crate::session::{QueryStats, Session};
use crate::time::{Buckets, Granularity};
use crate::{Error, Result};

const MOST_POINTS: usize = 500_000;

request!(
    /// A metric for each bucket of time, with no gaps.
    TimeSeries {
        metric: Metric,
        granularity: Granularity,
        /// Columns; each combination of their values gets a series of its own
        group_by: Option<Vec<String>>,
    }
);

#[derive(Serialize, ToSchema)]
pub struct TimeSeriesReply {
    /// Each bucket's start, in UTC
    labels: Vec<String>,
    /// Over all groups. A bucket without a value has `"0"`
    values: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<Vec<GroupSeries>>,
    query: QueryStats,
}

#[derive(Serialize, ToSchema)]
struct GroupSeries {
    /// The values of the `group_by` columns
    group: Vec<Option<String>>,
    labels: Vec<String>,
    values: Vec<String>,
}

type Series = HashMap<Timestamp, Option<String>>;

impl Asked for TimeSeries {
    type Reply = TimeSeriesReply;

    fn answer(&self, session: &mut Session<'_>) -> Result<TimeSeriesReply> {
        let selection = self.select(session)?;
        let metric = self.metric.sql("metric", session, &selection.table)?;
        let (time, buckets) = (selection.timestamp()?, Buckets::new(self.granularity, &selection.zone));
        let columns = selection.columns("group_by", self.group_by.iter().flatten())?;
        let (key, clauses) = (buckets.key_sql(time), selection.clauses(&[format!("{} IS NOT NULL", time.sql())]));
        let mut series_by = |columns: &[String]| {
            let keys = list([key.clone()].into_iter().chain(columns.iter().cloned()));
            let mut groups = BTreeMap::<Row, Series>::new();
            for mut row in session.rows(&format!("SELECT {keys}, {metric} {clauses} GROUP BY {keys}"))? {
                let (start, value) = (buckets.start_of(&row.remove(0).unwrap_or_default())?, row.pop().flatten());
                groups.entry(row).or_default().insert(start, metric::value(value));
            }
            Ok::<_, Error>(groups)
        };
        let groups = if columns.is_empty() { BTreeMap::new() } else { series_by(&columns)? };
        let total = series_by(&[])?.into_values().next().unwrap_or_default();

        let starts = buckets
            .fill(selection.bounds, groups.values().chain([&total]).flat_map(Series::keys).copied().collect())?;
        if groups.len() * starts.len() > MOST_POINTS {
            let message =
                format!("the groups have over {MOST_POINTS} points in all: filter them, or use larger buckets");
            return Err(Error::invalid("group_by", message));
        }
        let labels = Vec::from_iter(starts.iter().map(|start| format!("{start:.3}")));
        let values = |mut series: Series| {
            Vec::from_iter(starts.iter().map(|start| series.remove(start).flatten().unwrap_or_else(|| "0".into())))
        };
        let group = |(group, series)| GroupSeries { group, labels: labels.clone(), values: values(series) };
        let groups = self.group_by.is_some().then(|| groups.into_iter().map(group).collect());
        Ok(TimeSeriesReply { values: values(total), labels, groups, query: session.stats() })
    }
}
