//! Going on in a file, once its start has proved to be what was read before.

use std::sync::Arc;

use chferry_core::Result;
use encoding_rs::Encoding;
use xxhash_rust::xxh3::xxh3_64;

use super::{Extent, Progress};
use crate::chunker::Chunker;
use crate::csv::Index;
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
        (Some(_), Some(_)) if passes_for_row(&document, &intake.pending()[..open_length]) => {
            session.attention.lock().push(format!(
                "{} was only half written when it was loaded, and is now read whole, so the table may have both; \
                 delete the half row, or rebuild the table with --resync",
                document.position(lines + 1)
            ));
        }
        (Some(_), Some(_)) => {}
    }
    Ok(Some(Chunker::new(intake, Some(Arc::new(document)), lines)))
}

/// Whether a line break after this record would stand inside one of its cells.
fn continues_quote(document: &Document, record: &[u8]) -> bool {
    let Layout::Table(table) = &document.layout else { return false };
    let text = [record, &[document.newline]].concat();
    !record.contains(&document.newline) && Index::default().tokenize(&text, table.syntax, false) == 0
}

/// Whether the start of a record has all its cells, and so was not rejected.
fn passes_for_row(document: &Document, record: &[u8]) -> bool {
    let Layout::Table(table) = &document.layout else { return false };
    let (text, mut index) = ([record, &[document.newline]].concat(), Index::default());
    let needed = table.header.columns.iter().rposition(|column| !column.is_optional).map_or(0, |last| last + 1);
    index.tokenize(&text, table.syntax, true);
    (0..index.len())
        .map(|number| index.row(number, &text))
        .any(|row| !row.has_unclosed_quote && row.ends.len() >= needed)
}
