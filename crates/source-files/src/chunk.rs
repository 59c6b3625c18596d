//! Whole records of one file, and their way into batches.

use std::cell::Cell;
use std::sync::Arc;

use chferry_core::parallel::Turn;
use chferry_core::{Batch, Change, Result, Rows};

use crate::csv::{self, Index};
use crate::layout::{Document, Layout, count_lines};
use crate::session::Session;
use crate::{debezium, json};

pub const NOT_TEXT: &str = "not valid text in the encoding that the file is read in; --encoding names another";
pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A worker's buffers, which are filled again and again.
#[derive(Default)]
pub struct Chunk {
    /// `None` while there are no records.
    pub document: Option<Arc<Document>>,
    /// Longer than the text, so that it is not zeroed for each chunk.
    pub buffer: Vec<u8>,
    pub length: usize,
    pub first_line: u64,
    /// Its one record had no line end, and may be only half written.
    pub is_unfinished: bool,
    /// Where a table's cells end.
    pub cells: Index,
    /// Where JSON values that are not framed by lines start and end.
    pub values: Vec<(u32, u32)>,
}

#[expect(clippy::large_enum_variant, reason = "it is matched at once, and nearly always a batch")]
pub enum Decoded {
    Batch(Batch),
    Truncate(Change),
}

/// What a decoder needs of a chunk.
pub struct Records<'a> {
    pub chunk: &'a Chunk,
    pub document: &'a Document,
    pub text: &'a [u8],
    is_utf8: bool,
    /// An offset and its line: lines are counted only when asked for, and on from the last time.
    counted: Cell<(usize, u64)>,
}

impl Chunk {
    pub fn records(&self) -> Option<Records<'_>> {
        let (document, text) = (self.document.as_deref()?, &self.buffer[..self.length]);
        Some(Records { chunk: self, document, text, is_utf8: is_utf8(text), counted: Cell::new((0, self.first_line)) })
    }

    /// Gives the records to `emit`, in one batch unless they are too sparse for that.
    pub fn decode(
        &self,
        rows: &mut Rows,
        turn: Option<&Turn<'_>>,
        session: &Session<'_>,
        mut emit: impl FnMut(Decoded) -> Result<()>,
    ) -> Result<()> {
        let Some(records) = self.records() else { return Ok(()) };
        if session.options.holds_events() {
            return debezium::decode(&records, rows, turn, session, emit);
        }
        let mut next = Some(0);
        while let Some(from) = next {
            let batch;
            (batch, next) = rows.decode(turn, |rows| match &records.document.layout {
                Layout::Json(framing) => json::push_records(&records, *framing, from, rows),
                Layout::Table(table) => csv::push_records(&records, table, from, rows, turn, session),
            })?;
            if batch.rows > 0 || !batch.rejects.is_empty() {
                emit(Decoded::Batch(batch))?;
            }
        }
        Ok(())
    }
}

impl<'a> Records<'a> {
    #[inline]
    pub fn is_text(&self, record: &[u8]) -> bool {
        self.is_utf8 || is_utf8(record)
    }

    /// The lines from the offset `from` on that are not blank, each with its offset.
    #[inline]
    pub fn lines(&self, from: usize) -> impl Iterator<Item = (usize, &'a [u8])> + use<'a> {
        let (text, mut next) = (self.text, from);
        memchr::memchr_iter(self.document.newline, &text[from..]).filter_map(move |length| {
            let start = std::mem::replace(&mut next, from + length + 1);
            let line = without_returns(&text[start..from + length]);
            // Files that were joined keep their marks.
            let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
            (!line.trim_ascii_start().is_empty()).then_some((start, line))
        })
    }

    pub fn line_at(&self, offset: usize) -> u64 {
        let (from, line) =
            Some(self.counted.get()).filter(|(from, _)| *from <= offset).unwrap_or((0, self.chunk.first_line));
        let line = line + count_lines(&self.text[from..offset], self.document.newline);
        self.counted.set((offset, line));
        line
    }

    pub fn position_at(&self, offset: usize) -> String {
        self.document.position(self.line_at(offset))
    }
}

fn is_utf8(text: &[u8]) -> bool {
    simdutf8::basic::from_utf8(text).is_ok()
}

#[inline(always)]
pub fn without_returns(mut line: &[u8]) -> &[u8] {
    while let [rest @ .., b'\r'] = line {
        line = rest;
    }
    line
}
