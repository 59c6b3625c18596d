//! UUIDs in their usual spelling.

const INVALID: u8 = 0x80;
const UPPER: u8 = 0x40;

const HEX: [u8; 256] = {
    let mut table = [INVALID; 256];
    let mut digit = 0;
    while digit < 16 {
        table[b"0123456789ABCDEF"[digit] as usize] = digit as u8 | UPPER;
        table[b"0123456789abcdef"[digit] as usize] = digit as u8;
        digit += 1;
    }
    table
};

/// Where each byte of ClickHouse's layout (two little-endian halves) stands in the text.
const PAIRS: [usize; 16] = [16, 14, 11, 9, 6, 4, 2, 0, 34, 32, 30, 28, 26, 24, 21, 19];

/// A UUID always reads back in lower case, so capitals count only where `any_case` allows the change.
#[inline]
pub(crate) fn parse_uuid(text: &[u8], any_case: bool) -> Option<[u8; 16]> {
    let text: &[u8; 36] = text.try_into().ok()?;
    let mut flags = 0;
    let mut bytes = [0; 16];
    for (byte, at) in bytes.iter_mut().zip(PAIRS) {
        let (high, low) = (HEX[usize::from(text[at])], HEX[usize::from(text[at + 1])]);
        flags |= high | low;
        *byte = high << 4 | low & 0x0f;
    }
    let refused = if any_case { INVALID } else { INVALID | UPPER };
    (flags & refused == 0 && [text[8], text[13], text[18], text[23]] == *b"----").then_some(bytes)
}
