//! ISO 8601 dates and timestamps, and the range that each time type holds.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, TimeZone};

use crate::Scalar;

const DAY: i64 = 86_400;

/// An instant in UTC. A text without a zone is taken as UTC, so it reads back as written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub seconds: i64,
    pub nanos: u32,
    /// False for a bare date.
    pub has_time: bool,
}

/// The years that the destination's `DateTime64` holds, which depend on its version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeRange {
    #[default]
    From1900To2299,
    From1To9999,
}

impl Moment {
    /// Reads `YYYY-MM-DD`, then maybe `T` or a space and `hh:mm[:ss[.fraction]]`, then maybe a zone.
    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let [y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2, ref rest @ ..] = *text else { return None };
        let (year, month, day) = (pair(y1, y2)? * 100 + pair(y3, y4)?, pair(m1, m2)?, pair(d1, d2)?);
        if !(1..=12).contains(&month) || day < 1 || day > days_in_month(year, month) {
            return None;
        }
        let midnight = days_since_epoch(year, month, day) * DAY;
        if rest.is_empty() {
            return Some(Self { seconds: midnight, nanos: 0, has_time: false });
        }
        let [b'T' | b' ' | b't', h1, h2, b':', n1, n2, ref rest @ ..] = *rest else { return None };
        let (second, (nanos, rest)) = match *rest {
            [b':', s1, s2, b'.', ref rest @ ..] => (pair(s1, s2)?, parse_fraction(rest)?),
            [b':', s1, s2, ref rest @ ..] => (pair(s1, s2)?, (0, rest)),
            _ => (0, (0, rest)),
        };
        let (hour, minute) = (pair(h1, h2)?, pair(n1, n2)?);
        if hour > 23 || minute > 59 || second > 59 {
            return None;
        }
        let seconds = midnight + hour * 3600 + minute * 60 + second - parse_zone(rest)?;
        Some(Self { seconds, nanos, has_time: true })
    }

    /// Whether a text that [`Self::parse`] reads names its zone.
    pub(crate) fn names_zone(text: &[u8]) -> bool {
        let after_minutes = text.get("YYYY-MM-DD hh:mm".len()..).unwrap_or_default();
        !after_minutes.iter().all(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.'))
    }

    /// When the clocks of `zone` first show what those of UTC show at this instant. `None` if they skip it.
    pub(crate) fn on_the_clocks_of(self, zone: &TimeZone) -> Option<Self> {
        let shown = TimeZone::UTC.to_datetime(Timestamp::from_second(self.seconds).ok()?);
        match zone.to_ambiguous_timestamp(shown).offset() {
            AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => {
                Some(Self { seconds: self.seconds - i64::from(offset.seconds()), ..self })
            }
            AmbiguousOffset::Gap { .. } => None,
        }
    }

    /// The number that stands for this instant in a column of `scalar`, if it is exact and in range.
    #[inline]
    pub fn ticks(self, scalar: Scalar, range: TimeRange) -> Option<i64> {
        if !seconds_held(scalar, range).contains(&self.seconds) {
            return None;
        }
        match scalar {
            Scalar::Date | Scalar::Date32 => (self.nanos == 0 && self.seconds % DAY == 0).then_some(self.seconds / DAY),
            Scalar::DateTime => (self.nanos == 0).then_some(self.seconds),
            // The usual scales, spelled out so that the divisions are by constants.
            Scalar::TIMESTAMP => self.ticks_at_scale(6),
            Scalar::DateTime64 { scale: 3 } => self.ticks_at_scale(3),
            Scalar::DateTime64 { scale } => self.ticks_at_scale(scale),
            _ => None,
        }
    }

    #[inline(always)]
    fn ticks_at_scale(self, scale: u8) -> Option<i64> {
        let tick = 10u32.pow(9 - u32::from(scale));
        self.nanos.is_multiple_of(tick).then(|| self.seconds * 10i64.pow(scale.into()) + i64::from(self.nanos / tick))
    }

    pub(crate) fn is_held_by(self, scalar: Scalar, range: TimeRange) -> bool {
        seconds_held(scalar, range).contains(&self.seconds)
    }
}

#[inline(always)]
fn seconds_held(scalar: Scalar, range: TimeRange) -> RangeInclusive<i64> {
    const fn years(first: i64, last: i64) -> RangeInclusive<i64> {
        days_since_epoch(first, 1, 1) * DAY..=days_since_epoch(last + 1, 1, 1) * DAY - 1
    }
    match (scalar, range) {
        (Scalar::Date, _) => 0..=i64::from(u16::MAX) * DAY,
        (Scalar::DateTime, _) => 0..=i64::from(u32::MAX),
        (Scalar::DateTime64 { scale: 9 }, _) => const { years(1900, 2261) },
        (Scalar::DateTime64 { scale: ..=7 }, TimeRange::From1To9999) => const { years(1, 9999) },
        _ => const { years(1900, 2299) },
    }
}

#[inline(always)]
fn pair(tens: u8, ones: u8) -> Option<i64> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| i64::from(tens * 10 + ones))
}

/// Digits past the nanosecond must be zeros.
#[inline(always)]
fn parse_fraction(text: &[u8]) -> Option<(u32, &[u8])> {
    const WEIGHTS: [u32; 9] = [100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];
    let (mut nanos, mut length) = (0, 0);
    while let Some(digit @ b'0'..=b'9') = text.get(length) {
        match WEIGHTS.get(length) {
            Some(weight) => nanos += weight * u32::from(digit - b'0'),
            None if *digit == b'0' => {}
            None => return None,
        }
        length += 1;
    }
    (length > 0).then(|| (nanos, &text[length..]))
}

/// Seconds east of UTC.
#[inline(always)]
fn parse_zone(text: &[u8]) -> Option<i64> {
    if matches!(text, b"" | b"Z" | b"z" | b" UTC" | b" GMT") {
        return Some(0);
    }
    let [sign @ (b'+' | b'-'), h1, h2, ref rest @ ..] = *text.strip_prefix(b" ").unwrap_or(text) else { return None };
    let minutes = match *rest {
        [] => 0,
        [b':', m1, m2] | [m1, m2] => pair(m1, m2)?,
        _ => return None,
    };
    let hours = pair(h1, h2)?;
    (hours < 24 && minutes < 60).then(|| (hours * 3600 + minutes * 60) * if sign == b'-' { -1 } else { 1 })
}

#[inline(always)]
fn days_in_month(year: i64, month: i64) -> i64 {
    if month == 2 {
        28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0))
    } else {
        30 + ((month + (month >> 3)) & 1)
    }
}

/// Counts in years that start in March, so that the leap day is a year's last. One 400-year cycle is added so that
/// the divisions never see a negative number.
#[inline(always)]
const fn days_since_epoch(year: i64, month: i64, day: i64) -> i64 {
    const CYCLE_DAYS: i64 = 146_097;
    const EPOCH_DAY: i64 = 719_468;
    let (year, month) = if month > 2 { (year + 400, month - 3) } else { (year + 399, month + 9) };
    let (year, month) = (year as u32, month as u32);
    (year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5) as i64 + day - 1 - CYCLE_DAYS - EPOCH_DAY
}
