//! PostgreSQL as a source.
//!
//! A stream is read in one of two ways. `queries` takes whole tables, or what is new by a cursor. `log` takes a
//! snapshot and then every change, through a replication slot. Both copy tables with `scan`, turn cells into columns
//! with `values`, and keep their positions in the books that all databases share.

mod catalog;
mod client;
mod cursor;
mod fault;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod log;
mod lsn;
mod newcomers;
mod position;
mod queries;
mod scan;
mod session;
mod source;
mod values;

pub use source::{PostgresOptions, PostgresSource};
