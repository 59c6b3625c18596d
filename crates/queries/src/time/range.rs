//! Time ranges, absolute and relative.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserialize;
use utoipa::ToSchema;

use super::unit::{Unit, start_of_day};
use super::{date_sql, instant_sql, parse};
use crate::table::Column;
use crate::{Error, Result};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TimeRange {
    /// The column; by default the pool's or the table's own
    pub timestamp: Option<String>,
    /// Inclusive, such as `2024-03-01T00:00:00Z`
    start: Option<String>,
    /// Exclusive
    stop: Option<String>,
    /// `TODAY`, `YESTERDAY`, `TOMORROW`; `THIS_`, `PREVIOUS_` or `NEXT_` with `HOUR`, `WEEK`, `MONTH`, `QUARTER` or
    /// `YEAR`; `LAST_N_` with `MINUTES`, `HOURS`, `DAYS`, `WEEKS`, `MONTHS`, `QUARTERS` or `YEARS`. It outranks `start` and `stop`
    relative: Option<String>,
    /// For `LAST_N_`: how many whole units, the current one included
    n: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Bounds {
    pub start: Option<Timestamp>,
    pub stop: Option<Timestamp>,
}

impl TimeRange {
    pub fn bounds(&self, now: Timestamp, zone: &TimeZone) -> Result<Bounds> {
        if let Some(relative) = &self.relative {
            let (unit, first, last) = self.units(&relative.to_ascii_uppercase())?;
            let edge = |steps| unit.start(now, steps, zone).filter(|edge| zone.to_datetime(*edge).year() >= 1);
            let edge =
                |steps| edge(steps).ok_or_else(|| Error::invalid("time_range.n", "it reaches before the year 1"));
            return Ok(Bounds { start: Some(edge(first)?), stop: Some(edge(last + 1)?) });
        }
        let edge = |field, text: &Option<String>| text.as_ref().map(|text| parse(field, text, zone)).transpose();
        let (start, stop) = (edge("time_range.start", &self.start)?, edge("time_range.stop", &self.stop)?);
        if start.zip(stop).is_some_and(|(start, stop)| stop < start) {
            return Err(Error::invalid("time_range.stop", "it lies before the start"));
        }
        Ok(Bounds { start, stop })
    }

    /// The unit, and the first and last of the range, counted from the current one.
    fn units(&self, relative: &str) -> Result<(Unit, i64, i64)> {
        let unknown = || {
            let message = format!("{relative:?} is no range such as TODAY, PREVIOUS_MONTH or LAST_N_DAYS");
            Error::invalid("time_range.relative", message)
        };
        let (which, unit) = match relative {
            "TODAY" => ("THIS", "DAY"),
            "YESTERDAY" => ("PREVIOUS", "DAY"),
            "TOMORROW" => ("NEXT", "DAY"),
            _ => relative.rsplit_once('_').ok_or_else(unknown)?,
        };
        let unit = match unit.strip_suffix('S').unwrap_or(unit) {
            "MINUTE" => Unit::Minutes(1),
            "HOUR" => Unit::Minutes(60),
            "DAY" => Unit::Day,
            "WEEK" => Unit::Week,
            "MONTH" => Unit::Months(1),
            "QUARTER" => Unit::Months(3),
            "YEAR" => Unit::Months(12),
            _ => return Err(unknown()),
        };
        match (which, self.n) {
            ("THIS", _) => Ok((unit, 0, 0)),
            ("PREVIOUS", _) => Ok((unit, -1, -1)),
            ("NEXT", _) => Ok((unit, 1, 1)),
            ("LAST_N", Some(n @ 1..)) => Ok((unit, 1 - n, 0)),
            ("LAST_N", _) => Err(Error::invalid("time_range.n", format!("{relative} needs an n of 1 or more"))),
            _ => Err(unknown()),
        }
    }
}

impl Bounds {
    /// A day is within them if its first instant is.
    pub fn conditions(&self, column: Column<'_>, zone: &TimeZone) -> Vec<String> {
        let condition = |edge: Timestamp, [on_edge, past_edge]: [&str; 2]| {
            let day = zone.to_datetime(edge).date();
            let (sign, value) = match column.is_date() {
                false => (on_edge, instant_sql(edge, column)),
                true if start_of_day(day, zone) == Some(edge) => (on_edge, date_sql(day)),
                true => (past_edge, date_sql(day)),
            };
            format!("{} {sign} {value}", column.sql())
        };
        let start = self.start.map(|start| condition(start, [">=", ">"]));
        start.into_iter().chain(self.stop.map(|stop| condition(stop, ["<", "<="]))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relative_ranges_are_whole_units_of_the_zone() {
        // Monday, 00:30 in Berlin, the night after the clocks went forward.
        let (now, zone) = ("2024-03-31T22:30:00Z".parse().unwrap(), TimeZone::get("Europe/Berlin").unwrap());
        for (relative, n, start, stop) in [
            ("TODAY", 0, "2024-03-31T22:00Z", "2024-04-01T22:00Z"),
            ("YESTERDAY", 0, "2024-03-30T23:00Z", "2024-03-31T22:00Z"),
            ("tomorrow", 0, "2024-04-01T22:00Z", "2024-04-02T22:00Z"),
            ("THIS_HOUR", 0, "2024-03-31T22:00Z", "2024-03-31T23:00Z"),
            ("PREVIOUS_WEEK", 0, "2024-03-24T23:00Z", "2024-03-31T22:00Z"),
            ("PREVIOUS_QUARTER", 0, "2023-12-31T23:00Z", "2024-03-31T22:00Z"),
            ("NEXT_YEAR", 0, "2024-12-31T23:00Z", "2025-12-31T23:00Z"),
            ("LAST_N_MINUTES", 5, "2024-03-31T22:26Z", "2024-03-31T22:31Z"),
            ("LAST_N_HOURS", 24, "2024-03-30T23:00Z", "2024-03-31T23:00Z"),
            ("LAST_N_DAYS", 3, "2024-03-29T23:00Z", "2024-04-01T22:00Z"),
            ("LAST_N_MONTHS", 2, "2024-02-29T23:00Z", "2024-04-30T22:00Z"),
        ] {
            let range =
                TimeRange { timestamp: None, start: None, stop: None, relative: Some(relative.into()), n: Some(n) };
            let expected = Bounds { start: start.parse().ok(), stop: stop.parse().ok() };
            assert_eq!(range.bounds(now, &zone).unwrap(), expected, "{relative}");
        }
    }
}
