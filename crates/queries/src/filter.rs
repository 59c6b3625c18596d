//! Filters: a column, an operator and a value, which is never SQL.

use chferry_clickhouse::TableInfo;
use chferry_clickhouse::sql::literal;
use chferry_core::Scalar;
use jiff::tz::TimeZone;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::session::Session;
use crate::table::{Column, Table};
use crate::words::{Text, words};
use crate::{Error, Result, time};

/// Holds when this and each of `and` hold, or when one of `or` does.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = QueryFilter)]
pub struct Filter {
    column: String,
    operator: Operator,
    value: Option<Text>,
    #[schema(no_recursion)]
    and: Option<Vec<Filter>>,
    #[schema(no_recursion)]
    or: Option<Vec<Filter>>,
}

words!(
    #[schema(as = QueryOperator)]
    Operator {
        Equals = "EQUALS",
        NotEquals = "NOT_EQUALS",
        Greater = "GREATER_THAN",
        AtLeast = "GREATER_THAN_OR_EQUAL_TO",
        Less = "LESS_THAN",
        AtMost = "LESS_THAN_OR_EQUAL_TO",
        Like = "LIKE",
        NotLike = "NOT_LIKE",
        IsNull = "IS_NULL",
        IsNotNull = "IS_NOT_NULL",
    }
);

/// The two ways to narrow rows. Where both are given, both hold.
pub(crate) struct Narrowing<'a> {
    /// The path of the object that has them, with its dot.
    pub path: &'a str,
    pub filters: Option<&'a [Filter]>,
    pub filter_sql: Option<&'a str>,
}

impl Narrowing<'_> {
    pub fn conditions(&self, session: &mut Session<'_>, table: &Table, zone: &TimeZone) -> Result<Vec<String>> {
        let mut conditions = conditions(&format!("{}filters", self.path), self.filters, table, zone)?;
        if let Some(sql) = self.filter_sql.filter(|sql| !sql.trim().is_empty()) {
            conditions.push(session.admit_expression(&format!("{}filter_sql", self.path), sql)?);
        }
        Ok(conditions)
    }
}

/// The SQL of a request's `filters`, each a condition that must hold. Times without an offset are in UTC.
pub fn filter_conditions(filters: &[Filter], table: &TableInfo) -> Result<Vec<String>> {
    conditions("filters", Some(filters), &Table::bare(table), &TimeZone::UTC)
}

fn conditions(path: &str, filters: Option<&[Filter]>, table: &Table, zone: &TimeZone) -> Result<Vec<String>> {
    let condition = |(place, filter): (usize, &Filter)| {
        let path = format!("{path}[{place}]");
        let mut all = vec![filter.comparison(&path, table, zone)?];
        all.extend(conditions(&format!("{path}.and"), filter.and.as_deref(), table, zone)?);
        let mut any = vec![all.join(" AND ")];
        any.extend(conditions(&format!("{path}.or"), filter.or.as_deref(), table, zone)?);
        Ok(format!("({})", any.join(" OR ")))
    };
    filters.unwrap_or_default().iter().enumerate().map(condition).collect()
}

impl Filter {
    fn comparison(&self, path: &str, table: &Table, zone: &TimeZone) -> Result<String> {
        let column = table.column(&format!("{path}.column"), &self.column)?;
        let (name, field) = (column.sql(), format!("{path}.value"));
        let text = || self.value.as_ref().map(|text| &*text.0).ok_or_else(|| Error::invalid(&field, "it is needed"));
        let compare = |sign| Ok(format!("{name} {sign} {}", value_of(column, &field, text()?, zone)?));
        let like = |words| {
            let is_text = column.type_name().contains("String") && column.scalar().is_some();
            let subject = if is_text { name.clone() } else { format!("toString({name})") };
            Ok(format!("{subject} {words} {}", literal(text()?)))
        };
        match self.operator {
            Operator::Equals => compare("="),
            Operator::NotEquals => compare("!="),
            Operator::Greater => compare(">"),
            Operator::AtLeast => compare(">="),
            Operator::Less => compare("<"),
            Operator::AtMost => compare("<="),
            Operator::Like => like("LIKE"),
            Operator::NotLike => like("NOT LIKE"),
            Operator::IsNull => Ok(format!("{name} IS NULL")),
            Operator::IsNotNull => Ok(format!("{name} IS NOT NULL")),
        }
    }
}

/// ClickHouse would read a string as the column's type, and wrap or cut what does not fit it.
pub(crate) fn value_of(column: Column<'_>, field: &str, text: &str, zone: &TimeZone) -> Result<String> {
    match column.scalar() {
        Some(Scalar::Int { .. } | Scalar::Decimal { .. }) => number(text).ok_or_else(|| {
            Error::invalid(field, format!("{} takes a number such as 12 or -0.5, not {text:?}", column.name()))
        }),
        _ if column.is_date() && text.parse::<jiff::civil::Date>().is_ok() && text.len() == 10 => {
            Ok(format!("toDate32({})", literal(text)))
        }
        _ if column.is_date() => Ok(time::date_sql(zone.to_datetime(time::parse(field, text, zone)?).date())),
        _ if column.is_time() => Ok(time::instant_sql(time::parse(field, text, zone)?, column)),
        _ => Ok(literal(text)),
    }
}

fn number(text: &str) -> Option<String> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    if whole.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    Some(match (text.parse::<i64>(), fraction.len()) {
        (Ok(small), _) => small.to_string(),
        (_, 0) if whole.len() <= 76 => format!("toInt256('{}')", text.trim_end_matches('.')),
        (_, scale) if whole.len() + scale <= 76 => format!("toDecimal256('{text}', {scale})"),
        _ => return None,
    })
}
