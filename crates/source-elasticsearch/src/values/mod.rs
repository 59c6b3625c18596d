//! The spellings that the cluster accepts for a mapped type, as the JSON that the type's column takes.

mod dates;
mod geo;
mod pattern;

use std::sync::Arc;

use chferry_core::json::Scanner;
use chferry_core::value::Number;
use chferry_core::{Converter, Converts};

pub(crate) use dates::{DateFormats, after_epoch};
pub(crate) use geo::geo_points;

/// Numbers in quotes. An empty text is no value.
pub(crate) fn numbers() -> Converter {
    for_each_value(Converts::Misfits, |value, out| match unquoted(value).map(<[u8]>::trim_ascii) {
        Some(b"") => write(out, b"null"),
        Some(text) => write_number(text, out),
        None => false,
    })
}

pub(crate) fn booleans() -> Converter {
    for_each_value(Converts::Misfits, |value, out| match unquoted(value) {
        Some(b"true") => write(out, b"true"),
        Some(b"false" | b"") => write(out, b"false"),
        _ => false,
    })
}

/// For an object whose keys are data, or that has a meaning only as a whole: it is never flattened.
pub(crate) fn kept_whole() -> Converter {
    Converter { converts: Converts::Always, rewrite: Arc::new(|_, _| false) }
}

/// Applies `rewrite` to a value, or to each one in an array. To the cluster, arrays within arrays are one list.
fn for_each_value(
    converts: Converts,
    rewrite: impl Fn(&[u8], &mut Vec<u8>) -> bool + Send + Sync + 'static,
) -> Converter {
    Converter { converts, rewrite: Arc::new(move |value, out| rewrite_each(value, out, &rewrite)) }
}

type Rewrite<'a> = &'a dyn Fn(&[u8], &mut Vec<u8>) -> bool;

fn rewrite_each(value: &[u8], out: &mut Vec<u8>, rewrite: Rewrite<'_>) -> bool {
    if rewrite(value, out) {
        return true;
    }
    if !value.starts_with(b"[") {
        return false;
    }
    out.push(b'[');
    rewrite_elements(value, out, rewrite);
    out.pop_if(|last| *last == b',');
    write(out, b"]")
}

/// Writes a comma after each.
fn rewrite_elements(array: &[u8], out: &mut Vec<u8>, rewrite: Rewrite<'_>) {
    for element in elements(array) {
        if rewrite(element, out) {
            out.push(b',');
        } else if element.starts_with(b"[") {
            rewrite_elements(element, out, rewrite);
        } else {
            out.extend_from_slice(element);
            out.push(b',');
        }
    }
}

/// The elements of a valid array; none for any other value.
fn elements(array: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut scanner = Scanner::new(array);
    let mut more = scanner.eat(b'[') && !scanner.eat(b']');
    std::iter::from_fn(move || {
        let element = more.then(|| scanner.value().ok())??;
        more = scanner.more(b']').ok()?;
        Some(element)
    })
}

fn unquoted(value: &[u8]) -> Option<&[u8]> {
    value.strip_prefix(b"\"")?.strip_suffix(b"\"")
}

/// Takes `+5`, `007`, `.5` and `5.` as Java does. It writes nothing if `text` is no number.
fn write_number(text: &[u8], out: &mut Vec<u8>) -> bool {
    let start = out.len();
    let unsigned = match text {
        [b'-', rest @ ..] => {
            out.push(b'-');
            rest
        }
        [b'+', rest @ ..] | rest => rest,
    };
    let digits = &unsigned[unsigned.iter().take_while(|byte| **byte == b'0').count()..];
    if !digits.first().is_some_and(u8::is_ascii_digit) {
        out.push(b'0');
    }
    out.extend_from_slice(digits.strip_suffix(b".").unwrap_or(digits));
    let is_number =
        matches!(unsigned, [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]) && Number::parse(&out[start..]).is_some();
    if !is_number {
        out.truncate(start);
    }
    is_number
}

/// Always true, to end a rewriting with.
fn write(out: &mut Vec<u8>, json: &[u8]) -> bool {
    out.extend_from_slice(json);
    true
}

#[cfg(test)]
fn converted(converter: &Converter, value: &str) -> String {
    let mut out = Vec::new();
    if (converter.rewrite)(value.as_bytes(), &mut out) { String::from_utf8(out).unwrap() } else { value.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_lose_their_quotes_and_nothing_else() {
        let given = r#"["5"," +007",["-.5","0","5.",""],1.10,"1e3","-","e5","five",null,[]]"#;
        assert_eq!(converted(&numbers(), given), r#"[5,7,-0.5,0,5,null,1.10,1e3,"-","e5","five",null]"#);
        assert_eq!(converted(&numbers(), "[]"), "[]");
    }
}
