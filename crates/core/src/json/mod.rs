//! JSON, read straight from its bytes. [`Rows::push_object`](crate::Rows::push_object) turns it into columns.

mod scanner;
mod text;

pub use scanner::{Invalid, Scanner};
pub use text::{unescape, write_quoted};
