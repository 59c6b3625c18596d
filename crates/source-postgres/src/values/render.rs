//! Binary values as the text that Postgres prints for them under our session's settings.

use std::fmt::LowerExp;
use std::io::Write;

use super::array::BinaryArray;
use super::exact::{self, DAY_SECONDS, NEGATIVE, Numeric};
use super::{Base, Kind};

/// `None` if `value` is not of this kind.
pub(super) fn write(kind: Kind, value: &[u8], out: &mut Vec<u8>) -> Option<()> {
    if kind.array {
        return write_array(kind.base, BinaryArray::read(value)?, out);
    }
    match kind.base {
        Base::Text => out.write_all(value),
        Base::Jsonb => out.write_all(value.strip_prefix(&[1])?),
        Base::Bool => out.write_all(if *value.first()? == 0 { b"f" } else { b"t" }),
        Base::Int2 => write!(out, "{}", i16::from_be_bytes(value.try_into().ok()?)),
        Base::Int4 => write!(out, "{}", i32::from_be_bytes(value.try_into().ok()?)),
        Base::Int8 => write!(out, "{}", i64::from_be_bytes(value.try_into().ok()?)),
        Base::Float4 => return write_float(f32::from_be_bytes(value.try_into().ok()?), 6, out),
        Base::Float8 => return write_float(f64::from_be_bytes(value.try_into().ok()?), 15, out),
        Base::Numeric => return write_numeric(&Numeric::read(value)?, out),
        Base::Date | Base::Timestamp | Base::TimestampTz => return write_time(kind.base, value, out),
        Base::Uuid => {
            for (index, group) in [0..4, 4..6, 6..8, 8..10, 10..16].into_iter().enumerate() {
                out.extend((index > 0).then_some(b'-'));
                write_hex(value.get(group)?, out);
            }
            Ok(())
        }
        Base::Bytea => out.write_all(b"\\x").map(|()| write_hex(value, out)),
        Base::Other => return None,
    }
    .ok()
}

fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let digit = |half: u8| half + if half < 10 { b'0' } else { b'a' - 10 };
    out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
}

/// The shortest digits, with an exponent if that is below -4 or at least `exponent_from`.
fn write_float(value: impl LowerExp + std::fmt::Display, exponent_from: i32, out: &mut Vec<u8>) -> Option<()> {
    let start = out.len();
    write!(out, "{value:e}").ok()?;
    let Some(mark) = out[start..].iter().position(|byte| *byte == b'e').map(|offset| start + offset) else {
        return out.ends_with(b"inf").then(|| drop(out.splice(out.len() - 3.., *b"Infinity"))).or(Some(()));
    };
    let exponent: i32 = str::from_utf8(&out[mark + 1..]).ok()?.parse().ok()?;
    let is_plain = (-4..exponent_from).contains(&exponent);
    out.truncate(if is_plain { start } else { mark });
    if is_plain { write!(out, "{value}") } else { write!(out, "e{exponent:+03}") }.ok()
}

fn write_numeric(numeric: &Numeric<'_>, out: &mut Vec<u8>) -> Option<()> {
    match numeric.sign {
        0 => {}
        NEGATIVE => out.push(b'-'),
        0xc000 => return out.write_all(b"NaN").ok(),
        0xd000 => return out.write_all(b"Infinity").ok(),
        0xf000 => return out.write_all(b"-Infinity").ok(),
        _ => return None,
    }
    let digit = |weight: i32| {
        let index = usize::try_from(numeric.weight - weight).ok();
        index.and_then(|index| numeric.digits.get(index)).map_or(0, |digit| u16::from_be_bytes(*digit))
    };
    write!(out, "{}", digit(numeric.weight.max(0))).ok()?;
    (0..numeric.weight).rev().try_for_each(|weight| write!(out, "{:04}", digit(weight))).ok()?;
    if numeric.shown_scale > 0 {
        out.push(b'.');
        let end = out.len() + numeric.shown_scale;
        (1..=numeric.shown_scale.div_ceil(4))
            .try_for_each(|place| write!(out, "{:04}", digit(-(place as i32))))
            .ok()?;
        out.truncate(end);
    }
    Some(())
}

fn write_time(base: Base, value: &[u8], out: &mut Vec<u8>) -> Option<()> {
    match value.split_first()? {
        (0x7f, rest) if rest.iter().all(|byte| *byte == 0xff) => return out.write_all(b"infinity").ok(),
        (0x80, rest) if rest.iter().all(|byte| *byte == 0) => return out.write_all(b"-infinity").ok(),
        _ => {}
    }
    let moment = exact::moment(base, value)?;
    let (year, month, day) = calendar(moment.seconds.div_euclid(DAY_SECONDS));
    write!(out, "{:04}-{month:02}-{day:02}", if year > 0 { year } else { 1 - year }).ok()?;
    if moment.has_time {
        let second = moment.seconds.rem_euclid(DAY_SECONDS);
        write!(out, " {:02}:{:02}:{:02}", second / 3600, second / 60 % 60, second % 60).ok()?;
    }
    if moment.nanos > 0 {
        write!(out, ".{:09}", moment.nanos).ok()?;
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
    write!(out, "{}{}", if base == Base::TimestampTz { "+00" } else { "" }, if year > 0 { "" } else { " BC" }).ok()
}

/// The year, month and day of a count of days since 1970. It reckons in years that start in March.
fn calendar(days: i64) -> (i64, i64, i64) {
    let (cycle, day) = ((days + 719_468).div_euclid(146_097), (days + 719_468).rem_euclid(146_097));
    let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
    let day = day - (365 * year + year / 4 - year / 100);
    let month = (5 * day + 2) / 153;
    (cycle * 400 + year + i64::from(month >= 10), (month + 2) % 12 + 1, day - (153 * month + 2) / 5 + 1)
}

fn write_array(base: Base, mut array: BinaryArray<'_>, out: &mut Vec<u8>) -> Option<()> {
    let dimensions: Vec<_> = array.dimensions().collect();
    if dimensions.iter().any(|(_, first)| *first != 1) {
        for (length, first) in &dimensions {
            write!(out, "[{first}:{}]", i64::from(*first) + i64::from(*length) - 1).ok()?;
        }
        out.push(b'=');
    }
    if dimensions.is_empty() { out.write_all(b"{}").ok() } else { write_level(base, &dimensions, &mut array, out) }
}

fn write_level(base: Base, dimensions: &[(i32, i32)], array: &mut BinaryArray<'_>, out: &mut Vec<u8>) -> Option<()> {
    let Some(((length, _), inner)) = dimensions.split_first() else {
        return match array.next()? {
            Some(element) => write_element(base, element, out),
            None => out.write_all(b"NULL").ok(),
        };
    };
    out.push(b'{');
    for index in 0..*length {
        out.extend((index > 0).then_some(b','));
        write_level(base, inner, array, out)?;
    }
    out.write_all(b"}").ok()
}

fn write_element(base: Base, element: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let start = out.len();
    write(Kind { base, array: false }, element, out)?;
    let text = &out[start..];
    let is_special = |byte: &u8| b"\"\\{}, \t\n\r\x0b\x0c".contains(byte);
    if text.is_empty() || text.eq_ignore_ascii_case(b"NULL") || text.iter().any(is_special) {
        let end = out.len();
        out.push(b'"');
        for index in start..end {
            let byte = out[index];
            out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\').into_iter().chain([byte]));
        }
        out.push(b'"');
        out.drain(start..end);
    }
    Some(())
}
