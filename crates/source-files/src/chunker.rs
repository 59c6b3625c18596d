//! Cuts one input into chunks of whole records. This is the only work that one core must do alone.

use std::sync::Arc;

use chferry_core::limits::{RECORD_BYTES, record_too_large};
use chferry_core::{Error, Result};
use xxhash_rust::xxh3::xxh3_64;

use crate::chunk::Chunk;
use crate::debezium;
use crate::input::{Flow, Intake, Origin, Pace};
use crate::json::{self, Framing};
use crate::layout::{Document, Layout, count_lines};
use crate::progress::{Extent, Progress};
use crate::session::Session;

pub const CHUNK_BYTES: usize = 1 << 20;
/// The largest record with its CRLF.
const MOST_BYTES: usize = RECORD_BYTES + 2;

pub struct Chunker {
    pub intake: Intake,
    /// `None` for input that holds nothing yet.
    pub document: Option<Arc<Document>>,
    /// The line breaks in the text taken.
    lines: u64,
    /// The last record, if it was handed on without a line end. It is not taken, since it may yet go on.
    open_record: Option<Extent>,
    is_done: bool,
}

impl Chunker {
    pub fn open(origin: &Origin, name: &str, pace: Pace, session: &Session<'_>) -> Result<Self> {
        let mut intake = Intake::open(origin, name, None, pace, session)?;
        let document = Document::sniff(origin, &mut intake, session)?;
        if let Some(Document { layout: Layout::Table(table), .. }) = &document {
            table.header.warn_of_doubts(name, session);
        }
        Self::at_first_record(intake, document.map(Arc::new), session)
    }

    /// A second reader of the same input, if there can be one that does not wait for a followed pipe.
    pub fn reopen(document: &Arc<Document>, session: &Session<'_>) -> Result<Option<Self>> {
        let pace = match &document.origin {
            Origin::File(path) if path.exists() && session.follows => Pace::Growing,
            Origin::File(path) if path.exists() => Pace::Whole,
            Origin::Pipe(pipe) if pipe.is_recording() && !session.follows => Pace::Whole,
            _ => return Ok(None),
        };
        let intake = Intake::open(&document.origin, &document.name, None, pace, session)?;
        Self::at_first_record(intake, Some(document.clone()), session).map(Some)
    }

    /// `intake` stands between two records, after `lines` line breaks.
    pub fn new(intake: Intake, document: Option<Arc<Document>>, lines: u64) -> Self {
        Self { intake, document, lines, open_record: None, is_done: false }
    }

    /// As [`Self::new`], where all that is left is a record that was handed on before.
    pub fn finished(self, open_record: Extent) -> Self {
        Self { open_record: Some(open_record), is_done: true, ..self }
    }

