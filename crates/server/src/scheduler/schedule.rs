//! When a sync runs.

use std::time::Duration;

use croner::Cron;
use croner::parser::CronParser;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::clock::{self, Millis};
use crate::{Problem, Reply};

const LONGEST_INTERVAL: Duration = Duration::from_hours(24 * 366);
const LONGEST_TEXT: usize = 500;

pub enum Schedule {
    /// From one run's start to the next one's.
    Every(Millis),
    Cron(Box<Cron>, TimeZone),
    Continuous,
}

impl Schedule {
    pub const CONTINUOUS: &str = "continuous";

    pub fn parse(text: &str) -> Reply<Self> {
        let invalid = |why: &str| {
            Problem::invalid("schedule", why)
                .with_hint("write an interval such as 15m, a cron line such as `0 6 * * * Europe/Paris`, or continuous")
        };
        if text == Self::CONTINUOUS {
            return Ok(Self::Continuous);
        }
        if text.len() > LONGEST_TEXT || !text.is_ascii() {
            return Err(invalid("it is no interval and no cron line"));
        }
        if let Ok(interval) = humantime::parse_duration(text) {
            let is_allowed = (Duration::from_secs(1)..=LONGEST_INTERVAL).contains(&interval);
            let every = is_allowed.then(|| Self::Every(interval.as_millis() as Millis));
            return every.ok_or_else(|| invalid("an interval is from a second to a year"));
        }
        let (line, zone) = split_zone(text.trim());
        let zone = zone.map_or(Ok(TimeZone::UTC), |name| {
            TimeZone::get(name).map_err(|_| invalid(&format!("there is no time zone `{name}`")))
        })?;
        let cron = CronParser::builder().sloppy_ranges(true).build().parse(line);
        let schedule = Self::Cron(Box::new(cron.map_err(|error| invalid(&error.to_string()))?), zone);
        Ok(schedule)
    }

    /// When a new schedule first runs.
    pub fn first(&self) -> Option<Millis> {
        let now = clock::now();
        if matches!(self, Self::Cron(..)) { self.after(now, now) } else { Some(now) }
    }

    /// The next time after a run that lasted from `started` to `ended`. Times that passed meanwhile are not made up for.
    pub fn after(&self, started: Millis, ended: Millis) -> Option<Millis> {
        match self {
            Self::Every(interval) => Some(ended.max(started + interval)),
            // A source that ends by itself must not be started in a tight loop.
            Self::Continuous => Some(ended.max(started + 1000)),
            Self::Cron(cron, zone) => {
                let whole_second = Timestamp::from_second(ended.div_euclid(1000)).ok()?;
                let next = cron.find_next_occurrence(&whole_second.to_zoned_datetime(zone.clone()), false).ok()?;
                Some(next.timestamp().as_millisecond())
            }
        }
    }
}

/// A zone comes last, or first as `CRON_TZ=ZONE` or `TZ=ZONE`.
fn split_zone(text: &str) -> (&str, Option<&str>) {
    let prefixed = text.strip_prefix("CRON_TZ=").or(text.strip_prefix("TZ="));
    if let Some((zone, line)) = prefixed.and_then(|rest| rest.split_once(' ')) {
        return (line, Some(zone));
    }
    let is_zone = |line: &str, last: &str| {
        let is_whole = line.starts_with('@') || line.split_whitespace().count() >= 5;
        let is_name = last.starts_with(char::is_alphabetic);
        is_whole && is_name && (TimeZone::get(last).is_ok() || CronParser::new().parse(text).is_err())
    };
    text.rsplit_once(' ')
        .filter(|(line, last)| is_zone(line, last))
        .map_or((text, None), |(line, zone)| (line, Some(zone)))
}

/// How long to wait after this many failures in a row: from 2 seconds, doubling, to 15 minutes.
pub fn backoff(failures: u32) -> Millis {
    (1000 << failures.clamp(1, 10)).min(15 * 60 * 1000)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(schedule: &str, from: &str) -> [String; 3] {
        let schedule = Schedule::parse(schedule).unwrap();
        let mut time = from.parse::<Timestamp>().unwrap().as_millisecond();
        [(); 3].map(|()| {
            time = schedule.after(time, time + 250).unwrap();
            clock::text(time)[5..16].to_owned()
        })
    }

    #[test]
    fn cron_follows_its_zone_through_both_changes_of_the_clock() {
        // In Paris, 02:30 does not exist on 28 March 2027, and comes twice on 31 October.
        for line in ["30 2 * * * Europe/Paris", "CRON_TZ=Europe/Paris 30 2 * * *"] {
            assert_eq!(times(line, "2027-03-27T00:00Z"), ["03-27T01:30", "03-28T01:00", "03-29T00:30"]);
            assert_eq!(times(line, "2027-10-30T00:00Z"), ["10-30T00:30", "10-31T00:30", "11-01T01:30"]);
        }
        assert_eq!(times("0 0 9 * * MON", "2027-01-01T00:00Z"), ["01-04T09:00", "01-11T09:00", "01-18T09:00"]);
        assert_eq!(times("@daily Asia/Tokyo", "2027-01-01T00:00Z"), ["01-01T15:00", "01-02T15:00", "01-03T15:00"]);
        assert_eq!(times("1h 30m", "2027-01-01T00:00Z"), ["01-01T01:30", "01-01T03:00", "01-01T04:30"]);
    }

    #[test]
    fn a_wrong_schedule_is_refused() {
        for text in ["0s", "10ms", "1000y", "soon", "15", "61 * * * *", "* * * *", "*/0 * * * *", "TZ=Mars 0 6 * * *"] {
            assert!(Schedule::parse(text).is_err(), "{text}");
        }
        assert!(Schedule::parse("0 6 * * * Europe/Nowhere").err().unwrap().detail.contains("no time zone"));
        assert_eq!([1, 2, 3, 99].map(backoff), [2000, 4000, 8000, 900_000]);
    }
}
