//! What the state table's rows hold, as JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use chferry_clickhouse::TableName;
use chferry_core::Field;
use chferry_core::source::Extent;

use crate::{Choices, Mode};

/// The latest of everything that is stored for one sync. Times are the server's, in milliseconds.
#[derive(Default)]
pub(crate) struct SyncState {
    pub now: i64,
    /// With its epoch, and when it was last renewed.
    pub lease: Option<(Lease, u32, i64)>,
    /// The cluster on whose first shard the rest of the state is.
    pub cluster: Option<String>,
    pub sync: SyncRecord,
    pub shared_position: Option<Value>,
    /// By the stream's label.
    pub streams: BTreeMap<String, StreamRecord>,
    pub last_checkpoint: Option<i64>,
    pub last_success: Option<i64>,
    pub last_outcome: Option<Outcome>,
}

/// One thing to store. It replaces the one of the same kind (and stream) before it.
pub(crate) enum Entry<'a> {
    Cluster(Option<&'a str>),
    Lease(&'a Lease),
    Sync(&'a SyncRecord),
    SharedPosition(&'a Value),
    /// `None` forgets the stream.
    Stream(&'a str, Option<&'a StreamRecord>),
    /// The tables were up to date at this moment.
    Success,
    Outcome(&'a Outcome),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lease {
    /// Drawn at the sync's first claim, so that its tokens never repeat even if this table is lost.
    pub sync_id: u64,
    pub holder: u64,
    pub outbox: u64,
    pub lasts_ms: i64,
    pub released: bool,
    /// Released with every shipped row under a stored checkpoint.
    pub clean: bool,
    /// An earlier writer may still be alive, and has not been shut out yet.
    pub must_fence: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SyncRecord {
    /// Positions from before this epoch are void: a writer that lost its lease may have stored them late.
    pub base_epoch: u32,
    pub dropped: bool,
    pub source: String,
    pub source_memory: Value,
    pub choices: Choices,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StreamRecord {
    pub table: TableName,
    pub mode: Mode,
    /// Whether the stream has ever reached a table that readers see.
    pub landed: bool,
    /// Where the published table goes on from.
    pub position: Option<Value>,
    /// The shared position moved on while the table was being rebuilt, so the published one can no longer catch up.
    pub behind_log: bool,
    /// Of the build that was published last.
    pub published: Option<Published>,
    /// The last of the stream's blocks that this checkpoint covers.
    pub through: BatchId,
    /// As in `__version`.
    pub generation: u32,
    /// The last row's place in the order of arrival.
    pub arrival: u64,
    /// The field that ranks this generation's rows.
    #[serde(default)]
    pub cursor: Option<String>,
    /// The highest cursor so far, as in `__version`.
    pub top_cursor: u128,
    /// Values were rescued or records rejected, and no run has finished since to say so.
    #[serde(default)]
    pub has_untold_misfits: bool,
    pub pass: Option<Pass>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Published {
    pub options: u64,
    pub rows: u64,
}

/// A read from the beginning that is under way: a build, or everything into a live table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pass {
    pub extent: Extent,
    pub position: Option<Value>,
    pub complete: bool,
    /// A history table's resync: its end hides every earlier generation.
    pub supersedes: bool,
    /// A platform was told that its rows are safe and will not send them again, so even a complete build goes on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_vouched_for: bool,
    pub rows: u64,
    pub rescued: u64,
    pub rejected: u64,
    pub build: Option<BuildRecord>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct BuildRecord {
    /// Below every block of this build, and above those of earlier ones. It is also in the table's comment.
    pub start: BatchId,
    /// A hash of the options that shaped it: under others it cannot go on.
    pub options: u64,
    pub fields: Vec<Field>,
}

/// A block's place among those of its sync.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct BatchId {
    pub epoch: u32,
    pub number: u32,
}

impl SyncState {
    /// Whether the sync has run, and has not been dropped since.
    pub fn is_known(&self) -> bool {
        !self.streams.is_empty() || !self.sync.source.is_empty()
    }

    /// The lease and its last renewal, unless it is released or has expired.
    pub fn live_lease(&self) -> Option<(&Lease, i64)> {
        let (lease, _, renewed) = self.lease.as_ref()?;
        (!lease.released && renewed + lease.lasts_ms > self.now).then_some((lease, *renewed))
    }
}

impl BatchId {
    /// The value of `__batch`.
    pub fn value(self, sync_id: u64) -> u128 {
        u128::from(sync_id) << 64 | u128::from(self.epoch) << 32 | u128::from(self.number)
    }
}

impl StreamRecord {
    pub fn new(table: TableName, mode: Mode) -> Self {
        Self {
            table,
            mode,
            landed: false,
            position: None,
            behind_log: false,
            published: None,
            through: BatchId::default(),
            generation: 0,
            arrival: 0,
            cursor: None,
            top_cursor: 0,
            has_untold_misfits: false,
            pass: None,
        }
    }

    pub fn build(&self) -> Option<&BuildRecord> {
        self.pass.as_ref()?.build.as_ref()
    }

    /// The build's table has been swapped in, so its position is now the published one.
    pub fn mark_published(&mut self) {
        (self.landed, self.behind_log) = (true, false);
        if let Some(pass) = &mut self.pass {
            self.published = pass.build.take().map(|build| Published { options: build.options, rows: pass.rows });
            self.position = pass.position.take();
        }
    }

    /// Two cursors' values cannot be compared, so what comes under a new one outranks all that came before.
    pub fn rank_by(&mut self, cursor: Option<&str>) {
        if self.cursor.as_deref() != cursor {
            self.generation += u32::from(self.through != BatchId::default());
            (self.cursor, self.top_cursor) = (cursor.map(str::to_owned), 0);
        }
    }

    /// Rows that no checkpoint covers may be in a dedup table. Whatever is read again must outrank them.
    pub fn outrank_uncovered_rows(&mut self) {
        self.arrival += 1 << 40;
    }
}

/// How far a table's versions have come, whichever sync wrote them.
#[derive(Clone, Copy, Default, Deserialize)]
pub(crate) struct VersionFloor {
    pub generation: u32,
    pub arrival: u64,
}

impl Pass {
    pub fn new(extent: Extent, build: Option<BuildRecord>) -> Self {
        Self {
            extent,
            position: None,
            complete: false,
            supersedes: false,
            is_vouched_for: false,
            rows: 0,
            rescued: 0,
            rejected: 0,
            build,
        }
    }

    pub fn can_resume(&self) -> bool {
        self.position.is_some() && (!self.complete || self.is_vouched_for)
    }
}
