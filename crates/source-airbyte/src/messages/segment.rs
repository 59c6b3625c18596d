//! The records that one stream has in a chunk between two of its states: usually one batch.

use std::ops::Range;

use chferry_core::json::{Invalid, Scanner};
use chferry_core::value::Number;
use chferry_core::{Batch, Record, Result, Rows, Settled};
use memchr::memmem::Finder;

use super::envelope::{Envelope, listed_changes, member};
use super::lines::{Chunk, position};
use super::spellings::Spellings;
use super::targets::Target;

const DELETED_AT: &str = "_ab_cdc_deleted_at";

/// A chunk, and what holds for all of its records.
pub struct Page<'a> {
    pub chunk: &'a Chunk,
    /// Absent if no record can be a delete.
    deleted_at: Option<Finder<'static>>,
}

impl<'a> Page<'a> {
    pub fn new(chunk: &'a Chunk) -> Self {
        let finder = Finder::new(DELETED_AT);
        Self { chunk, deleted_at: finder.find(chunk.bytes()).map(|_| finder) }
    }

    pub fn position(&self, at: usize) -> String {
        position(self.chunk.offset + at as u64)
    }

    /// It looks at the text and not at the column, which may be excluded.
    fn is_delete(&self, data: &[u8]) -> bool {
        let Some(finder) = &self.deleted_at else { return false };
        let is_null = |at: usize| {
            let after_key = data[at + DELETED_AT.len()..].strip_prefix(b"\":");
            after_key.is_some_and(|value| value.trim_ascii_start().starts_with(b"null"))
        };
        !finder.find_iter(data).all(is_null) && member(data, DELETED_AT).is_some_and(|value| value != b"null")
    }
}

/// A sound record, as places in its chunk.
#[derive(Clone)]
pub struct Sound {
    /// Valid JSON.
    data: Range<usize>,
    emitted_at: Option<Range<usize>>,
    meta: Option<Range<usize>>,
}

impl Sound {
    #[inline]
    pub fn new(page: &Page<'_>, data: Range<usize>, envelope: &Envelope<'_>) -> Self {
        let place = |text: &[u8]| {
            let start = text.as_ptr().addr() - page.chunk.bytes().as_ptr().addr();
            start..start + text.len()
        };
        Self { data, emitted_at: envelope.emitted_at.map(place), meta: envelope.meta.map(place) }
    }
}

enum Entry {
    Data(Sound),
    Broken { line: Range<usize>, reason: String, is_withheld: bool },
}

pub struct Segment<'t> {
    pub target: &'t Target,
    rows: Rows,
    spellings: Option<Spellings>,
    /// Kept so that the records can be pushed again after a change of schema.
    entries: Vec<Entry>,
    /// How many entries are in `rows`: fewer than all only if it is full.
    pushed: usize,
    largest_batch: usize,
    pub changes: u64,
}

impl<'t> Segment<'t> {
    pub fn new(target: &'t Target) -> Self {
        Self {
            target,
            rows: Rows::new(target.shape.clone()),
            spellings: None,
            entries: Vec::new(),
            pushed: 0,
            largest_batch: 0,
            changes: 0,
        }
    }

    pub fn reset(&mut self) {
        self.rows.begin();
        self.entries.clear();
        (self.pushed, self.changes) = (0, 0);
    }

    /// Decodes `data` before the rest of its line is known; `confirm` or `abandon` must follow.
    #[inline]
    pub fn try_data(&mut self, scanner: &mut Scanner<'_>) -> Option<Result<(), Invalid>> {
        (!self.rows.is_full()).then(|| self.rows.push_object(scanner))
    }

    #[inline]
    pub fn confirm(&mut self, page: &Page<'_>, record: Sound) {
        end_row(&mut self.rows, self.target, self.spellings.as_ref(), page, &record);
        self.entries.push(Entry::Data(record));
        self.pushed += 1;
    }

    pub fn abandon(&mut self) {
        self.rows.abandon_row();
    }

