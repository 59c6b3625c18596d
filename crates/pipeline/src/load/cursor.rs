//! A cursor's value as a number that sorts as the source's values do.
//!
//! Numbers and times are counted in billionths whatever their type, so the order holds when a column widens.

use chferry_core::Scalar;
use chferry_core::value::{Moment, Number};

const BILLION: i128 = 1_000_000_000;

/// `value` is laid out as in a column of `scalar`. Zero is left for null.
pub(super) fn position(scalar: Scalar, value: &[u8]) -> u128 {
    let scaled = |scale: u8| match 9u8.checked_sub(scale) {
        Some(missing) => integer(value, true).saturating_mul(10i128.pow(missing.into())),
        None => 10i128.checked_pow(u32::from(scale) - 9).map_or(0, |excess| integer(value, true) / excess),
    };
    let float = |value: f64| {
        (value.trunc() as i128).saturating_mul(BILLION).saturating_add((value.fract() * 1e9).round() as i128)
    };
    let billionths = match scalar {
        Scalar::Bool | Scalar::DateTime | Scalar::Int { signed: false, .. } => {
            integer(value, false).saturating_mul(BILLION)
        }
        Scalar::Int { .. } => scaled(0),
        Scalar::Decimal { scale, .. } | Scalar::DateTime64 { scale } => scaled(scale),
        Scalar::Date | Scalar::Date32 => integer(value, scalar == Scalar::Date32) * 86_400 * BILLION,
        Scalar::Float32 => float(f32::from_bits(integer(value, false) as u32).into()),
        Scalar::Float64 => float(f64::from_bits(integer(value, false) as u64)),
        Scalar::Uuid => return (integer(value, true) as u128).rotate_left(64),
        Scalar::String | Scalar::Json | Scalar::Unknown => match text_as_billionths(value) {
            Some(billionths) => billionths,
            None => return u128::from_be_bytes(std::array::from_fn(|index| value.get(index).copied().unwrap_or(0))),
        },
    };
    (billionths as u128 ^ 1 << 127).max(1)
}

/// The time whose position this is.
pub(super) fn milliseconds(position: u128) -> i64 {
    ((position ^ 1 << 127) as i128).div_euclid(1_000_000) as i64
}

fn text_as_billionths(text: &[u8]) -> Option<i128> {
    match Moment::parse(text) {
        Some(moment) => Some(i128::from(moment.seconds) * BILLION + i128::from(moment.nanos)),
        None => Some(integer(&Number::parse(text)?.to_decimal(38, 9)?, true)),
    }
}

/// Little-endian, and cut to the range of the result.
fn integer(bytes: &[u8], signed: bool) -> i128 {
    let negative = signed && bytes.last().is_some_and(|top| *top >= 0x80);
    let fill = if negative { 0xff } else { 0 };
    let value = i128::from_le_bytes(std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(fill)));
    let fits = bytes.iter().skip(16).all(|byte| *byte == fill) && (value < 0) == negative;
    if fits {
        value
    } else if negative {
        i128::MIN
    } else {
        i128::MAX
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_holds_across_types() {
        let rising = [
            position(Scalar::INT64, &i64::MIN.to_le_bytes()),
            position(Scalar::Float64, &(-1.5f64).to_le_bytes()),
            position(Scalar::String, b"9"),
            position(Scalar::Decimal { precision: 9, scale: 2 }, &901i32.to_le_bytes()),
            position(Scalar::String, b"10"),
            position(Scalar::Date32, &1i32.to_le_bytes()),
            position(Scalar::String, b"1970-01-02T01:00:00.000000001+01:00"),
            position(Scalar::TIMESTAMP, &86_400_000_001i64.to_le_bytes()),
            position(Scalar::UINT64, &u64::MAX.to_le_bytes()),
        ];
        assert!(rising[0] > 0 && rising.is_sorted_by(|a, b| a < b), "{rising:?}");
        assert!(position(Scalar::String, b"ab") < position(Scalar::String, b"b"));
    }
}
