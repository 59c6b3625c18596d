//! Which framing JSON has. The name is only a hint: `.json` files often hold lines, and `.jsonl` files arrays.

use chferry_core::json::Scanner;
use chferry_core::{Error, Result};

use super::Framing;
use crate::Format;
use crate::layout::Sample;
use crate::session::shown;

/// A token that the end of a sample cuts makes the scanner fail up to this far before that end.
const CUT_TOKEN_BYTES: usize = 32;

pub fn sniff(sample: Sample<'_>, newline: u8, format: Option<Format>, is_forced: bool) -> Result<Framing> {
    let text = sample.text.trim_ascii();
    let expects_lines = format == Some(Format::Jsonl);
    let framing = match text.first() {
        _ if expects_lines && is_forced => Framing::Lines,
        Some(b'{' | b'[') => framing_of_first_value(text, newline, sample.is_whole, expects_lines),
        _ => Framing::Lines,
    };
    let is_begun = text.len() < 2 && text != b"[";
    if framing != Framing::Lines
        || (is_begun && !sample.is_whole)
        || text.split(|byte| *byte == newline).any(starts_object)
    {
        return Ok(framing);
    }
    let start = shown(text.split(|byte| *byte == newline).next().unwrap_or_default());
    let (what, hint) = match text.first() {
        Some(b'{' | b'[') if is_forced && expects_lines => ("JSON Lines", "if records span lines, give --format json"),
        Some(b'{' | b'[') => ("valid JSON", "each record must be an object such as {\"id\": 1}"),
        _ => ("JSON objects", "if it is a table of cells, give --format csv"),
    };
    Err(Error::new(format!("{} does not hold {what}: it starts with {start}", sample.name)).with_hint(hint))
}

fn framing_of_first_value(text: &[u8], newline: u8, is_whole: bool, expects_lines: bool) -> Framing {
    let mut scanner = Scanner::new(text);
    let is_valid = scanner.value().is_ok();
    let (passed, rest) = text.split_at(scanner.position());
    let spans_lines = passed.contains(&newline);
    if text[0] == b'[' {
        // A first line such as `[1,2]` or `[INFO] start` above objects is a broken line, not an array.
        let mut lines = text.split(|byte| *byte == newline);
        let is_stray = !spans_lines && !lines.next().is_some_and(looks_like_json) && lines.any(starts_object);
        return if is_stray { Framing::Lines } else { Framing::Array };
    }
    let is_values = if is_valid {
        let after = rest.split(|byte| *byte == newline).next().unwrap_or_default().trim_ascii();
        spans_lines || (!expects_lines && !after.is_empty())
    } else if rest.len() <= CUT_TOKEN_BYTES && !is_whole {
        spans_lines || (text == b"{") || !expects_lines
    } else {
        // A brace alone on its line opens a printed object; anything else is a broken first line.
        !expects_lines
            && text[1..].split(|byte| *byte == newline).next().is_some_and(|line| line.trim_ascii().is_empty())
    };
    if is_values { Framing::Values } else { Framing::Lines }
}

/// For input whose name says nothing: one of its first lines may be broken or a banner.
pub fn starts_as_json(text: &[u8]) -> bool {
    matches!(text.trim_ascii(), [b'{', ..] | b"[" | b"[]")
        || looks_like_json(text)
        || text.split(|byte| *byte == b'\n').take(3).any(super::is_whole_object)
}

/// An object, or an array of them.
pub fn looks_like_json(text: &[u8]) -> bool {
    let text = text.trim_ascii_start();
    starts_object(text.strip_prefix(b"[").unwrap_or(text))
}

fn starts_object(text: &[u8]) -> bool {
    let mut scanner = Scanner::new(text);
    scanner.eat(b'{') && matches!(scanner.peek(), Some(b'"' | b'}'))
}
