//! The stated limits on input. Passing one stops the run at once.

use crate::Error;

/// The largest record: one JSON line, array element, CSV row or connector message.
pub const RECORD_BYTES: usize = 32 << 20;
/// How deeply a JSON value may nest.
pub const JSON_DEPTH: usize = 512;
/// The most fields that one table may have.
pub const FIELDS: usize = 4_000;

pub fn record_too_large(position: &str) -> Error {
    Error::new(format!("the record at {position} is larger than the limit of {} MB", RECORD_BYTES >> 20))
        .with_hint("split the record, or check that the input is in the format that it is read as")
}

pub fn record_too_deep(position: &str) -> Error {
    Error::new(format!("the record at {position} nests deeper than the limit of {JSON_DEPTH} levels"))
        .with_hint("flatten the value, or write it as a string")
}

pub(crate) fn too_many_fields() -> Error {
    Error::new(format!("the records have more than the limit of {FIELDS} different fields"))
        .with_hint("when keys are data (ids, dates), put them inside one object field")
}
