//! PostgreSQL as a source.
//!
//! The flow of a read is the one that all databases share. `scan` copies tables under an exported snapshot, `log` reads
//! changes through a replication slot, and `values` turns the cells of both into columns.

mod catalog;
mod client;
mod cursor;
mod database;
mod fault;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod log;
mod lsn;
mod scan;
mod source;
#[cfg(test)]
mod stored;
mod values;

pub use source::{PostgresOptions, PostgresSource};
