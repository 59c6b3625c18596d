//! Instants, ranges and buckets. A column of dates holds days of the request's time zone.

mod buckets;
mod range;
mod unit;

use chferry_clickhouse::sql::literal;
use chferry_core::Scalar;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;

pub(crate) use self::buckets::{Buckets, Granularity};
pub(crate) use self::range::{Bounds, TimeRange};
use crate::table::Column;
use crate::{Error, Result};

pub(crate) fn zone(name: Option<&str>) -> Result<TimeZone> {
    let unknown = |name| Error::invalid("time_zone", format!("{name:?} is no IANA name, such as Europe/Berlin"));
    let known = |name| TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| unknown(name));
    name.map_or(Ok(TimeZone::UTC), known)
}

/// A time without an offset is in `zone`.
pub(crate) fn parse(field: &str, text: &str, zone: &TimeZone) -> Result<Timestamp> {
    let instant = text.parse().or_else(|_| zone.to_timestamp(text.parse::<DateTime>()?));
    let instant = instant.ok().filter(|instant| zone.to_datetime(*instant).year() >= 1);
    instant.ok_or_else(|| Error::invalid(field, format!("{text:?} is no time such as 2024-03-18T09:56:37Z")))
}

/// To compare with `column`. With nine digits, ClickHouse's times span only 1677 to 2262, and one beyond them overflows.
pub(crate) fn instant_sql(instant: Timestamp, column: Column<'_>) -> String {
    const FARTHEST: i64 = i64::MAX / 1_000_000_000;
    let instant = match column.scalar() {
        Some(Scalar::DateTime64 { scale: 9 }) => {
            instant.clamp(Timestamp::constant(-FARTHEST, 0), Timestamp::constant(FARTHEST, 0))
        }
        _ => instant,
    };
    let nanoseconds = instant.subsec_nanosecond();
    let scale = [(0, 1_000_000_000), (3, 1_000_000), (6, 1_000)].iter().find(|(_, step)| nanoseconds % step == 0);
    let scale = scale.map_or(9, |(scale, _)| *scale);
    format!("toDateTime64('{}', {scale}, 'UTC')", instant.strftime("%Y-%m-%d %H:%M:%S%.f"))
}

pub(crate) fn date_sql(date: Date) -> String {
    format!("toDate32({})", literal(&date.to_string()))
}
