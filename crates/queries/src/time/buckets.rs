//! The buckets of a time series: the one that a row falls into, and all that a range has.

use std::collections::BTreeSet;

use chferry_clickhouse::sql::literal;
use chferry_core::Scalar;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Bounds;
use super::unit::{Unit, start_of_day};
use crate::runner::MOST_ROWS;
use crate::table::Column;
use crate::words::words;
use crate::{Error, Result};

words!(Granularity {
    Minute = "MINUTE",
    FiveMinutes = "FIVE_MINUTES",
    TenMinutes = "TEN_MINUTES",
    FifteenMinutes = "FIFTEEN_MINUTES",
    Hour = "HOUR",
    Day = "DAY",
    Week = "WEEK",
    Month = "MONTH",
    Year = "YEAR",
});

pub(crate) struct Buckets<'a> {
    unit: Unit,
    zone: &'a TimeZone,
}

impl<'a> Buckets<'a> {
    pub fn new(granularity: Granularity, zone: &'a TimeZone) -> Self {
        let unit = match granularity {
            Granularity::Minute => Unit::Minutes(1),
            Granularity::FiveMinutes => Unit::Minutes(5),
            Granularity::TenMinutes => Unit::Minutes(10),
            Granularity::FifteenMinutes => Unit::Minutes(15),
            Granularity::Hour => Unit::Minutes(60),
            Granularity::Day => Unit::Day,
            Granularity::Week => Unit::Week,
            Granularity::Month => Unit::Months(1),
            Granularity::Year => Unit::Months(12),
        };
        Self { unit, zone }
    }

    /// A row's bucket, as its first day or its first second. ClickHouse's `toStartOf` functions end at 1970.
    pub fn key_sql(&self, column: Column<'_>) -> String {
        let (time, zone) = (column.sql(), literal(self.zone.iana_name().unwrap_or("UTC")));
        let day = if column.is_date() { format!("toDate32({time})") } else { format!("toDate32({time}, {zone})") };
        match self.unit {
            Unit::Minutes(_) if column.is_date() => day,
            Unit::Minutes(minutes) => {
                // Before 1970, a cast alone would round a fraction up.
                let has_fraction = column.scalar() != Some(Scalar::DateTime);
                let second = if has_fraction { format!("floor(toDecimal128({time}, 9))") } else { time.clone() };
                format!("toInt64({second}) - toMinute({time}, {zone}) % {minutes} * 60 - toSecond({time}, {zone})")
            }
            Unit::Day => day,
            Unit::Week => format!("subtractDays({day}, toDayOfWeek({day}) - 1)"),
            Unit::Months(1) => format!("makeDate32(toYear({day}), toMonth({day}), 1)"),
            Unit::Months(_) => format!("makeDate32(toYear({day}), 1, 1)"),
        }
    }

    pub fn start_of(&self, key: &str) -> Result<Timestamp> {
        let start = match key.parse::<i64>() {
            Ok(second) => Timestamp::from_second(second).ok(),
            Err(_) => key.parse().ok().and_then(|day| start_of_day(day, self.zone)),
        };
        start.ok_or_else(|| Error::Failed(format!("a row's time, {key}, is beyond the calendar")))
    }

    /// Adds the empty buckets to those that have rows. Without a bound, those go no further than these.
    pub fn fill(&self, bounds: Bounds, mut starts: BTreeSet<Timestamp>) -> Result<Vec<Timestamp>> {
        let (Some(first), last) = (bounds.start.or(starts.first().copied()), starts.last().copied()) else {
            return Ok(Vec::new());
        };
        let is_within =
            |start: &Timestamp| bounds.stop.map_or(Some(*start) <= last, |stop| *start < stop && first < stop);
        let next = |start: &Timestamp| self.unit.start(*start, 1, self.zone).filter(|next| next > start);
        let all = std::iter::successors(self.unit.start(first, 0, self.zone), next);
        starts.extend(all.take_while(is_within).take(MOST_ROWS + 1));
        if starts.len() > MOST_ROWS {
            let message = format!("the range has over {MOST_ROWS} buckets: make them larger, or the range shorter");
            return Err(Error::invalid("granularity", message));
        }
        Ok(starts.into_iter().collect())
    }
}
