//! How one file is laid out, found from the flags, its name and its first bytes.

use chferry_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::csv::Table;
use crate::input::{Intake, Origin, Pace};
use crate::json::{self, Framing};
use crate::names::{Kind, kind_of};
use crate::session::Session;
use crate::{FileOptions, Format, debezium};

const LONGEST_SAMPLE: usize = 1 << 20;

/// One file, as every chunk of it needs to know it.
pub struct Document {
    pub name: String,
    pub origin: Origin,
    pub recipe: Recipe,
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

/// What finds a file's layout again. Sniffing anew could find another, once the file has grown.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recipe {
    /// With its newline.
    Json(Framing, u8),
    /// The length of the sample, whether that was whole, and its newline.
    Table(usize, bool, u8),
}

impl Recipe {
    /// Only the text that was read is known to stay as it is.
    pub fn within(self, read: usize) -> Self {
        match self {
            Self::Table(length, is_whole, newline) => Self::Table(length.min(read), is_whole, newline),
            Self::Json(..) => self,
        }
    }
}

impl Document {
    /// Looks at as many of the first bytes as it takes. `None` if the input holds nothing to go by.
    pub fn sniff(origin: &Origin, intake: &mut Intake, session: &Session<'_>) -> Result<Option<Self>> {
        loop {
            let (name, text) = (&intake.name, intake.pending());
            let sample = Sample { name, text, is_whole: intake.has_ended() && intake.pace != Pace::Growing };
            let recipe = recipe_of(sample, session.options)?;
            let document = recipe.map_or(Ok(None), |recipe| Self::by_recipe(recipe, origin, intake, session))?;
            if document.is_some() || intake.has_ended() {
                return Ok(document);
            }
            let length = intake.pending().len();
            if length >= LONGEST_SAMPLE {
                return Err(Error::new(format!("{} has no whole record or header in its first megabyte", intake.name))
                    .with_hint("check --format and --header-row, and look for a quote that is never closed"));
            }
            intake.look_ahead(LONGEST_SAMPLE, |pending| pending.len() > length, session)?;
        }
    }

    /// `intake` stands at the start. `None` if a table has no header yet.
    pub fn by_recipe(
        recipe: Recipe,
        origin: &Origin,
        intake: &mut Intake,
        session: &Session<'_>,
    ) -> Result<Option<Self>> {
        let (layout, newline) = match recipe {
            Recipe::Json(framing, newline) => (Some(Layout::Json(framing)), newline),
            Recipe::Table(length, is_whole, newline) => {
                intake.look_ahead(length, |_| false, session)?;
                let (name, text) = (&intake.name, intake.pending());
                let sample = Sample { name, text: &text[..length.min(text.len())], is_whole };
                let expects_tabs = format_of(name, session.options) == Some(Format::Tsv);
                (Table::sniff(sample, newline, expects_tabs, session)?.map(Layout::Table), newline)
            }
        };
        Ok(layout.map(|layout| Self { name: intake.name.clone(), origin: origin.clone(), recipe, newline, layout }))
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

fn recipe_of(sample: Sample<'_>, options: &FileOptions) -> Result<Option<Recipe>> {
    let Sample { name, text, is_whole } = sample;
    let newline = newline_of(text);
    if text.trim_ascii().is_empty() {
        Ok(None)
    } else if options.holds_events() {
        Ok(debezium::sniff(sample, newline)?.then_some(Recipe::Json(Framing::Lines, newline)))
    } else if is_json(name, text, options) {
        let framing = json::sniff(sample, newline, format_of(name, options), options.format.is_some())?;
        Ok(Some(Recipe::Json(framing, newline)))
    } else if json::looks_like_json(text) && options.delimiter.is_none() {
        Err(Error::new(format!("{name} is JSON, not a table of cells")).with_hint("give --format json"))
    } else {
        Ok(Some(Recipe::Table(text.len(), is_whole, newline)))
    }
}

pub fn is_json(name: &str, text: &[u8], options: &FileOptions) -> bool {
    match format_of(name, options) {
        Some(format) => matches!(format, Format::Json | Format::Jsonl | Format::Debezium),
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
