//! The truth about a sync, kept in ClickHouse: its checkpoints and its lease.

mod records;
mod store;
mod writer;

pub(crate) use records::{
    BatchId, BuildRecord, Entry, Lease, Outcome, Pass, StreamRecord, SyncRecord, SyncState, VersionFloor,
};
pub(crate) use store::{STATE_TABLE, StateRow, Store};
pub(crate) use writer::{Claim, Writer, held_elsewhere};
