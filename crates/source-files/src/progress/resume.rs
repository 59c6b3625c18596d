//! Going on in a file, once its start has proved to be what was read before.

use std::sync::Arc;

use chferry_core::Result;
use encoding_rs::Encoding;
use xxhash_rust::xxh3::xxh3_64;

use super::{Extent, Progress};
use crate::chunker::Chunker;
use crate::input::{Intake, Origin, Pace};
use crate::layout::{Document, Layout, count_lines};
use crate::session::Session;
use crate::target::Entry;

/// `None` if the file does not start with what `progress` covers.
pub fn resume(entry: &Entry, progress: &Progress, pace: Pace, session: &Session<'_>) -> Result<Option<Chunker>> {
    let (origin, name) = (Origin::File(entry.path.clone()), &entry.name);
    let Some(recipe) = progress.recipe else { return Chunker::open(&origin, name, pace, session).map(Some) };
    let encoding = progress.encoding.as_ref().and_then(|name| Encoding::for_label(name.as_bytes()));
    let mut intake = Intake::open(&origin, name, encoding, pace, session)?;
    let Extent(length, hash) = progress.taken;
    let open_length = progress.open_record.map_or(0, |Extent(length, _)| length as usize);
    // An error here counts only if the file proves to be the same.
    let document = Document::by_recipe(recipe, &origin, &mut intake, session);

    intake.skip(length, session)?;
    intake.look_ahead(open_length + 1, |_| false, session)?;
    let open_record = intake.pending().get(..open_length).map(|text| Extent(open_length as u64, xxh3_64(text)));
    if intake.taken() != (length, hash) || (progress.open_record.is_some() && open_record != progress.open_record) {
        return Ok(None);
    }
    let Some(document) = document? else { return Ok(None) };

    let mut lines = progress.lines;
    match (progress.open_record, intake.pending().get(open_length)) {
        (None, _) => {}
        (Some(record), None) => {
            return Ok(Some(Chunker::new(intake, Some(Arc::new(document)), lines).finished(record)));
        }
        (Some(_), Some(b'\n' | b'\r')) if !continues_quote(&document, &intake.pending()[..open_length]) => {
            lines += count_lines(&intake.pending()[..open_length], document.newline);
            intake.skip(open_length as u64, session)?;
        }
        (Some(_), Some(_)) if matches!(document.layout, Layout::Table(_)) => {
            let message = format!(
                "{} was only half written when it was last read, and is now read whole; \
                 if its start was loaded as a row then, that row remains",
                document.position(lines + 1)
            );
            session.warn("half-written lines", message);
        }
        (Some(_), Some(_)) => {}
    }
    Ok(Some(Chunker::new(intake, Some(Arc::new(document)), lines)))
}

/// Whether a line break after this record would stand inside one of its cells.
fn continues_quote(document: &Document, record: &[u8]) -> bool {
    let Layout::Table(table) = &document.layout else { return false };
    let text = [record, &[document.newline]].concat();
    !record.contains(&document.newline) && crate::csv::Index::default().tokenize(&text, table.syntax, false) == 0
}
