//! Changes from the binary log.
//!
//! `events` takes them off the wire, and `log` groups them into transactions. The log names no columns unless it is
//! told to, so a `layout` keeps each table's, and follows its `ddl`. `follower` turns all that into batches.

mod ddl;
mod events;
mod follower;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod gtid;
mod layout;
mod log;
mod overlap;
mod place;
mod relation;
mod rules;
mod tokens;
mod window;

pub(crate) use follower::Follower;
pub use layout::Layout;
pub(crate) use overlap::{Overlap, commits_under_way, leave_since};
pub use place::Place;
pub(crate) use rules::{obstacles, refusals, review};
