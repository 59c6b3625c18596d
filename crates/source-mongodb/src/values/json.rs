//! A BSON value as JSON: plainly where JSON has a way to say it, and else as MongoDB's Extended JSON.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mongodb::bson::Decimal128;

use chferry_core::json::write_quoted;
use chferry_database::text::{Civil, write_hex};

use super::elements::length_at;
use super::{Element, Elements, kind};

/// MongoDB's own limit is 200.
const DEPTH: usize = 256;
const UUID: u8 = 4;

/// `None` if it is not BSON.
pub(super) fn write(element: Element<'_>, depth: usize, out: &mut Vec<u8>) -> Option<()> {
    let value = element.value;
    match element.kind {
        kind::STRING => write_text(element.text(), out),
        kind::INT32 | kind::INT64 => serde_json::to_writer(out, &element.number()).ok()?,
        kind::DOUBLE => match f64::from_bits(element.number() as u64) {
            number if number.is_finite() => serde_json::to_writer(out, &number).ok()?,
            other => write!(out, r#"{{"$numberDouble":"{}"}}"#, non_finite(other)).ok()?,
        },
        kind::DOCUMENT | kind::ARRAY => return write_container(element.kind == kind::DOCUMENT, value, depth + 1, out),
        kind::BOOL => out.extend_from_slice(if value == [0] { b"false" } else { b"true" }),
        kind::NULL => out.extend_from_slice(b"null"),
        kind::OBJECT_ID => quoted(out, |out| write_hex(value, out)),
        kind::DATE => match date(element) {
            Some(civil) => {
                let text = civil.text();
                quoted(out, |out| {
                    [&text[..10], b"T", &text[11..23], b"Z"].into_iter().for_each(|part| out.extend(part))
                });
            }
            None => write!(out, r#"{{"$date":{{"$numberLong":"{}"}}}}"#, element.number()).ok()?,
        },
        kind::DECIMAL => match Decimal128::from_bytes(value.try_into().ok()?).to_string() {
            text if text.ends_with(|last: char| last.is_ascii_digit()) => out.extend(text.bytes()),
            other => write!(out, r#"{{"$numberDecimal":"{other}"}}"#).ok()?,
        },
        kind::BINARY if let Some(uuid) = uuid(element) => quoted(out, |out| {
            for group in [0..4, 4..6, 6..8, 8..10, 10..16] {
                out.extend((group.start > 0).then_some(b'-'));
                write_hex(&uuid[group], out);
            }
        }),
        kind::BINARY => write_binary(value[4], &value[5..], out),
        _ => return write_rare(element, depth, out),
    }
    Some(())
}

#[cold]
fn write_rare(element: Element<'_>, depth: usize, out: &mut Vec<u8>) -> Option<()> {
    let value = element.value;
    let mut member = |opening: &str, text: &[u8]| {
        out.extend(opening.bytes());
        write_text(text, out);
    };
    match element.kind {
        kind::UNDEFINED => out.extend(br#"{"$undefined":true"#),
        kind::MIN_KEY => out.extend(br#"{"$minKey":1"#),
        kind::MAX_KEY => out.extend(br#"{"$maxKey":1"#),
        kind::CODE => member(r#"{"$code":"#, element.text()),
        kind::SYMBOL => member(r#"{"$symbol":"#, element.text()),
        kind::TIMESTAMP => {
            let time = element.number() as u64;
            write!(out, r#"{{"$timestamp":{{"t":{},"i":{}}}"#, time >> 32, time as u32).ok()?;
        }
        kind::REGEX => {
            let mut parts = value.split(|byte| *byte == 0);
            member(r#"{"$regularExpression":{"pattern":"#, parts.next()?);
            member(r#","options":"#, parts.next()?);
            out.push(b'}');
        }
        kind::POINTER => {
            member(r#"{"$dbPointer":{"$ref":"#, element.text());
            out.extend(br#","$id":{"$oid":"#);
            quoted(out, |out| write_hex(&value[value.len() - 12..], out));
            out.extend(b"}}");
        }
        _ => {
            let code = value.get(4..)?;
            member(r#"{"$code":"#, Element { value: code, ..element }.text());
            out.extend(br#","$scope":"#);
            write_container(true, code.get(4 + length_at(code)?..)?, depth + 1, out)?;
        }
    }
    out.push(b'}');
    Some(())
}

fn write_container(has_names: bool, container: &[u8], depth: usize, out: &mut Vec<u8>) -> Option<()> {
    out.push(if has_names { b'{' } else { b'[' });
    for (index, element) in Elements::of(container).enumerate() {
        let element = element.filter(|_| depth < DEPTH)?;
        out.extend((index > 0).then_some(b','));
        if has_names {
            if !write_plain(element.name, out) {
                write_quoted(element.name, out);
            }
            out.push(b':');
        }
        write(element, depth, out)?;
    }
    out.push(if has_names { b'}' } else { b']' });
    Some(())
}

/// Text that is not UTF-8 is kept as the bytes that it is.
pub(super) fn write_text(text: &[u8], out: &mut Vec<u8>) {
    if !write_plain(text, out) {
        if str::from_utf8(text).is_ok() { write_quoted(text, out) } else { write_binary(0, text, out) }
    }
}

/// False, with nothing written, unless it is ASCII that needs no escape.
#[inline(always)]
fn write_plain(text: &[u8], out: &mut Vec<u8>) -> bool {
    let is_plain = text.iter().fold(true, |all, byte| all & matches!(byte, b' '..0x80) & !matches!(byte, b'"' | b'\\'));
    is_plain.then(|| quoted(out, |out| out.extend_from_slice(text))).is_some()
}

fn write_binary(subtype: u8, bytes: &[u8], out: &mut Vec<u8>) {
    let _ = write!(out, r#"{{"$binary":{{"base64":"{}","subType":"{subtype:02x}"}}}}"#, STANDARD.encode(bytes));
}

#[inline(always)]
fn quoted(out: &mut Vec<u8>, inside: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    inside(out);
    out.push(b'"');
}

pub(super) fn non_finite(number: f64) -> &'static str {
    match number {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}

/// `None` outside the years 1 to 9999.
pub(super) fn date(element: Element<'_>) -> Option<Civil> {
    Civil::at(element.number().div_euclid(1000), element.number().rem_euclid(1000) as u32 * 1000)
}

pub(super) fn uuid<'a>(binary: Element<'a>) -> Option<&'a [u8; 16]> {
    if let [_, _, _, _, UUID, bytes @ ..] = binary.value { bytes.try_into().ok() } else { None }
}

#[cfg(test)]
mod tests {
    use mongodb::bson::{Binary, DateTime, Regex, doc, oid::ObjectId, spec::BinarySubtype};

    use super::*;

    #[test]
    fn a_damaged_document_is_refused_or_is_json_and_never_panics() {
        let whole = doc! {
            "a": [1, 2.5, "é\"", {"b": null}], "at": DateTime::from_millis(-1), "id": ObjectId::from_bytes([7; 12]),
            "u": Binary { subtype: BinarySubtype::Uuid, bytes: vec![1; 16] },
            "r": Regex { pattern: "x".try_into().unwrap(), options: "i".try_into().unwrap() },
        };
        let (whole, mut random) = (whole.to_vec().unwrap(), fastrand::Rng::with_seed(1));
        for _ in 0..20_000 {
            let (mut damaged, mut text) = (whole.clone(), Vec::new());
            damaged[random.usize(..whole.len())] = if random.bool() { random.u8(..20) } else { random.u8(..) };
            damaged.truncate(random.usize(..whole.len() * 4));
            if write_container(true, &damaged, 0, &mut text).is_some() {
                serde_json::from_slice::<serde_json::Value>(&text).unwrap();
            }
        }
    }
}
