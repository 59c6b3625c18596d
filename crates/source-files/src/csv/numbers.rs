//! Numbers as people write them.

use chferry_core::value::Number;

use crate::Decimal;

const MINUS_SIGN: &[u8] = "\u{2212}".as_bytes();
/// Marks between thousands that mean nothing else in a number.
const GROUP_MARKS: [&str; 5] = ["\u{a0}", "\u{202f}", "\u{2009}", "'", "\u{2019}"];

/// Writes the number as JSON spells it. False if it is none under this decimal mark.
pub fn write_plain(text: &[u8], decimal: Decimal, out: &mut Vec<u8>) -> bool {
    let (point, comma) = if decimal == Decimal::Point { (b'.', b',') } else { (b',', b'.') };
    let (is_negative, text) = match text {
        [b'-', rest @ ..] => (true, rest),
        _ if let Some(rest) = text.strip_prefix(MINUS_SIGN) => (true, rest),
        // Accountants' forms. Without a fraction they could be a footnote or an open range.
        [b'(', rest @ .., b')'] | [rest @ .., b'-'] if rest.contains(&point) => (true, rest),
        _ => (false, text),
    };
    let whole_length = text.iter().position(|byte| [point, b'e', b'E'].contains(byte)).unwrap_or(text.len());
    let (whole, rest) = text.split_at(whole_length);
    let has_fraction = rest.first() == Some(&point);
    if rest.contains(&comma) || !whole.first().is_some_and(u8::is_ascii_digit) {
        return false;
    }

    out.clear();
    out.extend(is_negative.then_some(b'-'));
    let lead = whole.iter().take_while(|byte| byte.is_ascii_digit()).count();
    out.extend_from_slice(&whole[..lead]);
    let groups = &whole[lead..];
    if !groups.is_empty() {
        // Plain spaces also group telephone numbers.
        let marks = GROUP_MARKS.iter().map(|mark| mark.as_bytes()).chain(has_fraction.then_some(&b" "[..]));
        let mark = marks.chain([std::slice::from_ref(&comma)]).find(|mark| groups.starts_with(mark));
        let Some(mark) = mark.filter(|_| lead <= 3 && whole[0] != b'0' && !is_address(text)) else { return false };
        for group in groups.chunks(mark.len() + 3) {
            match group.strip_prefix(mark) {
                Some(digits @ [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9']) => out.extend_from_slice(digits),
                _ => return false,
            }
        }
    }
    out.extend(rest.iter().map(|byte| if *byte == point { b'.' } else { *byte }));
    Number::parse(out).is_some()
}

fn is_address(text: &[u8]) -> bool {
    std::str::from_utf8(text).is_ok_and(|text| text.parse::<std::net::Ipv4Addr>().is_ok())
}