    pub fn add_data(&mut self, page: &Page<'_>, record: Sound) {
        self.entries.push(Entry::Data(record));
        self.push_entries(page);
    }

    pub fn add_broken(&mut self, page: &Page<'_>, line: Range<usize>, reason: String, is_withheld: bool) {
        self.entries.push(Entry::Broken { line, reason, is_withheld });
        self.push_entries(page);
    }

    /// Hands on all of the records. It must be called in the order of the input.
    pub fn deliver(&mut self, page: &Page<'_>, mut give: impl FnMut(Batch) -> Result<()>) -> Result<()> {
        let mut given = 0;
        while given < self.entries.len() {
            if let Settled::Batch(batch) = self.rows.settle()? {
                self.largest_batch = self.largest_batch.max(batch.size());
                let has_misfits = batch.rescued_values > 0 || !batch.rejects.is_empty();
                if has_misfits && self.spellings.is_none() && self.rows.keeps_origins() {
                    self.spellings = Some(Spellings::teach(&mut self.rows, self.target));
                } else {
                    given = self.pushed;
                    give(batch)?;
                }
            }
            if given < self.entries.len() {
                self.rows.begin();
                self.pushed = given;
                self.push_entries(page);
            }
        }
        Ok(())
    }

    /// Buffers stay as large as they ever were. Keeping them only while the stream fills them bounds the memory of
    /// all streams together by a few chunks.
    pub fn is_worth_keeping(&self) -> bool {
        let length = |entry: &Entry| match entry {
            Entry::Data(Sound { data: text, .. }) | Entry::Broken { line: text, .. } => text.len(),
        };
        self.largest_batch <= 4 * self.entries.iter().map(length).sum::<usize>() + (16 << 10)
    }

    fn push_entries(&mut self, page: &Page<'_>) {
        let bytes = page.chunk.bytes();
        while let Some(entry) = self.entries.get(self.pushed).filter(|_| !self.rows.is_full()) {
            match entry {
                Entry::Data(record @ Sound { data, .. }) => {
                    match self.rows.push_object(&mut Scanner::new(&bytes[data.clone()])) {
                        Ok(()) => end_row(&mut self.rows, self.target, self.spellings.as_ref(), page, record),
                        Err(invalid) => self.rows.reject(
                            format!("the record's `data` is {invalid}"),
                            page.position(data.start),
                            Record::Json(&bytes[data.clone()]),
                        ),
                    }
                }
                Entry::Broken { line, reason, is_withheld } => {
                    let record = if *is_withheld { Record::Withheld } else { Record::Text(&bytes[line.clone()]) };
                    self.rows.reject(reason, page.position(line.start), record);
                }
            }
            self.pushed += 1;
        }
    }
}

#[inline]
fn end_row(rows: &mut Rows, target: &Target, spellings: Option<&Spellings>, page: &Page<'_>, record: &Sound) {
    let text = |place: &Range<usize>| &page.chunk.bytes()[place.clone()];
    let (data, before) = (text(&record.data), rows.rows());
    for (name, path) in &target.nested {
        if let Some(value) = path.iter().try_fold(data, |object, key| member(object, key)) {
            let field = rows.field(name);
            // Flattened objects have given it already.
            if !rows.is_given(field) {
                rows.push_json(field, &mut Scanner::new(value)).expect("the value was just scanned");
            }
        }
    }
    if let Some(spellings) = spellings {
        spellings.keep_times_of_day(rows, data);
    }
    if page.is_delete(data) {
        rows.mark_deleted();
    }
    rows.end_row(|| page.position(record.data.start), Record::Json(data));
    if rows.keeps_origins() && rows.rows() > before {
        let emitted_at = record.emitted_at.as_ref().and_then(|place| Number::parse(text(place)));
        let milliseconds = emitted_at.and_then(|time| time.to_i64().or_else(|| Some(time.to_f64()? as i64)));
        rows.note_origin(milliseconds, record.meta.as_ref().and_then(|place| listed_changes(text(place))));
    }
}
