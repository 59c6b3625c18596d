//! Metrics: what is computed over a group of rows.

use chferry_core::Scalar;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::session::Session;
use crate::table::Table;
use crate::words::words;
use crate::{Error, Result};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Metric {
    #[serde(rename = "type")]
    kind: MetricType,
    /// Needed by all but `count` and `custom`. With `count`, only rows where it is not null are counted
    #[serde(alias = "column_name")]
    column: Option<String>,
    /// For `custom`: an SQL aggregate, such as `sum(amount) / count()`
    expression: Option<String>,
}

words!(MetricType {
    Count = "count",
    CountDistinct = "count_distinct",
    Sum = "sum",
    Average = "average",
    Avg = "avg",
    Min = "min",
    Max = "max",
    Custom = "custom",
});

impl Metric {
    /// `path` is where the metric stands in the request.
    pub fn sql(&self, path: &str, session: &mut Session<'_>, table: &Table) -> Result<String> {
        use MetricType::{Average, Avg, Count, CountDistinct, Custom, Max, Min, Sum};
        let (of_column, of_expression) = (format!("{path}.column"), format!("{path}.expression"));
        let column = match (self.kind, &self.column, &self.expression) {
            (Custom, _, Some(expression)) => return session.admit_expression(&of_expression, expression),
            (Custom, _, None) => return Err(Error::invalid(&of_expression, "a custom metric needs one")),
            (_, _, Some(_)) => return Err(Error::invalid(&of_expression, "only a custom metric takes one")),
            (Count, None, _) => return Ok("count()".into()),
            (_, None, _) => return Err(Error::invalid(&of_column, "this type of metric needs a column")),
            (_, Some(column), _) => table.column(&of_column, column)?,
        };
        let name = column.sql();
        // ClickHouse adds 64-bit integers in 64 bits, and wraps.
        let total = match column.scalar() {
            Some(Scalar::Int { bytes: 8, .. }) => format!("sum(toInt128({name}))"),
            _ => format!("sum({name})"),
        };
        Ok(match self.kind {
            Count | Custom => format!("count({name})"),
            CountDistinct => format!("ifNull(uniqExact({name}), 0)"),
            Sum => format!("ifNull({total}, 0)"),
            Average | Avg => format!("toFloat64({total}) / nullIf(count({name}), 0)"),
            Min => format!("minOrNull({name})"),
            Max => format!("maxOrNull({name})"),
        })
    }

    /// Whether it is 0 over no rows, and not null.
    pub fn starts_at_zero(&self) -> bool {
        matches!(self.kind, MetricType::Count | MetricType::CountDistinct | MetricType::Sum)
    }

    pub fn header(&self) -> String {
        match (&self.expression, &self.column) {
            (Some(expression), _) => expression.clone(),
            (None, Some(column)) => format!("{}({column})", self.kind.word()),
            (None, None) => self.kind.word().into(),
        }
    }
}

/// A metric's cell. What is not a number, such as 0/0, is no value.
pub(crate) fn value(cell: Option<String>) -> Option<String> {
    cell.filter(|text| !matches!(text.as_str(), "nan" | "-nan"))
}
