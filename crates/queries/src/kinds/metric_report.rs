//! Several metrics for each group, a page at a time.

use chferry_clickhouse::sql::list;
use serde::Deserialize;
use utoipa::ToSchema;

use super::data_grid::{PageReply, ordered_column};
use crate::Result;
use crate::filter::{Filter, Narrowing};
use crate::metric::{self, Metric};
use crate::paging::Paging;
use crate::sealed::Asked;
use crate::selection::{Selection, alias, aliased, at_least_one, request};
use crate::session::Session;
use crate::words::{Sort, columns_or_names};

request!(
    /// A table of metrics by dimensions.
    MetricReport {
        #[serde(deserialize_with = "columns_or_names")]
        dimensions: Vec<ReportDimension>,
        metrics: Vec<ReportMetric>,
        /// From 1, the dimensions first. By default the first metric
        order_by_column: Option<usize>,
        /// How many rows, from 1 to 1,000; by default 10
        first: Option<u32>,
        after: Option<String>,
        last: Option<u32>,
        before: Option<String>,
    }
);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ReportDimension {
    #[serde(alias = "column")]
    column_name: String,
    display_name: Option<String>,
    /// By default `ASC`
    sort: Option<Sort>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ReportMetric {
    metric: Metric,
    display_name: Option<String>,
    /// By default `DESC`
    sort: Option<Sort>,
    /// Narrow this metric alone
    filters: Option<Vec<Filter>>,
    filter_sql: Option<String>,
}

/// A metric's SQL, and the conditions of its own.
struct Measure {
    sql: String,
    conditions: Vec<String>,
    starts_at_zero: bool,
}

impl Asked for MetricReport {
    type Reply = PageReply;

    fn answer(&self, session: &mut Session<'_>) -> Result<PageReply> {
        at_least_one("dimensions", &self.dimensions)?;
        at_least_one("metrics", &self.metrics)?;
        let selection = self.select(session)?;
        let keys = selection.columns("dimensions", self.dimensions.iter().map(|dimension| &dimension.column_name))?;
        let measures =
            self.metrics.iter().enumerate().map(|(place, metric)| metric.measure(place, session, &selection));
        let select = select(&selection, &keys, &measures.collect::<Result<Vec<_>>>()?);

        let sorts = self.dimensions.iter().map(|dimension| dimension.sort.unwrap_or(Sort::Ascending));
        let sorts =
            Vec::from_iter(sorts.chain(self.metrics.iter().map(|metric| metric.sort.unwrap_or(Sort::Descending))));
        let leading = ordered_column(self.order_by_column, sorts.len())?.unwrap_or(keys.len());
        let order =
            list([leading].into_iter().chain(0..keys.len()).map(|at| format!("{} {}", alias(at), sorts[at].word())));
        let paging =
            Paging { first: self.first, after: self.after.as_deref(), last: self.last, before: self.before.as_deref() };
        let (mut rows, page_info) = paging.fetch(session, &select, &order)?;
        for cell in rows.iter_mut().flat_map(|row| row.iter_mut().skip(keys.len())) {
            *cell = metric::value(cell.take());
        }

        let dimensions =
            self.dimensions.iter().map(|one| one.display_name.as_ref().unwrap_or(&one.column_name).clone());
        let metrics = self.metrics.iter().map(|one| one.display_name.clone().unwrap_or_else(|| one.metric.header()));
        Ok(PageReply { headers: dimensions.chain(metrics).collect(), rows, page_info, query: session.stats() })
    }
}

impl ReportMetric {
    fn measure(&self, place: usize, session: &mut Session<'_>, selection: &Selection) -> Result<Measure> {
        let path = &format!("metrics[{place}].");
        let narrowing = Narrowing { path, filters: self.filters.as_deref(), filter_sql: self.filter_sql.as_deref() };
        Ok(Measure {
            sql: self.metric.sql(&format!("{path}metric"), session, &selection.table)?,
            conditions: narrowing.conditions(session, &selection.table, &selection.zone)?,
            starts_at_zero: self.metric.starts_at_zero(),
        })
    }
}

/// A custom expression cannot be given a condition, so each set of conditions gets a pass of its own. The one without
/// any finds every group.
fn select(selection: &Selection, keys: &[String], measures: &[Measure]) -> String {
    let mut passes: Vec<&[String]> = vec![&[]];
    for measure in measures {
        if !passes.contains(&&measure.conditions[..]) {
            passes.push(&measure.conditions);
        }
    }
    let pass = |conditions: &&[String]| {
        let value =
            |measure: &Measure| if measure.conditions == *conditions { measure.sql.clone() } else { "NULL".into() };
        let columns = aliased(&Vec::from_iter(keys.iter().cloned().chain(measures.iter().map(value))));
        format!("SELECT {columns} {} GROUP BY {}", selection.clauses(conditions), keys.join(", "))
    };
    let passes = Vec::from_iter(passes.iter().map(pass));
    if let [only] = &passes[..] {
        return only.clone();
    }
    let groups = list((0..keys.len()).map(alias));
    let merged =
        list(measures.iter().zip((keys.len()..).map(alias)).map(|(measure, name)| match measure.starts_at_zero {
            true => format!("ifNull(max(passes.{name}), 0) AS {name}"),
            false => format!("max(passes.{name}) AS {name}"),
        }));
    format!("SELECT {groups}, {merged} FROM ({}) AS passes GROUP BY {groups}", passes.join(" UNION ALL "))
}
