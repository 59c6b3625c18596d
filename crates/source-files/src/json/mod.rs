//! JSON records: on lines, in an array, or one after another.

mod sniff;
mod values;

use chferry_core::json::Scanner;
use chferry_core::{Record, Result, Rows};
use serde::{Deserialize, Serialize};

use crate::chunk::{NOT_TEXT, Records};
pub use sniff::{looks_like_json, sniff, starts_as_json};
pub use values::cut_values;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Framing {
    Lines,
    Array,
    Values,
}

/// Pushes records from the place `from` on, and gives the place to go on from if the batch became full.
pub fn push_records(records: &Records<'_>, framing: Framing, from: usize, rows: &mut Rows) -> Result<Option<usize>> {
    if framing != Framing::Lines {
        for (number, &(start, end)) in records.chunk.values.iter().enumerate().skip(from) {
            if rows.is_full() {
                return Ok(Some(number));
            }
            push_record(records, start as usize, &records.text[start as usize..end as usize], rows)?;
        }
        return Ok(None);
    }
    for (start, line) in records.lines(from) {
        if rows.is_full() {
            return Ok(Some(start));
        }
        push_record(records, start, line, rows)?;
    }
    Ok(None)
}

#[inline(always)]
fn push_record(records: &Records<'_>, start: usize, record: &[u8], rows: &mut Rows) -> Result<()> {
    if records.is_text(record) {
        return rows.push_json_record(record, || records.position_at(start));
    }
    rows.reject(NOT_TEXT, records.position_at(start), Record::Json(record));
    Ok(())
}

/// Nothing that is appended can make such a line mean something else.
pub fn is_whole_object(line: &[u8]) -> bool {
    let mut scanner = Scanner::new(line);
    scanner.peek() == Some(b'{') && scanner.value().is_ok() && scanner.peek().is_none()
}
