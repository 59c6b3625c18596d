//! What the database sources share.
//!
//! All of them keep their positions in [`Books`], cut tables into [`Ranges`], tie snapshots to their log with
//! [`Join`], and try again after a [`Fault`]. One whose log needs nothing set up at the source implements
//! [`engine::Database`], and gets the whole flow of a read with it.

mod books;
pub mod engine;
mod fault;
mod following;
mod halt;
mod join;
pub mod position;
mod querying;
mod ranges;
pub mod socket;
pub mod text;
pub mod url;

pub use books::Books;
pub use fault::{Fault, Outcome, Refusal, persist};
pub use halt::{Halt, Halted};
pub use join::{Join, Mark, snapshot_row};
pub use querying::logged_and_queried;
pub use ranges::{Bound, Range, Ranges, range_count};
