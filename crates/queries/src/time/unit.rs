//! Units of the calendar and the clock, in a time zone.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unit {
    /// A whole part of an hour. An hour that the clocks repeat is two.
    Minutes(i64),
    Day,
    /// From Monday.
    Week,
    /// A whole part of a year.
    Months(i8),
}

impl Unit {
    /// The start of the unit that is `steps` after the one that holds `instant`. `None` beyond the calendar's ends.
    pub fn start(self, instant: Timestamp, steps: i64, zone: &TimeZone) -> Option<Timestamp> {
        let date = zone.to_datetime(instant).date();
        let (first, distance) = match self {
            Self::Minutes(minutes) => {
                let floor = |second: i64| {
                    let time = zone.to_datetime(Timestamp::from_second(second).ok()?).time();
                    Some(second - i64::from(time.minute()) % minutes * 60 - i64::from(time.second()))
                };
                let second = i64::try_from(instant.as_nanosecond().div_euclid(1_000_000_000)).ok()?;
                let moved = floor(second)?.checked_add(steps.checked_mul(minutes * 60)?)?;
                return Timestamp::from_second(if steps == 0 { moved } else { floor(moved)? }).ok();
            }
            Self::Day => (date, Span::new().try_days(steps)),
            Self::Week => {
                let days = steps.checked_mul(7)? - i64::from(date.weekday().to_monday_zero_offset());
                (date, Span::new().try_days(days))
            }
            Self::Months(months) => {
                let first = Date::new(date.year(), (date.month() - 1) / months * months + 1, 1).ok()?;
                (first, Span::new().try_months(steps.checked_mul(months.into())?))
            }
        };
        start_of_day(first.checked_add(distance.ok()?).ok()?, zone)
    }
}

/// Where the clocks skip midnight, the first instant after it.
pub(super) fn start_of_day(date: Date, zone: &TimeZone) -> Option<Timestamp> {
    zone.to_timestamp(date.to_datetime(Time::midnight())).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_instant_lies_in_a_unit_that_its_neighbours_meet() {
        let mut random = fastrand::Rng::with_seed(7);
        let units = [Unit::Minutes(5), Unit::Minutes(60), Unit::Day, Unit::Week, Unit::Months(3), Unit::Months(12)];
        for name in ["America/New_York", "Asia/Kathmandu", "America/Sao_Paulo", "Australia/Lord_Howe"] {
            let zone = TimeZone::get(name).unwrap();
            for change in zone.following("2016-01-01T00:00Z".parse().unwrap()).take(6) {
                for unit in units.repeat(20) {
                    let instant =
                        Timestamp::from_second(change.timestamp().as_second() + random.i64(-7200..7200)).unwrap();
                    let [start, next] = [0, 1].map(|steps| unit.start(instant, steps, &zone).unwrap());
                    assert!(start <= instant && start < next, "{unit:?} {name} {instant}");
                    if name != "Australia/Lord_Howe" {
                        assert!(
                            instant < next && unit.start(next, -1, &zone) == Some(start),
                            "{unit:?} {name} {instant}"
                        );
                    }
                }
            }
        }
    }
}
