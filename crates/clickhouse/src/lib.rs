//! Talks to ClickHouse. It knows SQL, types, the Native format and what each error means, but nothing of syncs.

mod address;
mod catalog;
mod client;
mod definition;
mod error;
mod http;
mod native;
pub mod sql;
mod types;

pub use address::Address;
pub use catalog::TableInfo;
pub use client::{Client, Insert, Wait};
pub use definition::{Clause, ColumnDefinition, TableDefinition};
pub use error::{ServerError, Verdict, code};
pub use native::{Block, Piece};
pub use sql::TableName;
pub use types::{ColumnType, nullable_type_name, type_name};
