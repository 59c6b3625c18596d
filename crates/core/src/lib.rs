//! What every other crate of chferry shares: types, columns, the JSON-to-columns decoder and the contract of a source.
//!
//! Nothing here does I/O or knows ClickHouse's SQL. Bad input is a result (a rescued value, a rejected record), and
//! an [`Error`] only where a stated limit is passed.

mod batch;
mod change;
mod column;
mod context;
mod error;
mod evidence;
pub mod json;
pub mod limits;
mod palette;
pub mod parallel;
mod rows;
mod schema;
mod shape;
pub mod source;
mod types;
pub mod value;

pub use batch::{Annex, Batch, Reject};
pub use change::{Change, Changes, Operation, Unchanged};
pub use column::{Cells, Column, write_string, write_varint};
pub use context::{Context, Report, Reporter, Stop, StopOnDrop};
pub use error::{Error, ErrorKind, Explain, Result, contain};
pub use evidence::Evidence;
pub use palette::Palette;
pub use rows::{ColumnKind, Converter, Converts, FieldId, Nest, Record, Rows, Settled, Strand, Testimony};
pub use schema::{Field, Nuance, Role, Schema};
pub use shape::{Objects, Shape, ShapeRules};
pub use types::{DataType, Scalar};
