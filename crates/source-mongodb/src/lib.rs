//! MongoDB as a source.
//!
//! `reader` reads collections, and `changes` their change stream. Both take raw BSON from the driver, which `values`
//! turns into columns. The flow of a read is that of [`chferry_database::engine`].

mod catalog;
mod changes;
mod client;
mod event;
mod fault;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod reader;
mod source;
mod values;

pub use source::MongoDb;
