//! The fields of a stream, from the first records of one input.

use std::collections::HashSet;

use chferry_core::source::{FieldList, Stream};
use chferry_core::{DataType, Field, Objects, Result, Rows, Scalar, Shape, ShapeRules};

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
    let flat = Shape::new(Vec::new(), ShapeRules { objects: Objects::Flatten, ..ShapeRules::inferring() });
    let mut has_all_members = true;
    loop {
        let flow = chunker.next(&mut chunk, SAMPLE_BYTES, session)?;
        chunk.decode(&mut rows, None, session, |decoded| {
            if let Decoded::Batch(batch) = decoded {
                count += batch.rows as u64;
            }
            Ok(())
        })?;
        if !session.options.holds_events() {
            // Too many members are an error only for a run that flattens.
            has_all_members &= chunk.decode(&mut Rows::new(flat.clone()), None, session, |_| Ok(())).is_ok();
        }
        let searches = session.options.holds_events()
            && flow == Flow::Full
            && count == 0
            && chunker.intake.taken().0 < SEARCHED_BYTES;
        if (flow != Flow::Ended && !searches) || chunker.is_done() {
            break;
        }
    }

    stream.fields = shape.fields();
    if !session.options.holds_events() && has_all_members {
        add_members(stream, flat.fields());
    }
    let mut has_all_names = chunker.is_done() && count > 0 && has_all_members;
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

/// `flattened` are the stream's fields when its objects are flattened. One that has no values there is an object.
fn add_members(stream: &mut Stream, flattened: Vec<Field>) {
    let names: HashSet<_> = stream.fields.iter().map(|field| field.name.clone()).collect();
    let (own, members): (Vec<_>, Vec<_>) = flattened.into_iter().partition(|field| names.contains(&field.name));
    let valued: HashSet<_> = own.iter().filter(|field| field.data_type.is_known()).map(|field| &field.name).collect();
    for field in stream.fields.iter_mut().filter(|field| field.data_type.is_known() && !valued.contains(&field.name)) {
        field.data_type.scalar = Scalar::Json;
    }
    stream.members = members.into();
}
