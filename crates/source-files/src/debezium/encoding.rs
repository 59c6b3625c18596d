//! Debezium's spellings of times, decimals and bytes, turned into plain values.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chferry_core::json::{Scanner, unescape};
use chferry_core::value::{Moment, Number, TimeRange, parse_non_finite};
use chferry_core::{FieldId, Rows, Scalar};

use super::event::{elements_of, members_of};
use super::origin::{integer, unquoted};

const DAY: i64 = 86_400;
/// Turning bytes into digits takes quadratic time. No decimal column comes near this.
const LONGEST_DECIMAL: usize = 4096;

/// A time's `scale` is its unit: 3 for milliseconds.
#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Plain,
    Bytes,
    Days,
    Timestamp {
        scale: u8,
    },
    TimeOfDay {
        scale: u8,
    },
    IsoTime,
    /// Big-endian bytes in base64, alone or in an object with their own scale.
    Decimal {
        scale: i16,
    },
    /// No schema vouches for these two, so a value that could mean something else is not read.
    AssumedTimestamp {
        scale: u8,
    },
    AssumedDecimal {
        scale: i16,
    },
}

/// Buffers for one value at a time.
#[derive(Default)]
pub struct Decoder {
    json: Vec<u8>,
    base64: Vec<u8>,
    bytes: Vec<u8>,
}

impl Encoding {
    /// How Debezium spells a column of the type that the user has chosen.
    pub fn assumed_for(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Date | Scalar::Date32 => Self::Days,
            Scalar::DateTime => Self::AssumedTimestamp { scale: 3 },
            Scalar::DateTime64 { scale } => Self::AssumedTimestamp { scale: scale.max(1).next_multiple_of(3) },
            Scalar::Decimal { scale, .. } => Self::AssumedDecimal { scale: scale.into() },
            _ => Self::Plain,
        }
    }

    /// A column of numbers takes a time as Debezium counts it.
    pub fn into_column_of(self, scalar: Scalar) -> Self {
        let is_count = matches!(self, Self::Days | Self::Timestamp { .. } | Self::TimeOfDay { .. });
        if is_count && scalar.is_number() { Self::Plain } else { self }
    }

    fn moment(self, value: &[u8]) -> Option<Moment> {
        let moment = match self {
            Self::Days => Moment { seconds: integer(value)?.checked_mul(DAY)?, nanos: 0, has_time: false },
            Self::Timestamp { scale } => instant(integer(value)?, scale),
            Self::AssumedTimestamp { scale } => {
                let ticks = integer(value)?;
                let is_likely = |scale| is_within(instant(ticks, scale), TimeRange::From1900To2299);
                (ticks == 0 || (is_likely(scale) && !is_likely(scale - 3))).then(|| instant(ticks, scale))?
            }
            _ => return None,
        };
        // Infinities are spelled as numbers far outside these years.
        is_within(moment, TimeRange::From1To9999).then_some(moment)
    }
}

impl Decoder {
    /// Pushes a valid JSON value. One that does not decode is rescued as it stands.
    pub fn push(&mut self, rows: &mut Rows, field: FieldId, encoding: Encoding, value: &[u8]) {
        let is_pushed = match (encoding, value) {
            (Encoding::Bytes, [b'"', text @ .., b'"']) => {
                self.decode_base64(text).is_some() && rows.push_exact(field, Scalar::String, &self.bytes)
            }
            _ => encoding.moment(value).is_some_and(|moment| rows.push_moment(field, moment)),
        };
        if is_pushed {
            return;
        }
        self.json.clear();
        match self.write_plain(encoding, value) {
            Some(()) => rows.push_json(field, &mut Scanner::new(&self.json)).expect("valid JSON was written"),
            None => rows.push_unfit(field, unquoted(value)),
        }
    }

