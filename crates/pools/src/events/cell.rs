//! One JSON value as the cell of a column. The door and the delivery both come here, so they cannot disagree.

use chferry_api::pool::PoolType;
use chferry_core::Scalar;
use chferry_core::json::unescape;
use chferry_core::value::{Moment, Number, TimeRange};

pub(crate) enum Cell<'a> {
    Text(&'a [u8]),
    /// Its lowest bytes are the value in the column's width.
    Bits(i64),
}

pub(crate) fn scalar_of(kind: PoolType) -> Scalar {
    let int = |bytes| Scalar::Int { bytes, signed: true };
    match kind {
        PoolType::Boolean => Scalar::Bool,
        PoolType::String | PoolType::Json => Scalar::String,
        PoolType::Int8 => int(1),
        PoolType::Int16 => int(2),
        PoolType::Int32 => int(4),
        PoolType::Int64 => int(8),
        PoolType::Float => Scalar::Float32,
        PoolType::Double => Scalar::Float64,
        PoolType::Date => Scalar::Date32,
        PoolType::Timestamp => Scalar::DateTime64 { scale: 3 },
    }
}

/// What a sender is told that the column takes.
pub(crate) fn expectation(kind: PoolType) -> &'static str {
    match kind {
        PoolType::Boolean => "true or false",
        PoolType::String | PoolType::Json => "Unicode text",
        PoolType::Int8 => "an integer from -128 to 127",
        PoolType::Int16 => "an integer from -32768 to 32767",
        PoolType::Int32 => "a signed integer of 32 bits",
        PoolType::Int64 => "a signed integer of 64 bits",
        PoolType::Float => "a number in the range of FLOAT",
        PoolType::Double => "a number in the range of DOUBLE",
        PoolType::Date => "a date from 1900 to 2299, as YYYY-MM-DD",
        PoolType::Timestamp => "a time from 1900 to 2299, in RFC 3339 or as milliseconds since 1970",
    }
}

/// `json` is valid and not `null`. `None` if it does not fit.
#[inline]
pub(crate) fn cell<'a>(kind: PoolType, json: &'a [u8], scratch: &'a mut Vec<u8>) -> Option<Cell<'a>> {
    let text = match json {
        _ if kind == PoolType::Json => json,
        [b'"', inner @ .., b'"'] if memchr::memchr(b'\\', inner).is_some() => {
            scratch.clear();
            unescape(inner, scratch).then_some(scratch.as_slice())?
        }
        [b'"', inner @ .., b'"'] => inner,
        _ => json,
    };
    let integer = || Number::parse(text)?.to_i64();
    let float = || Number::parse(text)?.to_f64().or_else(|| str::from_utf8(text).ok()?.parse().ok());
    // The years that every release of ClickHouse holds: the door cannot ask while it is down.
    let ticks = |moment: Moment| moment.ticks(scalar_of(kind), TimeRange::From1900To2299);
    let bits = match kind {
        PoolType::String | PoolType::Json => return Some(Cell::Text(text)),
        PoolType::Boolean => (text == b"true" || text == b"false").then_some(i64::from(text == b"true")),
        PoolType::Int8 => integer().filter(|value| i8::try_from(*value).is_ok()),
        PoolType::Int16 => integer().filter(|value| i16::try_from(*value).is_ok()),
        PoolType::Int32 => integer().filter(|value| i32::try_from(*value).is_ok()),
        PoolType::Int64 => integer(),
        PoolType::Float => {
            float().map(|value| value as f32).filter(|value| value.is_finite()).map(|value| value.to_bits().into())
        }
        PoolType::Double => float().filter(|value| value.is_finite()).map(|value| value.to_bits() as i64),
        PoolType::Date => Moment::parse(text).and_then(ticks),
        PoolType::Timestamp => {
            let milliseconds = match Moment::parse(text) {
                Some(moment) => moment.seconds * 1000 + i64::from(moment.nanos / 1_000_000),
                None => integer().or_else(|| float().map(|value| value.floor() as i64))?,
            };
            let nanos = milliseconds.rem_euclid(1000) as u32 * 1_000_000;
            ticks(Moment { seconds: milliseconds.div_euclid(1000), nanos, has_time: true })
        }
    };
    bits.map(Cell::Bits)
}
