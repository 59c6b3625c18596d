//! MySQL's binary JSON, as exactly the text that a SELECT gives.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use chferry_core::json::write_quoted;

use super::packed;
use crate::client::Reader;

/// MySQL's own limit is 100.
const DEPTH: usize = 128;
/// No byte gives this much text, unless entries point to the same values, which can double the text at each level.
const GROWTH: usize = 16;

pub(super) fn write(document: &[u8], out: &mut Vec<u8>) -> Option<()> {
    match document.split_first() {
        Some((kind, value)) => write_value(*kind, value, 0, out.len() + GROWTH * document.len(), out),
        // A NOT NULL column that was given no value.
        None => out.write_all(b"null").ok(),
    }
}

/// `out` may grow to the length `limit`.
fn write_value(kind: u8, value: &[u8], depth: usize, limit: usize, out: &mut Vec<u8>) -> Option<()> {
    let int = |bytes| Reader(value).int(bytes).ok();
    match kind {
        0..=3 if depth < DEPTH => return write_container(kind, value, depth + 1, limit, out),
        4 => out.write_all([&b"null"[..], b"true", b"false"].get(int(1)? as usize)?),
        5 => write!(out, "{}", int(2)? as i16),
        6 => write!(out, "{}", int(2)?),
        7 => write!(out, "{}", int(4)? as i32),
        8 => write!(out, "{}", int(4)?),
        9 => write!(out, "{}", int(8)? as i64),
        10 => write!(out, "{}", int(8)?),
        11 => return write_double(f64::from_bits(int(8)?), out),
        12 => return sized(value).map(|text| write_quoted(text, out)),
        15 => return write_opaque(*value.first()?, sized(&value[1..])?, out),
        _ => return None,
    }
    .ok()
}

/// A count and a size, an entry for each key, an entry for each value, and then what the entries point to.
fn write_container(kind: u8, container: &[u8], depth: usize, limit: usize, out: &mut Vec<u8>) -> Option<()> {
    let (is_object, width) = (kind < 2, if kind & 1 == 0 { 2 } else { 4 });
    let mut keys = Reader(container);
    let (count, _size) = (keys.int(width).ok()? as usize, keys.int(width).ok()?);
    let mut values = Reader(keys.0.get(if is_object { count * (width + 2) } else { 0 }..)?);
    out.push(if is_object { b'{' } else { b'[' });
    for index in 0..count {
        out.extend_from_slice(if index > 0 { b", " } else { b"" });
        if is_object {
            let (start, length) = (keys.int(width).ok()? as usize, keys.int(2).ok()? as usize);
            write_quoted(container.get(start..start + length)?, out);
            out.extend_from_slice(b": ");
        }
        let (kind, entry) = (values.u8().ok()?, values.bytes(width).ok()?);
        let is_inline = matches!((kind, width), (4..=6, _) | (7 | 8, 4));
        let value = if is_inline { entry } else { container.get(Reader(entry).int(width).ok()? as usize..)? };
        write_value(kind, value, depth, limit, out).filter(|()| out.len() <= limit)?;
    }
    out.push(if is_object { b'}' } else { b']' });
    Some(())
}

/// The bytes after a length of seven bits a byte.
fn sized(value: &[u8]) -> Option<&[u8]> {
    let (length, rest) = value.split_at(value.iter().take(5).position(|byte| byte & 0x80 == 0)? + 1);
    rest.get(..length.iter().rev().fold(0, |length, byte| length << 7 | usize::from(byte & 0x7f)))
}

/// The shortest digits, with an exponent only where the point lies over 15 places from them.
fn write_double(number: f64, out: &mut Vec<u8>) -> Option<()> {
    let start = out.len();
    write!(out, "{number:e}").ok()?;
    let (digits, exponent) = str::from_utf8(&out[start..]).ok()?.split_once('e')?;
    let (count, point) = (digits.bytes().filter(u8::is_ascii_digit).count() as i32, exponent.parse::<i32>().ok()? + 1);
    if point > -15 && (point <= 15 || count > point) {
        out.truncate(start);
        write!(out, "{number}{}", if count > point && number != 0.0 { "" } else { ".0" }).ok()?;
    }
    Some(())
}

/// A value of one of SQL's types.
fn write_opaque(kind: u8, value: &[u8], out: &mut Vec<u8>) -> Option<()> {
    if let (246, [precision, scale, digits @ ..]) = (kind, value) {
        return packed::write_decimal(digits, *precision, *scale, out);
    }
    let moment = || value.try_into().ok().map(i64::from_le_bytes);
    out.push(b'"');
    match kind {
        10 => out.extend_from_slice(&packed::datetime(moment()?).text()[..10]),
        7 | 12 => out.extend(packed::datetime(moment()?).text()),
        11 => packed::write_packed_time(moment()?, 6, out),
        _ => {
            let lines = Vec::from_iter(value.chunks(57).map(|line| STANDARD.encode(line)));
            write!(out, "base64:type{kind}:{}", lines.join("\\n")).ok()?;
        }
    }
    out.push(b'"');
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrays_whose_entries_share_their_values_are_refused() {
        let nested = |levels| [b"\x02", &b"\x02\0\0\0\x02\x0a\0\x02\x0a\0".repeat(levels)[..], &[0; 4]].concat();
        let mut text = Vec::new();
        write(&nested(1), &mut text).unwrap();
        assert_eq!(text, b"[[], []]");
        assert_eq!(write(&nested(100), &mut text), None);
    }

    #[test]
    fn a_damaged_document_is_refused_or_written_and_never_panics() {
        let whole = b"\x00\x01\x00\x1c\x00\x0b\x00\x01\x00\x02\x0c\x00a\x02\x00\x10\x00\x05\x07\x00\x0f\x0a\x00\xf6\x04\x02\x01\x81\x05";
        let (mut text, mut random) = (Vec::new(), fastrand::Rng::with_seed(1));
        write(whole, &mut text).unwrap();
        assert_eq!(text, br#"{"a": [7, 1.5]}"#);
        for _ in 0..20_000 {
            let mut damaged = whole.to_vec();
            damaged[random.usize(..whole.len())] = random.u8(..);
            damaged.truncate(random.usize(..whole.len() + 20));
            text.clear();
            write(&damaged, &mut text);
        }
    }
}
