//! Exact parsing of single values. A value either converts with nothing lost, or does not convert.

mod domain;
mod number;
mod time;
mod uuid;

pub use domain::Domain;
pub use number::{Number, parse_non_finite};
pub use time::{Moment, TimeRange};
pub(crate) use uuid::parse_uuid;

pub(crate) fn parse_bool(text: &[u8]) -> Option<bool> {
    match text {
        b"true" | b"True" | b"TRUE" => Some(true),
        b"false" | b"False" | b"FALSE" => Some(false),
        _ => None,
    }
}
