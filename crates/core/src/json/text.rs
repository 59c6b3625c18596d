//! JSON's string escapes.

/// Appends the text that `escaped` (what stands between a string's quotes) means. False if it has no meaning in
/// UTF-8, as with half of a surrogate pair.
pub fn unescape(mut escaped: &[u8], out: &mut Vec<u8>) -> bool {
    while let Some(backslash) = memchr::memchr(b'\\', escaped) {
        out.extend_from_slice(&escaped[..backslash]);
        let Some((character, length)) = read_escape(&escaped[backslash..]) else { return false };
        match u8::try_from(character) {
            Ok(ascii @ ..0x80) => out.push(ascii),
            _ => out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
        escaped = &escaped[backslash + length..];
    }
    out.extend_from_slice(escaped);
    true
}

/// Appends `text` as a JSON string.
pub fn write_quoted(text: &[u8], out: &mut Vec<u8>) {
    serde_json::to_writer(out, &String::from_utf8_lossy(text)).expect("a Vec takes every write");
}

fn read_escape(text: &[u8]) -> Option<(char, usize)> {
    let simple = match *text.get(1)? {
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'u' => {
            let first = code_unit(text)?;
            if let Some(character) = char::from_u32(first.into()) {
                return Some((character, 6));
            }
            return Some((char::decode_utf16([first, code_unit(&text[6..])?]).next()?.ok()?, 12));
        }
        other => other.into(),
    };
    Some((simple, 2))
}

/// The value of the `\uXXXX` that `text` starts with.
pub(super) fn code_unit(text: &[u8]) -> Option<u16> {
    let digits = text.strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16))
}
