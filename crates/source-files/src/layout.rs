//! How one file is laid out, found from the flags, its name and its first bytes.

use chferry_core::{Error, Result};

use crate::csv::Table;
use crate::input::{Intake, Origin, Pace};
use crate::json::{self, Framing};
use crate::names::{Kind, kind_of};
use crate::session::Session;
use crate::{FileOptions, Format};

const LONGEST_SAMPLE: usize = 1 << 20;

/// One file, as every chunk of it needs to know it.
pub struct Document {
    pub name: String,
    pub origin: Origin,
    /// LF, which may follow CR; or CR alone.
    pub newline: u8,
    pub layout: Layout,
}

pub enum Layout {
    Json(Framing),
    Table(Table),
}

/// The start of a file's text.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub name: &'a str,
    pub text: &'a [u8],
    /// Nothing follows it, now or later.
    pub is_whole: bool,
}

impl Document {
    /// Looks at the first bytes, but at no more than `limit`. `None` if they hold nothing to go by.
    pub fn sniff(origin: &Origin, intake: &mut Intake, limit: usize, session: &Session<'_>) -> Result<Option<Self>> {
        loop {
            let (name, length) = (&intake.name, intake.pending().len());
            let is_whole = length >= limit || (intake.has_ended() && intake.pace != Pace::Growing);
            let sample = Sample { name, text: &intake.pending()[..length.min(limit)], is_whole };
            let document = Self::of(origin, sample, session)?;
            if document.is_some() || is_whole || intake.has_ended() {
                return Ok(document);
            }
            if length >= LONGEST_SAMPLE {
                return Err(Error::new(format!("{name} has no whole record or header in its first megabyte"))
                    .with_hint("check --format and --header-row, and look for a quote that is never closed"));
            }
            intake.look_ahead(LONGEST_SAMPLE, |pending| pending.len() > length, session)?;
        }
    }

    fn of(origin: &Origin, sample: Sample<'_>, session: &Session<'_>) -> Result<Option<Self>> {
        let Sample { name, text, .. } = sample;
        let format = format_of(name, session.options);
        let newline = newline_of(text);
        let layout = if text.trim_ascii().is_empty() {
            None
        } else if is_json(name, text, session.options) {
            Some(Layout::Json(json::sniff(sample, newline, format, session.options.format.is_some())?))
        } else if json::looks_like_json(text) && session.options.delimiter.is_none() {
            return Err(Error::new(format!("{name} is JSON, not a table of cells")).with_hint("give --format json"));
        } else {
            Table::sniff(sample, newline, format == Some(Format::Tsv), session)?.map(Layout::Table)
        };
        Ok(layout.map(|layout| Self { name: name.to_owned(), origin: origin.clone(), newline, layout }))
    }

    /// The bytes before the first record.
    pub fn preamble(&self) -> usize {
        match &self.layout {
            Layout::Json(_) => 0,
            Layout::Table(table) => table.header.preamble,
        }
    }

    pub fn position(&self, line: u64) -> String {
        format!("{}:{line}", self.name)
    }
}

pub fn is_json(name: &str, text: &[u8], options: &FileOptions) -> bool {
    match format_of(name, options) {
        Some(format) => matches!(format, Format::Json | Format::Jsonl),
        None => options.delimiter.is_none() && json::starts_as_json(text),
    }
}

fn format_of(name: &str, options: &FileOptions) -> Option<Format> {
    match kind_of(name) {
        Kind::Data(format) => options.format.or(Some(format)),
        _ => options.format,
    }
}

/// A CR at the very end may be half of a CRLF, so it proves nothing.
fn newline_of(text: &[u8]) -> u8 {
    let after_returns =
        memchr::memchr2(b'\n', b'\r', text).and_then(|at| text[at..].iter().find(|byte| **byte != b'\r'));
    if after_returns.is_some_and(|byte| *byte != b'\n') { b'\r' } else { b'\n' }
}

pub fn count_lines(text: &[u8], newline: u8) -> u64 {
    memchr::memchr_iter(newline, text).count() as u64
}
