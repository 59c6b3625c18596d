//! Which objects ClickHouse's JSON type takes. One that it refuses fails the whole block.

use std::collections::HashSet;

use super::{Scanner, unescape};

const BOOL: u8 = 1;
const NUMBER: u8 = 1 << 1;
const FRACTION: u8 = 1 << 2;
const LONG_INTEGER: u8 = 1 << 3;
/// An array's elements get one type: beside a number `true` becomes 1, and beside a fraction an integer is rounded.
const ALTERING_MIXES: [u8; 2] = [BOOL | NUMBER, FRACTION | LONG_INTEGER];

/// Whether `text` is an object with no path twice (`a.b` is the path of both `{"a.b":1}` and `{"a":{"b":1}}`), no
/// value that 64 bits or its array would alter, and only text that is Unicode.
pub(crate) fn fits_json_type(text: &[u8]) -> bool {
    let mut scanner = Scanner::new(text);
    // The first walk bounds the depth, so the second may recurse.
    let is_one_object = scanner.peek() == Some(b'{') && scanner.value().is_ok() && scanner.peek().is_none();
    is_one_object && check_value(&mut Scanner::new(text), &mut Vec::new(), &mut HashSet::new()).is_some()
}

/// Gives the kinds of scalar that the value is, or that its arrays hold.
fn check_value(scanner: &mut Scanner<'_>, path: &mut Vec<u8>, paths: &mut HashSet<Vec<u8>>) -> Option<u8> {
    match scanner.peek()? {
        b'{' => {
            let (length, mut more) = (path.len(), scanner.open_object().ok()?);
            while more {
                path.push(b'.');
                (unescape(scanner.key().ok()?.0, path) && paths.insert(path.clone())).then_some(())?;
                check_value(scanner, path, paths)?;
                path.truncate(length);
                more = scanner.more(b'}').ok()?;
            }
            Some(0)
        }
        b'[' => {
            let (mut kinds, mut more) = (0, scanner.eat(b'[') && !scanner.eat(b']'));
            while more {
                kinds |= check_value(scanner, &mut Vec::new(), &mut HashSet::new())?;
                more = scanner.more(b']').ok()?;
            }
            ALTERING_MIXES.iter().all(|mix| kinds & mix != *mix).then_some(kinds)
        }
        b'"' => scanner.string().is_ok_and(|(text, escaped)| !escaped || unescape(text, &mut Vec::new())).then_some(0),
        _ => match scanner.number() {
            Some(number) if number.is_integer() => match number.to_i64() {
                Some(integer) if integer.unsigned_abs() <= 1 << 53 => Some(NUMBER),
                Some(_) => Some(NUMBER | LONG_INTEGER),
                None => number.to_int(8, false).map(|_| NUMBER | LONG_INTEGER),
            },
            Some(number) => number.to_f64().map(|_| NUMBER | FRACTION),
            None => match scanner.word().ok()? {
                b"true" | b"false" => Some(BOOL),
                word => (word == b"null").then_some(0),
            },
        },
    }
}
