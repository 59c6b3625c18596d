//! Numbers in JSON's grammar, and their exact conversions.

use std::fmt::{LowerExp, Write};

/// The most digits that always fit a `u64`.
const SHORT: usize = 19;

#[derive(Clone, Copy, Debug)]
pub struct Number<'a> {
    text: &'a [u8],
    negative: bool,
    /// All digits as one integer; meaningful only while `digits` is at most [`SHORT`].
    mantissa: u64,
    digits: usize,
    /// The value is the digits times ten to this power.
    exponent: i64,
    integer: bool,
}

impl<'a> Number<'a> {
    /// Reads all of `text`. `007` and `+1` are not numbers: their spelling would be lost.
    #[inline(always)]
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        Self::parse_prefix(text).filter(|number| number.text.len() == text.len())
    }

    /// Reads the number that `text` starts with.
    #[inline(always)]
    pub(crate) fn parse_prefix(text: &'a [u8]) -> Option<Self> {
        let negative = text.first() == Some(&b'-');
        let start = usize::from(negative);
        let mut mantissa = 0;
        let mut at = read_digits(text, start, &mut mantissa);
        let mut digits = at - start;
        if digits == 0 || (digits > 1 && text[start] == b'0') {
            return None;
        }
        let whole_end = at;
        let mut exponent = 0;
        if text.get(at) == Some(&b'.') {
            at = read_digits(text, at + 1, &mut mantissa);
            let fraction = at - whole_end - 1;
            if fraction == 0 {
                return None;
            }
            digits += fraction;
            exponent = -(fraction as i64);
        }
        if matches!(text.get(at), Some(b'e' | b'E')) {
            let (written, end) = read_exponent(text, at + 1)?;
            exponent += written;
            at = end;
        }
        Some(Self { text: &text[..at], negative, mantissa, digits, exponent, integer: at == whole_end })
    }

    pub fn text(&self) -> &'a [u8] {
        self.text
    }

    pub(crate) fn is_negative(&self) -> bool {
        self.negative
    }

    /// Whether it was written with neither a point nor an exponent.
    pub(crate) fn is_integer(&self) -> bool {
        self.integer
    }

    /// Whether it has no fraction, however it was written.
    pub fn is_whole(&self) -> bool {
        self.significant().1 >= 0
    }

    /// Upper bounds for the digits before and after the point.
    #[inline(always)]
    pub(crate) fn extent(&self) -> (u8, u8) {
        ((self.digits as i64 + self.exponent).clamp(0, 255) as u8, (-self.exponent).clamp(0, 255) as u8)
    }

    #[inline(always)]
    pub fn to_i64(&self) -> Option<i64> {
        if self.integer && self.digits < SHORT {
            let magnitude = self.mantissa as i64;
            return Some(if self.negative { -magnitude } else { magnitude });
        }
        self.to_int(8, true).and_then(|bytes| bytes.first_chunk().copied()).map(i64::from_le_bytes)
    }

    /// The value in 256-bit two's complement, little-endian, if it is whole and an integer of that size holds it.
    pub(crate) fn to_int(self, bytes: u8, signed: bool) -> Option<[u8; 32]> {
        let (magnitude, _) = self.scaled(0)?;
        let negative = self.negative && magnitude != [0; 4];
        let value = twos_complement(magnitude, negative);
        let (kept, cut) = value.split_at(bytes.into());
        let fits = cut.iter().all(|byte| *byte == if negative { 0xff } else { 0 })
            && if signed { (kept[kept.len() - 1] >= 0x80) == negative } else { !negative };
        fits.then_some(value)
    }

    /// The value times ten to the `scale`, laid out as by [`Self::to_int`].
    pub fn to_decimal(self, precision: u8, scale: u8) -> Option<[u8; 32]> {
        let (magnitude, digits) = self.scaled(scale)?;
        (digits <= precision.into()).then(|| twos_complement(magnitude, self.negative))
    }

    /// As [`Self::to_decimal`], with the digits past `scale` rounded half away from zero. `precision` is at most 38.
    pub(crate) fn rounded_to_decimal(self, precision: u8, scale: u8) -> Option<[u8; 32]> {
        let (count, power) = self.significant();
        let kept = count as i64 + power + i64::from(scale);
        if kept > precision.into() {
            return None;
        }
        let mut digits = self.significant_digits().chain(std::iter::repeat(0)).map(u128::from);
        let whole = digits
            .by_ref()
            .take(kept.max(0) as usize)
            .try_fold(0u128, |sum, digit| sum.checked_mul(10)?.checked_add(digit))?;
        let value = whole + u128::from(kept >= 0 && digits.next()? >= 5);
        (value < 10u128.checked_pow(precision.into())?)
            .then(|| twos_complement([value as u64, (value >> 64) as u64, 0, 0], self.negative))
    }

    pub(crate) fn rounded_to_f64(self) -> Option<f64> {
        fast_float2::parse(self.text).ok().filter(|value: &f64| value.is_finite())
    }

    /// The nearest double, if printing it gives this number back.
    #[inline(always)]
    pub fn to_f64(&self) -> Option<f64> {
        const POWERS: [f64; 16] =
            [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
        // Up to 15 digits, both operands are exact and every such decimal survives the trip through a double.
        match POWERS.get(self.exponent.wrapping_neg() as usize) {
            Some(power) if self.digits <= 15 => {
                let magnitude = self.mantissa as i64 as f64 / power;
                Some(if self.negative { -magnitude } else { magnitude })
            }
            _ => self.long_to_f64(),
        }
    }

    fn long_to_f64(&self) -> Option<f64> {
        let value = self.rounded_to_f64()?;
        (self.is_within_half_a_digit_of(value) || self.is_printed_by(value)).then_some(value)
    }

    pub(crate) fn to_f32(self) -> Option<f32> {
        fast_float2::parse(self.text).ok().filter(|value: &f32| value.is_finite() && self.is_printed_by(*value))
    }

    /// The cheap test for the 16 and 17 digits that programs print doubles with. False proves nothing.
    fn is_within_half_a_digit_of(&self, value: f64) -> bool {
        let bits = value.to_bits();
        let significand = u128::from(bits & ((1 << 52) - 1) | 1 << 52);
        let (halvings, tenths) = (1075 - (bits >> 52 & 0x7ff) as i64, -self.exponent);
        if self.digits > SHORT || !(1..=19).contains(&tenths) || !(1..=66).contains(&halvings) {
            return false;
        }
        let Some(written) = u128::from(self.mantissa).checked_mul(1 << halvings) else { return false };
        written.abs_diff(significand * u128::from(10u64.pow(tenths as u32))) < 1 << (halvings - 1)
    }

    /// Whether `value`, printed in its shortest form or to as many digits as we have, is this number. Whole numbers
    /// must be the shortest form: an id that a double merely happens to hold would read back with other digits.
    fn is_printed_by(&self, value: impl LowerExp) -> bool {
        let (count, power) = self.significant();
        let same = |printed: &str| {
            Number::parse(printed.as_bytes()).is_some_and(|other| {
                other.significant() == (count, power)
                    && other.significant_digits().take(count).eq(self.significant_digits().take(count))
            })
        };
        let mut printed = String::new();
        let _ = write!(printed, "{value:e}");
        same(&printed)
            || (!self.integer && (1..=SHORT + 2).contains(&count) && same(&format!("{value:.0$e}", count - 1)))
    }

    /// The digits from the first that is not zero.
    fn significant_digits(&self) -> impl Iterator<Item = u8> {
        let digits = self.text.iter().filter(|byte| byte.is_ascii_digit()).take(self.digits);
        digits.map(|byte| byte - b'0').skip_while(|digit| *digit == 0)
    }

    /// How many digits remain without the zeros at both ends, and the power of ten of the last of them.
    fn significant(&self) -> (usize, i64) {
        let (mut count, mut all) = (0, 0);
        for digit in self.significant_digits() {
            all += 1;
            if digit != 0 {
                count = all;
            }
        }
        (count, if count == 0 { 0 } else { self.exponent + (all - count) as i64 })
    }

    /// The magnitude times ten to the `scale` and its count of digits, if it is whole and fits 256 bits.
    fn scaled(&self, scale: u8) -> Option<([u64; 4], usize)> {
        let shift = self.exponent + i64::from(scale);
        if self.digits <= SHORT && (0..=19).contains(&shift) {
            let value = u128::from(self.mantissa) * u128::from(10u64.pow(shift as u32));
            let digits = value.checked_ilog10().map_or(0, |log| log as usize + 1);
            return Some(([value as u64, (value >> 64) as u64, 0, 0], digits));
        }
        let (count, power) = self.significant();
        let zeros = if count == 0 { 0 } else { usize::try_from(power + i64::from(scale)).ok()? };
        let mut limbs = [0u64; 4];
        for digit in self.significant_digits().take(count).chain(std::iter::repeat_n(0, zeros)) {
            let mut carry = u128::from(digit);
            for limb in &mut limbs {
                carry += u128::from(*limb) * 10;
                *limb = carry as u64;
                carry >>= 64;
            }
            if carry != 0 {
                return None;
            }
        }
        Some((limbs, count + zeros))
    }
}

