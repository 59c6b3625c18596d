//! Talks to ClickHouse. It knows SQL, types, the Native format and what each error means, but nothing of syncs.

mod address;
mod catalog;
mod client;
mod definition;
mod error;
mod frames;
mod http;
mod native;
mod read;
mod replicas;
mod socket;
pub mod sql;
mod tcp;
mod tls;
mod transport;
mod types;

pub use address::{Address, Protocol};
pub use catalog::{Spread, TableInfo};
pub use client::{Client, Insert, Wait};
pub use definition::{Clause, ColumnDefinition, TableDefinition};
pub use error::{HOLD_PREFIX, ServerError, Verdict, code};
pub use native::{Block, Piece};
pub use read::{Answer, Reading, Row, Scanned};
pub use sql::TableName;
#[cfg(any(test, feature = "fuzzing"))]
pub use tcp::fuzzing;
pub use tls::Tls;
pub use types::{ColumnType, nullable_type_name, type_name};
