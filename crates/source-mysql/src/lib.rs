//! MySQL as a source.
//!
//! `snapshot` reads tables, and `binlog` their changes. Both cut rows into cells where they arrive, which `values`
//! turns into columns. The flow of a read is that of [`chferry_database::engine`].

mod binlog;
mod catalog;
mod client;
mod fault;
mod snapshot;
mod source;
mod values;

#[cfg(any(test, feature = "fuzzing"))]
pub use binlog::fuzzing;
pub use source::MySql;
