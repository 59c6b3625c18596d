//! Cells, as a result or the log sends them, into columns. Both end in one [`Value`], so both give the same row.

mod charset;
mod format;
mod json;
mod packed;
mod row;

pub(crate) use charset::{Charset, Collations};
pub(crate) use format::{Content, Format, Value};
pub(crate) use packed::decimal_bytes;
pub(crate) use row::{Cell, Row, RowWriter, key_hash, split_row};