    fn at_first_record(mut intake: Intake, document: Option<Arc<Document>>, session: &Session<'_>) -> Result<Self> {
        let Some(known) = &document else { return Ok(Self::new(intake, None, 0)) };
        intake.look_ahead(known.preamble(), |_| false, session)?;
        let preamble = &intake.pending()[..known.preamble().min(intake.pending().len())];
        let (lines, length) = (count_lines(preamble, known.newline), preamble.len());
        intake.skip(length as u64, session)?;
        Ok(Self::new(intake, document, lines))
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// Whether the rows so far stand whatever follows. An archive or a JSON document can still prove to be cut.
    pub fn can_checkpoint(&self) -> bool {
        let is_one_document = matches!(
            self.document.as_deref(),
            Some(Document { layout: Layout::Json(Framing::Array | Framing::Values), .. })
        );
        self.is_done || !(self.intake.is_unpacked() || is_one_document)
    }

    pub fn progress(&self) -> Progress {
        let (length, hash) = self.intake.taken();
        let read = (length + self.open_record.map_or(0, |Extent(length, _)| length)) as usize;
        // Until a record has been read, a later look at more of the file may find a better header.
        let Some(document) = self.document.as_ref().filter(|document| read > document.preamble()) else {
            return Progress::default();
        };
        Progress {
            taken: Extent(length, hash),
            lines: self.lines,
            open_record: self.open_record,
            encoding: self.intake.encoding().map(|encoding| encoding.name().into()),
            recipe: Some(document.recipe.within(read)),
        }
    }

    /// Fills `chunk` with about `size` bytes of records. It may get none at a pause and at the end.
    pub fn next(&mut self, chunk: &mut Chunk, mut size: usize, session: &Session<'_>) -> Result<Flow> {
        (chunk.document, chunk.is_unfinished) = (None, false);
        let Some(document) = self.document.clone().filter(|_| !self.is_done) else {
            self.is_done = true;
            return Ok(Flow::Ended);
        };
        chunk.first_line = self.lines + 1;
        let mut filled = 0;
        loop {
            // One byte is spare, for the line end that a last record may lack.
            if chunk.buffer.len() <= size {
                chunk.buffer.reserve_exact(size + 1 - chunk.buffer.len());
                chunk.buffer.resize(size + 1, 0);
            }
            let flow;
            (filled, flow) = self.intake.fill(&mut chunk.buffer[..size], filled, session)?;
            let mut length = self.cut(&document, chunk, filled, false)?;
            if length == 0 && flow == Flow::Full {
                if size >= MOST_BYTES {
                    return Err(self.too_large(&document, &chunk.buffer));
                }
                size = (2 * size).min(MOST_BYTES);
                continue;
            }
            if flow == Flow::Full && session.options.holds_events() {
                length = debezium::length_before_open_move(&chunk.buffer[..length], document.newline);
            }
            chunk.length = length;
            if flow == Flow::Ended && (length == 0 || length == filled) {
                self.is_done = true;
                if length < filled {
                    length = self.cut_rest(&document, chunk, filled, session)?;
                }
            }
            let (text, rest) = chunk.buffer[..filled].split_at(length);
            self.lines += count_lines(text, document.newline);
            self.intake.take(text, rest);
            chunk.document = (chunk.length > 0).then_some(document);
            return Ok(flow);
        }
    }

    /// The length of the whole records among the first `filled` bytes.
    fn cut(&self, document: &Document, chunk: &mut Chunk, filled: usize, is_last: bool) -> Result<usize> {
        let text = &chunk.buffer[..filled];
        match &document.layout {
            Layout::Table(table) => Ok(chunk.cells.tokenize(text, table.syntax, is_last)),
            Layout::Json(Framing::Lines) => Ok(memchr::memrchr(document.newline, text).map_or(0, |at| at + 1)),
            Layout::Json(framing) => {
                let has_started = self.intake.taken().0 > 0;
                json::cut_values(text, *framing, has_started, is_last, &mut chunk.values).map_err(|flaw| {
                    flaw.into_error(
                        &document.position(self.lines + 1 + count_lines(&text[..flaw.at], document.newline)),
                    )
                })
            }
        }
    }

    /// Deals with what follows the last whole record, and gives the length that is taken for good.
    fn cut_rest(
        &mut self,
        document: &Document,
        chunk: &mut Chunk,
        filled: usize,
        session: &Session<'_>,
    ) -> Result<usize> {
        let rest = &chunk.buffer[..filled];
        let is_closed = match document.layout {
            // An event's key looks like a whole line until its value follows.
            Layout::Json(Framing::Lines) if session.options.holds_events() => debezium::is_whole_event(rest),
            Layout::Json(Framing::Lines) => json::is_whole_object(rest),
            _ => rest.last() == Some(&document.newline),
        };
        let is_wanted_now = match document.layout {
            Layout::Json(framing) => framing == Framing::Lines && is_closed,
            Layout::Table(_) => session.samples,
        };
        if self.intake.pace == Pace::Growing && !is_wanted_now {
            return Ok(0);
        }
        let extent = Extent(filled as u64, xxh3_64(rest));
        chunk.buffer[filled] = document.newline;
        chunk.length = self.cut(document, chunk, filled + 1, true)?;
        match document.layout {
            Layout::Json(Framing::Array | Framing::Values) => Ok(chunk.length),
            _ if chunk.length == 0 => Err(self.too_large(document, &chunk.buffer)),
            _ if is_closed => Ok(filled),
            _ => {
                (self.open_record, chunk.is_unfinished) = (Some(extent), true);
                Ok(0)
            }
        }
    }

    fn too_large(&self, document: &Document, text: &[u8]) -> Error {
        let error = record_too_large(&document.position(self.lines + 1));
        match document.layout {
            Layout::Table(_) if text.contains(&document.newline) && text.contains(&b'"') => error
                .with_hint("look for a quote that is never closed; if quotes mean nothing here, give --escapes none"),
            _ => error,
        }
    }
}
