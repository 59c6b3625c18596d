//! From a cell as it is written to its value.

use crate::masks::{BLOCK, Block};

const SHORT_RUN: usize = 16;

#[derive(Clone, Copy, Default)]
pub struct Style {
    pub unquotes: bool,
    pub unescapes: bool,
    /// `\N` without quotes is null, as databases write it.
    pub knows_null: bool,
    /// A space follows each delimiter.
    pub is_padded: bool,
}

impl Style {
    /// `None` for null.
    #[inline(always)]
    pub fn value<'a>(self, cell: &'a [u8], scratch: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        match cell {
            [] => self.unescapes.then_some(cell),
            [b'"', inner @ .., b'"'] if self.unquotes => Some(unquote(inner, scratch).unwrap_or(cell)),
            [b'"' | b' ' | b'\\', ..] => self.odd_value(cell, scratch),
            _ if self.unescapes => Some(unescape(cell, scratch)),
            _ => Some(cell),
        }
    }

    fn odd_value<'a>(self, cell: &'a [u8], scratch: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        let cell = if self.is_padded { cell.trim_ascii_start() } else { cell };
        match cell.trim_ascii() {
            [b'"', inner @ .., b'"'] if self.unquotes => Some(unquote(inner, scratch).unwrap_or(cell)),
            _ if cell.is_empty() || (self.knows_null && cell == b"\\N") => None,
            _ if self.unescapes => Some(unescape(cell, scratch)),
            _ => Some(cell),
        }
    }

    pub fn text(self, cell: &[u8]) -> String {
        String::from_utf8_lossy(self.value(cell, &mut Vec::new()).unwrap_or_default()).into_owned()
    }
}

/// Halves the quotes in what stood between a cell's outer quotes. `None` if one of them stands alone.
#[inline]
fn unquote<'a>(inner: &'a [u8], scratch: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    if memchr::memchr(b'"', inner).is_none() {
        return Some(inner);
    }
    // Runs between quotes are short, and copying a fixed length is far cheaper than a call. It needs room past both
    // the input and the output.
    let room = inner.len() + BLOCK;
    if scratch.len() < 2 * room {
        scratch.resize(2 * room, 0);
    }
    let (output, input) = scratch.split_at_mut(room);
    input[..inner.len()].copy_from_slice(inner);
    let (mut read, mut written) = (0, 0);
    while read < inner.len() {
        let (start, end) = (read, inner.len().min(read + BLOCK));
        let mut quotes = Block::load(&input[start..]).mask(b'"') & u64::MAX >> (BLOCK - (end - start));
        let mut copy_up_to = |read: usize, end: usize| {
            output[written..][..SHORT_RUN].copy_from_slice(&input[read..][..SHORT_RUN]);
            if end - read > SHORT_RUN {
                output[written..][..BLOCK].copy_from_slice(&input[read..][..BLOCK]);
            }
            written += end - read;
        };
        while quotes != 0 {
            let second = start + quotes.trailing_zeros() as usize + 1;
            if inner.get(second) != Some(&b'"') {
                return None;
            }
            copy_up_to(read, second);
            read = second + 1;
            quotes &= quotes - 1;
            quotes &= quotes.wrapping_sub(1);
        }
        if read < end {
            copy_up_to(read, end);
            read = end;
        }
    }
    Some(&output[..written])
}

/// An escape that no database writes keeps its backslash.
fn unescape<'a>(mut cell: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
    if memchr::memchr(b'\\', cell).is_none() {
        return cell;
    }
    scratch.clear();
    while let Some(at) = memchr::memchr(b'\\', cell) {
        let meant = cell.get(at + 1).and_then(|escape| meaning_of(*escape));
        scratch.extend_from_slice(&cell[..at]);
        scratch.push(meant.unwrap_or(b'\\'));
        cell = &cell[at + 1 + usize::from(meant.is_some())..];
    }
    scratch.extend_from_slice(cell);
    scratch
}

fn meaning_of(escape: u8) -> Option<u8> {
    Some(match escape {
        b't' => b'\t',
        b'n' => b'\n',
        b'r' => b'\r',
        b'b' => 8,
        b'v' => 11,
        b'f' => 12,
        b'0' => 0,
        b'\\' | b'\'' | b'"' | b'\t' | b'\n' | b',' | b';' | b'|' => escape,
        _ => return None,
    })
}

/// Whether the backslashes in lines of tab-separated cells are escapes: yes if there is a `\N` cell, no if there is
/// something like `C:\Users`, and `None` if there is only what could be either, like `C:\new`.
pub fn are_escapes(text: &[u8]) -> Option<bool> {
    let is_edge = |byte: Option<&u8>| matches!(byte, None | Some(b'\t' | b'\n' | b'\r'));
    let (mut at, mut has_null) = (0, false);
    while let Some(found) = text.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        match text.get(at + 1) {
            Some(b'N') if is_edge(text[..at].last()) && is_edge(text.get(at + 2)) => has_null = true,
            Some(escape) if meaning_of(*escape).is_none() => return Some(false),
            _ => {}
        }
        at += 2;
    }
    has_null.then_some(true)
}