/// `NaN` and the infinities, as Python, JavaScript and databases write them.
pub fn parse_non_finite(text: &[u8]) -> Option<f64> {
    match text {
        b"NaN" | b"nan" => Some(f64::NAN),
        b"Infinity" | b"inf" | b"Inf" => Some(f64::INFINITY),
        b"-Infinity" | b"-inf" | b"-Inf" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}

/// Eight at a time, since the processor cannot guess where a loop over digits ends.
#[inline(always)]
fn read_digits(text: &[u8], mut at: usize, value: &mut u64) -> usize {
    const EACH: u64 = 0x0101_0101_0101_0101;
    const POWERS: [u64; 9] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    while let Some(word) = text.get(at..).and_then(<[u8]>::first_chunk) {
        let digits = u64::from_le_bytes(*word) ^ (0x30 * EACH);
        let above_nine = (digits.wrapping_add(0x76 * EACH) | digits) & (0x80 * EACH);
        let count = above_nine.trailing_zeros() / 8;
        let digits = digits.unbounded_shl(64 - 8 * count);
        let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
        *value = value.wrapping_mul(POWERS[count as usize]).wrapping_add(fours.wrapping_mul(10_000 << 32 | 1) >> 32);
        at += count as usize;
        if count < 8 {
            return at;
        }
    }
    while let Some(digit) = text.get(at).map(|byte| byte.wrapping_sub(b'0')).filter(|digit| *digit < 10) {
        *value = value.wrapping_mul(10).wrapping_add(digit.into());
        at += 1;
    }
    at
}

fn read_exponent(text: &[u8], at: usize) -> Option<(i64, usize)> {
    let negative = text.get(at) == Some(&b'-');
    let start = at + usize::from(negative || text.get(at) == Some(&b'+'));
    let digits = text[start..].iter().take_while(|byte| byte.is_ascii_digit());
    let (value, count) = digits.fold((0i64, 0), |(value, count), digit| {
        ((value * 10 + i64::from(digit - b'0')).min(i32::MAX.into()), count + 1)
    });
    (count > 0).then_some((if negative { -value } else { value }, start + count))
}

fn twos_complement(magnitude: [u64; 4], negative: bool) -> [u8; 32] {
    let mut bytes = [0; 32];
    let mut carry = negative;
    for (limb, out) in magnitude.into_iter().zip(bytes.chunks_exact_mut(8)) {
        let (limb, overflow) = (if negative { !limb } else { limb }).overflowing_add(carry.into());
        carry = overflow;
        out.copy_from_slice(&limb.to_le_bytes());
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_read_alike_whatever_follows_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let expected = random.u64(..) >> random.u32(..64);
            let (mut text, mut value) = (expected.to_string().into_bytes(), 0);
            let length = text.len();
            text.extend(std::iter::repeat_with(|| random.u8(..)).skip_while(u8::is_ascii_digit).take(length % 11));
            assert_eq!((read_digits(&text, 0, &mut value), value), (length, expected), "{text:?}");
        }
    }

    #[test]
    fn rounding_to_a_decimal_agrees_with_integer_arithmetic() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let (digits, places) = (random.i128(..) >> random.u32(1..128), random.u32(9..=45));
            let divisor = 10i128.pow(places - 9);
            let expected = (digits.abs() + divisor / 2) / divisor * digits.signum();
            let text = format!("{digits}e-{places}");
            let rounded = Number::parse(text.as_bytes()).unwrap().rounded_to_decimal(38, 9);
            let rounded = rounded.map(|bytes| i128::from_le_bytes(*bytes.first_chunk().unwrap()));
            assert_eq!(rounded, Some(expected), "{text}");
        }
    }
}