    /// Adds the value to `json`, as plain JSON spells it.
    fn write_plain(&mut self, encoding: Encoding, value: &[u8]) -> Option<()> {
        match (encoding, value) {
            (_, [b'[', ..]) => {
                self.json.push(b'[');
                for (index, element) in elements_of(value).enumerate() {
                    self.json.extend((index > 0).then_some(b','));
                    self.write_plain(encoding, element)?;
                }
                self.json.push(b']');
            }
            (
                Encoding::Days | Encoding::Timestamp { .. } | Encoding::AssumedTimestamp { .. },
                [b'-' | b'0'..=b'9', ..],
            ) => write_moment(encoding.moment(value)?, &mut self.json),
            (Encoding::AssumedTimestamp { .. } | Encoding::IsoTime, [b'"', text @ .., b'"']) => {
                // `IsoDate` gives even a date a zone.
                let text = text.strip_suffix(b"Z").filter(|date| date.len() == 10).unwrap_or(text);
                write_moment(Moment::parse(text)?, &mut self.json);
            }
            (Encoding::TimeOfDay { scale }, [b'-' | b'0'..=b'9', ..]) => {
                let ticks = integer(value)?;
                self.json.extend_from_slice(if ticks < 0 { b"\"-" } else { b"\"" });
                write_clock(instant(ticks.checked_abs()?, scale), &mut self.json);
                self.json.push(b'"');
            }
            (Encoding::Decimal { scale }, [b'"', text @ .., b'"']) => self.write_decimal(text, scale)?,
            (Encoding::AssumedDecimal { scale }, [b'"', text @ .., b'"']) if parse_non_finite(text).is_none() => {
                match (Number::parse(text), self.decode_base64(text)) {
                    (Some(_), Some(())) => return None,
                    (Some(_), None) => self.json.extend_from_slice(value),
                    (None, _) => self.write_decimal(text, scale)?,
                }
            }
            (Encoding::Decimal { .. } | Encoding::AssumedDecimal { .. }, [b'{', ..]) => {
                let member =
                    |wanted: &[u8]| members_of(value).find(|(name, _)| *name == wanted).map(|(_, value)| value);
                let digits = member(b"value").filter(|digits| digits.starts_with(b"\""))?;
                self.write_decimal(unquoted(digits), integer(member(b"scale")?)?.try_into().ok()?)?;
            }
            _ => self.json.extend_from_slice(value),
        }
        Some(())
    }

    fn decode_base64(&mut self, escaped: &[u8]) -> Option<()> {
        self.base64.clear();
        self.bytes.clear();
        unescape(escaped, &mut self.base64).then(|| STANDARD.decode_vec(&self.base64, &mut self.bytes).ok())?
    }

    fn write_decimal(&mut self, base64: &[u8], scale: i16) -> Option<()> {
        self.decode_base64(base64).filter(|()| self.bytes.len() <= LONGEST_DECIMAL)?;
        if *self.bytes.first()? >= 0x80 {
            self.json.push(b'-');
            let mut carry = true;
            for byte in self.bytes.iter_mut().rev() {
                (*byte, carry) = (!*byte).overflowing_add(carry.into());
            }
        }
        // Digits come from the last to the first.
        let (start, fraction) = (self.json.len(), scale.max(0) as usize);
        let has_more = |bytes: &[u8]| bytes.iter().any(|byte| *byte != 0);
        if has_more(&self.bytes) {
            self.json.resize(start + usize::from(scale.min(0).unsigned_abs()), b'0');
        }
        let mut digits = 0;
        while digits <= fraction || has_more(&self.bytes) {
            self.json.extend((digits == fraction && fraction > 0).then_some(b'.'));
            let mut remainder = 0;
            for byte in &mut self.bytes {
                let part = (remainder << 8) | u32::from(*byte);
                (*byte, remainder) = ((part / 10) as u8, part % 10);
            }
            self.json.push(b'0' + remainder as u8);
            digits += 1;
        }
        self.json[start..].reverse();
        Some(())
    }
}

fn instant(ticks: i64, scale: u8) -> Moment {
    let per_second = 10i64.pow(scale.into());
    let nanos = ticks.rem_euclid(per_second) as u32 * 10u32.pow(9 - u32::from(scale));
    Moment { seconds: ticks.div_euclid(per_second), nanos, has_time: true }
}

fn is_within(moment: Moment, range: TimeRange) -> bool {
    Moment { nanos: 0, ..moment }.ticks(Scalar::TIMESTAMP, range).is_some()
}

/// As a JSON string. Years are counted from March, so that the leap day is a year's last.
fn write_moment(moment: Moment, out: &mut Vec<u8>) {
    const CYCLE_DAYS: i64 = 146_097;
    const EPOCH_DAY: i64 = 719_468;
    let days = moment.seconds.div_euclid(DAY) + EPOCH_DAY;
    let (cycle, day) = (days.div_euclid(CYCLE_DAYS), days.rem_euclid(CYCLE_DAYS));
    let year = (day - day / 1460 + day / 36_524 - day / (CYCLE_DAYS - 1)) / 365;
    let day = day - (year * 365 + year / 4 - year / 100);
    let month = (5 * day + 2) / 153;
    let (year, month, day) = (cycle * 400 + year + month / 10, (month + 2) % 12 + 1, day - (153 * month + 2) / 5 + 1);
    write!(out, "\"{year:04}-{month:02}-{day:02}").expect("a Vec takes every write");
    if moment.has_time {
        out.push(b'T');
        write_clock(Moment { seconds: moment.seconds.rem_euclid(DAY), ..moment }, out);
        out.push(b'Z');
    }
    out.push(b'"');
}

fn write_clock(Moment { seconds, nanos, .. }: Moment, out: &mut Vec<u8>) {
    let (hour, minute, second) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    write!(out, "{hour:02}:{minute:02}:{second:02}.{nanos:09}").expect("a Vec takes every write");
    while out.pop_if(|digit| *digit == b'0').is_some() {}
    out.pop_if(|point| *point == b'.');
}
