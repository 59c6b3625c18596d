//! Takes a source's batches into ClickHouse exactly once. It knows no source by name.
//!
//! [`sync`] is the main flow. `plan` decides what happens to each table, `load` turns batches into blocks, `deliver`
//! gets them to the server, `table` shapes and publishes tables, and `state` holds checkpoints and the lease.

mod check;
mod cluster;
mod deliver;
pub mod failpoint;
mod forget;
mod layouts;
mod load;
mod orders;
mod owned;
mod plan;
mod prepare;
mod preview;
mod recover;
mod server;
mod session;
mod spec;
mod state;
mod status;
mod summary;
mod sync;
mod table;
mod verify;
pub mod views;

pub use check::{Findings, Problem, check};
#[cfg(any(test, feature = "fuzzing"))]
pub use deliver::fuzzing;
pub use forget::{forget, release};
pub use layouts::Layout;
pub use orders::name_for_orders;
pub use owned::OwnedTables;
pub use plan::split_into;
pub use preview::{Preview, StreamPreview, TablePreview, preview, preview_streams};
pub use server::Destination;
pub use session::{Session, batch_column, can_sync_into, history_key, is_synced, make_durable};
pub use spec::{Choices, Mode, Order, SyncId, SyncSpec, parse_memory};
pub use status::{StreamStatus, SyncStatus, UNLISTED_PREFIX, status};
pub use summary::{StreamSummary, Summary};
pub use sync::sync;
pub use verify::{Difference, DifferenceKind, StreamVerdict, Verdict, VerifySpec, verify};
