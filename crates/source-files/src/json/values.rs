//! Finds where JSON values end without parsing them, so that they can be parsed on every core.

use chferry_core::Error;
use chferry_core::json::Scanner;

use super::Framing;
use crate::masks::{BLOCK, Block, Quoted, places};

/// Damage after which no later record can be found for certain.
#[derive(Clone, Copy)]
pub struct Flaw {
    pub at: usize,
    what: &'static str,
}

impl Flaw {
    pub fn into_error(self, position: &str) -> Error {
        Error::new(format!("the JSON at {position} {}", self.what))
            .with_hint("repair the file, or copy it again; with one object on each line, give --format jsonl")
    }
}

/// Lists the whole values in `text`, and gives the end of the last. An array's closing bracket is never passed, so a
/// later run can go on there if the array has grown. `has_started` says that `text` follows a value.
pub fn cut_values(
    text: &[u8],
    framing: Framing,
    has_started: bool,
    is_last: bool,
    values: &mut Vec<(u32, u32)>,
) -> Result<usize, Flaw> {
    values.clear();
    let is_array = framing == Framing::Array;
    let mut is_open = is_array && has_started;
    let mut scanner = Scanner::new(text);
    while let Some(byte) = scanner.peek() {
        let at = scanner.position();
        let length = match byte {
            b'[' if is_array && !is_open => {
                is_open = true;
                None
            }
            b']' if is_open => {
                is_open = false;
                None
            }
            b',' => None,
            _ if is_array && !is_open => return Err(Flaw { at, what: "goes on after the end of its array" }),
            b']' | b'}' => return Err(Flaw { at, what: "has a closing bracket too many" }),
            _ => match value_length(scanner.rest()).map_err(|flaw| Flaw { at: at + flaw.at, ..flaw })? {
                None if is_last => return Err(Flaw { at, what: "is cut short: this record never ends" }),
                None => break,
                length => length,
            },
        };
        values.extend(length.map(|length| (at as u32, (at + length) as u32)));
        scanner.advance(length.unwrap_or(1));
    }
    if is_last && is_open {
        return Err(Flaw { at: text.trim_ascii_end().len(), what: "is cut short: its array never ends" });
    }
    Ok(values.last().map_or(0, |(_, end)| *end as usize))
}

/// `None` if the value may go on after `text`.
fn value_length(text: &[u8]) -> Result<Option<usize>, Flaw> {
    if !matches!(text[0], b'{' | b'[' | b'"') {
        return Ok(text.iter().position(|byte| matches!(byte, b',' | b']' | b'}' | b'{' | b'\n' | b'\r')));
    }
    let (mut quoted, mut depth, mut escapes_next) = (Quoted::default(), 0usize, false);
    for at in (0..text.len()).step_by(BLOCK) {
        let block = Block::load(&text[at..]);
        let quotes = block.mask(b'"') & !escaped(block.mask(b'\\'), &mut escapes_next);
        let strings = quoted.spans(quotes);
        let opens = (block.mask(b'{') | block.mask(b'[')) & !strings;
        let closes = (block.mask(b'}') | block.mask(b']')) & !strings;
        let breaks = block.mask(b'\n') & strings;
        let string_ends = if text[0] == b'"' { quotes & !strings } else { 0 };
        for place in places(opens | closes | breaks | string_ends) {
            let at = at + place as usize;
            match text[at] {
                b'\n' => return Err(Flaw { at, what: "has a string that is not closed on its line" }),
                b'{' | b'[' => depth += 1,
                _ if depth <= 1 => return Ok(Some(at + 1)),
                _ => depth -= 1,
            }
        }
    }
    Ok(None)
}

/// The bytes that follow a backslash which is not itself escaped.
#[inline(always)]
fn escaped(backslashes: u64, escapes_next: &mut bool) -> u64 {
    let mut escaped = u64::from(std::mem::take(escapes_next));
    let mut escaping = backslashes & !escaped;
    while escaping != 0 {
        let bit = escaping & escaping.wrapping_neg();
        *escapes_next = bit == 1 << 63;
        escaped |= bit << 1;
        escaping &= !(bit | bit << 1);
    }
    escaped
}
