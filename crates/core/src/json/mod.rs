//! JSON, read straight from its bytes. [`Rows::push_object`](crate::Rows::push_object) turns it into columns.

mod object;
mod scanner;
mod text;

pub(crate) use object::fits_json_type;
pub use scanner::{Invalid, Scanner};
pub use text::{unescape, write_quoted};
