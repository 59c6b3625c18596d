//! Raw BSON into columns, with no tree between.

mod elements;
mod json;
mod writer;

pub(crate) use elements::{Element, Elements, kind};
pub(crate) use writer::Writer;
