//! What Debezium writes for a large value that an update left alone.

use chferry_core::json::Scanner;

use super::event::{elements_of, members_of};
use super::origin::{integer, unquoted};

const TEXT: &[u8] = b"__debezium_unavailable_value";
const BASE64: &[u8] = b"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
/// The UUID that Java makes of the text.
const UUID: &[u8] = b"b68a35a7-17ad-35b3-af2a-ae46edb4545a";
/// An hstore, as JSON inside a string.
const HSTORE: &[u8] = br#"{\"__debezium_unavailable_value\":\"__debezium_unavailable_value\"}"#;

/// Passes the value at the scanner's position if it is the placeholder, in any of its forms.
#[inline]
pub fn pass_placeholder(scanner: &mut Scanner<'_>) -> bool {
    scanner.peek();
    let may_be = match scanner.rest() {
        [b'"', b'_', b'_', ..] | [b'"', b'X', b'1', ..] | [b'"', b'{', b'\\', b'"', b'_', ..] => true,
        [b'[' | b'{', rest @ ..] => {
            matches!(rest.trim_ascii_start(), [b'"', b'_' | b'X' | b'b', ..] | [b'9', b'5', ..])
        }
        _ => false,
    };
    may_be && {
        let mut ahead = scanner.clone();
        ahead.value().is_ok_and(is_placeholder).then(|| *scanner = ahead).is_some()
    }
}

fn is_placeholder(value: &[u8]) -> bool {
    let is_only = |element| elements_of(value).map(unquoted).eq([element]);
    match value[0] {
        b'[' => {
            [TEXT, BASE64, UUID].into_iter().any(is_only)
                || elements_of(value).map(integer).eq(TEXT.iter().map(|byte| Some(i64::from(*byte))))
        }
        b'{' => members_of(value).map(|(name, value)| (name, unquoted(value))).eq([(TEXT, TEXT)]),
        _ => [TEXT, BASE64, HSTORE].contains(&unquoted(value)),
    }
}
