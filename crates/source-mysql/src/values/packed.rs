//! The forms in which MySQL stores decimals and times, which the log has as they are.

use std::io::Write;

use chferry_database::text::Civil;

/// How many bytes hold this many decimal digits, below nine.
const DIGIT_BYTES: [usize; 9] = [0, 1, 1, 2, 2, 3, 3, 4, 4];

pub(super) fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

pub(crate) fn decimal_bytes(precision: u8, scale: u8) -> usize {
    let bytes = |digits: u8| usize::from(digits / 9) * 4 + DIGIT_BYTES[usize::from(digits % 9)];
    bytes(precision.saturating_sub(scale)) + bytes(scale)
}

/// Groups of nine digits, counted from the point. The top bit is set unless it is negative, which flips all bits.
pub(super) fn write_decimal(mut cell: &[u8], precision: u8, scale: u8, out: &mut Vec<u8>) -> Option<()> {
    let (is_negative, whole) = (cell.first()? & 0x80 == 0, precision.checked_sub(scale)?);
    let nines = |digits: u8| std::iter::repeat_n(9, usize::from(digits / 9));
    let groups = [whole % 9].into_iter().chain(nines(whole)).chain(nines(scale)).chain([scale % 9]);
    let (mut digits, mut count) = ([0; 256], 0);
    for width in groups.map(usize::from).filter(|width| *width > 0) {
        let bytes = cell.split_off(..DIGIT_BYTES.get(width).copied().unwrap_or(4))?;
        let (bits, mut group) = (8 * bytes.len(), big_endian(bytes));
        group ^= u64::from(count == 0) << (bits - 1);
        group ^= (u64::from(is_negative) << bits) - u64::from(is_negative);
        for digit in digits[count..count + width].iter_mut().rev() {
            (*digit, group) = (b'0' + (group % 10) as u8, group / 10);
        }
        count += width;
    }
    let (whole, fraction) = digits[..count].split_at(whole.into());
    let whole = &whole[whole.iter().take_while(|digit| **digit == b'0').count()..];
    out.extend(is_negative.then_some(b'-'));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    out.extend((scale > 0).then_some(b'.'));
    out.extend_from_slice(fraction);
    Some(())
}

pub(super) fn date(bits: u64) -> Civil {
    Civil { year: (bits >> 9) as u16, month: (bits >> 5 & 15) as u8, day: (bits & 31) as u8, ..Civil::default() }
}

/// A stored time as the number that JSON holds it as: its fields, above 24 bits of microseconds. The cell has the
/// fields in `whole` bytes and then a fraction, and is offset by half of its range.
pub(super) fn stored(cell: &[u8], whole: usize) -> Option<i64> {
    let fraction_bytes = cell.len().checked_sub(whole).filter(|bytes| *bytes <= 3)?;
    let signed = big_endian(cell).wrapping_sub(1 << (8 * cell.len() - 1)) as i64;
    let (size, fraction_bits) = (signed.unsigned_abs(), 8 * fraction_bytes);
    let micros = (size & ((1 << fraction_bits) - 1)) * 100u64.pow(3 - fraction_bytes as u32);
    Some((((size >> fraction_bits) << 24 | micros) as i64).wrapping_mul(signed.signum()))
}

pub(super) fn datetime(packed: i64) -> Civil {
    let (bits, micros) = (packed.unsigned_abs() >> 24, packed as u32 & 0xff_ffff);
    let [day, hour, minute, second] = [bits >> 17 & 31, bits >> 12 & 31, bits >> 6 & 63, bits & 63].map(|n| n as u8);
    Civil { year: ((bits >> 22) / 13) as u16, month: ((bits >> 22) % 13) as u8, day, hour, minute, second, micros }
}

/// Zero seconds stand for the date of zeros.
pub(super) fn timestamp(cell: &[u8]) -> Option<Civil> {
    let (seconds, fraction) = cell.split_at_checked(4)?;
    let micros = big_endian(fraction) * 100u64.pow(3u32.checked_sub(fraction.len() as u32)?);
    match big_endian(seconds) {
        0 => Some(Civil::default()),
        seconds => Civil::at(seconds as i64, micros as u32),
    }
}

pub(super) fn write_packed_time(packed: i64, digits: u8, out: &mut Vec<u8>) {
    let bits = packed.unsigned_abs();
    write_time(packed < 0, [bits >> 36 & 1023, bits >> 30 & 63, bits >> 24 & 63, bits & 0xff_ffff], digits, out);
}

pub(super) fn write_time(
    is_negative: bool,
    [hours, minutes, seconds, micros]: [u64; 4],
    digits: u8,
    out: &mut Vec<u8>,
) {
    out.extend(is_negative.then_some(b'-'));
    let _ = write!(out, "{hours:02}:{minutes:02}:{seconds:02}.{micros:06}");
    out.truncate(with_fraction(out.len() - 7, digits));
}

/// The length of a time's text once it has so many digits after the seconds.
pub(super) fn with_fraction(length: usize, digits: u8) -> usize {
    length + usize::from(digits.min(6)) + usize::from(digits > 0)
}
