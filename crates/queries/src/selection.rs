//! The rows that a request is about: its table, within its time range and filters.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::filter::Narrowing;
use crate::session::Session;
use crate::table::{Column, Table};
use crate::time::{self, Bounds, TimeRange};
use crate::{Error, Result};

/// Defines a request that has these fields besides its own. With `#[serde(flatten)]`, an error could not name its field.
macro_rules! request {
    ($(#[$about:meta])* $name:ident { $($fields:tt)* }) => {
        $(#[$about])*
        #[derive(serde::Deserialize, utoipa::ToSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            #[serde(default = "chferry_api::default_destination")]
            destination: String,
            /// `DB.TABLE`
            table: String,
            time_range: Option<crate::time::TimeRange>,
            /// An IANA name, by default UTC. It moves the edges of relative ranges and of buckets
            time_zone: Option<String>,
            /// All must hold
            filters: Option<Vec<crate::filter::Filter>>,
            /// An SQL condition
            filter_sql: Option<String>,
            $($fields)*
        }

        impl crate::Question for $name {
            fn destination(&self) -> &str {
                &self.destination
            }
        }

        impl $name {
            fn select(&self, session: &mut crate::Session<'_>) -> crate::Result<crate::selection::Selection> {
                let (filters, filter_sql) = (self.filters.as_deref(), self.filter_sql.as_deref());
                let narrowing = crate::filter::Narrowing { path: "", filters, filter_sql };
                let (range, zone) = (self.time_range.as_ref(), self.time_zone.as_deref());
                crate::selection::Selection::new(session, &self.table, range, zone, &narrowing)
            }
        }
    };
}
pub(crate) use request;

pub(crate) struct Selection {
    pub table: Table,
    pub zone: TimeZone,
    pub bounds: Bounds,
    timestamp: Option<String>,
    conditions: Vec<String>,
}

impl Selection {
    pub fn new(
        session: &mut Session<'_>,
        table: &str,
        range: Option<&TimeRange>,
        zone: Option<&str>,
        narrowing: &Narrowing<'_>,
    ) -> Result<Self> {
        let zone = time::zone(zone)?;
        let bounds = range.map(|range| range.bounds(Timestamp::now(), &zone)).transpose()?.unwrap_or_default();
        let table = session.open(table)?;
        let conditions = narrowing.conditions(session, &table, &zone)?;
        let timestamp = range.and_then(|range| range.timestamp.clone());
        let mut selection = Self { table, zone, bounds, timestamp, conditions };
        if bounds != Bounds::default() || selection.timestamp.is_some() {
            let within = bounds.conditions(selection.timestamp()?, &selection.zone);
            selection.conditions.extend(within);
        }
        Ok(selection)
    }

    pub fn timestamp(&self) -> Result<Column<'_>> {
        const FIELD: &str = "time_range.timestamp";
        let column = match &self.timestamp {
            Some(name) => self.table.column(FIELD, name)?,
            None => (self.table.timestamp())
                .ok_or_else(|| Error::invalid(FIELD, "name the column that holds the time: the table does not say"))?,
        };
        if !column.is_time() {
            return Err(Error::invalid(FIELD, format!("{} is a {}, not a time", column.name(), column.type_name())));
        }
        Ok(column)
    }

    /// The FROM and WHERE clauses, with `more` conditions.
    pub fn clauses(&self, more: &[String]) -> String {
        let conditions = [&self.conditions[..], more].concat().join(" AND ");
        format!("FROM {}{}{conditions}", self.table.sql(), if conditions.is_empty() { "" } else { " WHERE " })
    }

    /// The SQL of the columns that `field` lists.
    pub fn columns<'a>(&self, field: &str, names: impl IntoIterator<Item = &'a String>) -> Result<Vec<String>> {
        let column = |(place, name): (usize, &String)| Ok(self.table.column(&format!("{field}[{place}]"), name)?.sql());
        names.into_iter().enumerate().map(column).collect()
    }
}

/// A name for a result's column. It is never one of the table's, which it would hide.
pub(crate) fn alias(place: usize) -> String {
    format!("__chferry_{place}")
}

/// `a AS __chferry_0, b AS __chferry_1`, so that one expression may be listed twice.
pub(crate) fn aliased<'a>(expressions: impl IntoIterator<Item = &'a String>) -> String {
    let items = expressions.into_iter().enumerate().map(|(place, sql)| format!("{sql} AS {}", alias(place)));
    chferry_clickhouse::sql::list(items)
}

pub(crate) fn at_least_one<T>(field: &str, items: &[T]) -> Result<()> {
    const MOST: usize = 1000;
    match items.len() {
        1..=MOST => Ok(()),
        _ => Err(Error::invalid(field, format!("it takes from 1 to {MOST} items"))),
    }
}
