//! The fields of a stream, from the first records of one input.

use chferry_core::source::{FieldList, Stream};
use chferry_core::{DataType, Field, Result, Rows, Shape};

use crate::chunk::{Chunk, Decoded};
use crate::chunker::Chunker;
use crate::input::{Flow, Origin, Pace};
use crate::layout::Layout;
use crate::session::Session;

const SAMPLE_BYTES: usize = 64 << 10;
/// The first change event of the chosen table, which has its key and types, may come late.
const SEARCHED_BYTES: u64 = 16 << 20;

/// Fills in the stream's fields. `is_alone` says that the stream has no other input.
pub fn sample(
    stream: &mut Stream,
    origin: &Origin,
    name: &str,
    pace: Pace,
    is_alone: bool,
    session: &Session<'_>,
) -> Result<()> {
    let mut chunker = Chunker::open(origin, name, pace, session)?;
    let shape = Shape::inferring();
    let (mut rows, mut chunk, mut count) = (Rows::new(shape.clone()), Chunk::default(), 0);
    loop {
        let flow = chunker.next(&mut chunk, SAMPLE_BYTES, session)?;
        chunk.decode(&mut rows, None, session, |decoded| {
            if let Decoded::Batch(batch) = decoded {
                count += batch.rows as u64;
            }
            Ok(())
        })?;
        let searches = session.options.holds_events()
            && flow == Flow::Full
            && count == 0
            && chunker.intake.taken().0 < SEARCHED_BYTES;
        if (flow != Flow::Ended && !searches) || chunker.is_done() {
            break;
        }
    }

    stream.fields = shape.fields();
    let mut has_all_names = chunker.is_done() && count > 0;
    if let Some(Layout::Table(table)) = chunker.document.as_ref().map(|document| &document.layout) {
        let named = table.header.columns.iter().filter(|column| !column.is_optional);
        has_all_names |= named.clone().count() == table.header.columns.len();
        if stream.fields.is_empty() {
            stream.fields = named.map(|column| Field::new(&column.name, DataType::UNKNOWN)).collect();
        }
    }
    stream.fields_are = if has_all_names && is_alone { FieldList::SampledWhole } else { FieldList::Sampled };
    session.past.lock().describe(stream);
    let (taken, _) = chunker.intake.taken();
    stream.estimated_rows = match stream.estimated_bytes {
        _ if chunker.is_done() && is_alone => Some(count),
        Some(bytes) if taken > 0 && !chunker.intake.is_unpacked() => Some(count.saturating_mul(bytes) / taken),
        _ => None,
    };
    Ok(())
}
