//! Values as a column lays them out, with no parsing of text where Postgres gave none.

use chferry_core::Scalar;
use chferry_core::value::Moment;

use super::kind::{Base, INT16, INT32};

/// Postgres counts from the year 2000.
pub(super) const EPOCH_DAYS: i64 = 10_957;
pub(super) const DAY_SECONDS: i64 = 86_400;
pub(super) const NEGATIVE: u16 = 0x4000;

const POWERS_OF_TEN: [u128; 39] = {
    let (mut powers, mut exponent) = ([1; 39], 1);
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// Gives `take` a binary value's type and layout. `None` if it has none, or none for a column of `wanted`.
#[inline(always)]
pub(super) fn from_binary<T>(
    base: Base,
    value: &[u8],
    wanted: Scalar,
    take: impl FnOnce(Scalar, &[u8]) -> T,
) -> Option<T> {
    Some(match base {
        Base::Text => take(Scalar::String, value),
        Base::Jsonb => take(Scalar::String, value.strip_prefix(&[1])?),
        Base::Bool => take(Scalar::Bool, &reversed::<1>(value)?),
        Base::Int2 => take(INT16, &reversed::<2>(value)?),
        Base::Int4 => take(INT32, &reversed::<4>(value)?),
        Base::Int8 => take(Scalar::INT64, &reversed::<8>(value)?),
        Base::Float4 => take(Scalar::Float32, &reversed::<4>(value)?),
        Base::Float8 => take(Scalar::Float64, &reversed::<8>(value)?),
        Base::Uuid => take(Scalar::Uuid, &u128::from_be_bytes(value.try_into().ok()?).rotate_left(64).to_le_bytes()),
        Base::Numeric => take(wanted, &decimal(value, wanted)?[..wanted.width()?]),
        Base::Date | Base::Timestamp | Base::TimestampTz | Base::Bytea | Base::Other => return None,
    })
}

/// As [`from_binary`], for the text that needs no judging: Postgres prints a float so that it reads back exactly.
#[inline(always)]
pub(super) fn from_text<T>(base: Base, text: &[u8], take: impl FnOnce(Scalar, &[u8]) -> T) -> Option<T> {
    Some(match base {
        Base::Text | Base::Jsonb | Base::Bytea | Base::Other => take(Scalar::String, text),
        Base::Float4 => take(Scalar::Float32, &str::from_utf8(text).ok()?.parse::<f32>().ok()?.to_le_bytes()),
        Base::Float8 => take(Scalar::Float64, &str::from_utf8(text).ok()?.parse::<f64>().ok()?.to_le_bytes()),
        _ => return None,
    })
}

/// The infinities come out as instants that no column holds.
#[inline(always)]
pub(super) fn moment(base: Base, value: &[u8]) -> Option<Moment> {
    match base {
        Base::Date => {
            let days = i64::from(i32::from_be_bytes(value.try_into().ok()?)) + EPOCH_DAYS;
            Some(Moment { seconds: days * DAY_SECONDS, nanos: 0, has_time: false })
        }
        Base::Timestamp | Base::TimestampTz => {
            let micros = i64::from_be_bytes(value.try_into().ok()?);
            let seconds = micros.div_euclid(1_000_000) + EPOCH_DAYS * DAY_SECONDS;
            Some(Moment { seconds, nanos: micros.rem_euclid(1_000_000) as u32 * 1000, has_time: true })
        }
        _ => None,
    }
}

/// A binary numeric: digits of base 10,000, the first of which counts `weight` times.
pub(super) struct Numeric<'a> {
    pub weight: i32,
    pub sign: u16,
    pub shown_scale: usize,
    pub digits: &'a [[u8; 2]],
}

impl<'a> Numeric<'a> {
    #[inline(always)]
    pub fn read(value: &'a [u8]) -> Option<Self> {
        let [_, weight, sign, scale, digits @ ..] = value.as_chunks().0 else { return None };
        let (weight, sign) = (i16::from_be_bytes(*weight).into(), u16::from_be_bytes(*sign));
        Some(Self { weight, sign, shown_scale: u16::from_be_bytes(*scale).into(), digits })
    }
}

/// In 256-bit two's complement. Values of over 36 digits are left to their text.
#[inline]
fn decimal(value: &[u8], wanted: Scalar) -> Option<[u8; 32]> {
    let Scalar::Decimal { precision, scale } = wanted else { return None };
    let Numeric { weight, sign, digits, .. } = Numeric::read(value).filter(|numeric| numeric.sign & !NEGATIVE == 0)?;
    let Some((last, leading)) = digits.split_last() else { return Some([0; 32]) };
    if leading.len() > 8 {
        return None;
    }
    let head = leading.iter().fold(0, |sum, digit| sum * 10_000 + u128::from(u16::from_be_bytes(*digit)));
    let last = u16::from_be_bytes(*last);
    let magnitude = match 4 * (weight - leading.len() as i32) + i32::from(scale) {
        zeros @ 0..=38 => (head * 10_000 + u128::from(last)).checked_mul(POWERS_OF_TEN[zeros as usize])?,
        cut @ -3..0 => {
            let unit = POWERS_OF_TEN[-cut as usize] as u16;
            last.is_multiple_of(unit).then(|| head * u128::from(10_000 / unit) + u128::from(last / unit))?
        }
        _ => return None,
    };
    if magnitude >= POWERS_OF_TEN[usize::from(precision.min(38))] {
        return None;
    }
    let signed = if sign == NEGATIVE { -(magnitude as i128) } else { magnitude as i128 };
    let mut bytes = [(signed >> 127) as u8; 32];
    bytes[..16].copy_from_slice(&signed.to_le_bytes());
    Some(bytes)
}

#[inline(always)]
fn reversed<const N: usize>(value: &[u8]) -> Option<[u8; N]> {
    let mut bytes: [u8; N] = value.try_into().ok()?;
    bytes.reverse();
    Some(bytes)
}
