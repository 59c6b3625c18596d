//! Which objects ClickHouse's JSON type takes. One that it refuses fails the whole block.

use std::collections::HashSet;

use super::{Scanner, unescape};

/// Whether `text` is an object with no path twice (`a.b` is the path of both `{"a.b":1}` and `{"a":{"b":1}}`), no
/// number that 64 bits would alter, and only text that is Unicode.
pub(crate) fn fits_json_type(text: &[u8]) -> bool {
    let mut scanner = Scanner::new(text);
    // The first walk bounds the depth, so the second may recurse.
    let is_one_object = scanner.peek() == Some(b'{') && scanner.value().is_ok() && scanner.peek().is_none();
    is_one_object && check_value(&mut Scanner::new(text), &mut Vec::new(), &mut HashSet::new()).is_some()
}

fn check_value(scanner: &mut Scanner<'_>, path: &mut Vec<u8>, paths: &mut HashSet<Vec<u8>>) -> Option<()> {
    let length = path.len();
    let is_sound = match scanner.peek()? {
        b'{' => {
            let mut more = scanner.open_object().ok()?;
            while more {
                path.push(b'.');
                (unescape(scanner.key().ok()?.0, path) && paths.insert(path.clone())).then_some(())?;
                check_value(scanner, path, paths)?;
                path.truncate(length);
                more = scanner.more(b'}').ok()?;
            }
            true
        }
        b'[' => {
            let mut more = scanner.eat(b'[') && !scanner.eat(b']');
            while more {
                check_value(scanner, &mut Vec::new(), &mut HashSet::new())?;
                more = scanner.more(b']').ok()?;
            }
            true
        }
        b'"' => scanner.string().is_ok_and(|(text, escaped)| !escaped || unescape(text, &mut Vec::new())),
        _ => match scanner.number() {
            Some(number) if number.is_integer() => number.to_i64().is_some() || number.to_int(8, false).is_some(),
            Some(number) => number.to_f64().is_some(),
            None => matches!(scanner.word().ok()?, b"true" | b"false" | b"null"),
        },
    };
    is_sound.then_some(())
}
