//! What the database sources share.
//!
//! Each implements [`engine::Database`], and gets the whole flow of a read with it. The rest is for their clients.

pub mod columns;
pub mod engine;
mod fault;
mod halt;
pub mod inbox;
mod ranges;
pub mod socket;
pub mod text;
pub mod url;

pub use fault::{Fault, Outcome, Refusal};
pub use halt::{Halt, Halted};
pub use ranges::{Bound, Range, Ranges, range_count};
