//! One stream's way through a run: batches that gather, and the checkpoint that covers them.

use serde_json::Value;

use chferry_core::source::{Extent, Stream};
use chferry_core::{Batch, Change, Operation};

use super::Ranker;
use crate::Mode;
use crate::deliver::now_ms;
use crate::plan::LanePlan;
use crate::state::{BatchId, Pass, StreamRecord};

const SMALL_BATCH: usize = 32 << 10;
const BATCH_BYTES: usize = 16;
const VERSION_BYTES: usize = 32;

pub(super) struct Lane {
    pub stream: Stream,
    pub label: String,
    pub extent: Extent,
    pub target: usize,
    /// As of the last checkpoint that the source gave; [`Self::advance`] brings the rest of it up to that.
    pub record: StreamRecord,
    /// The source has given a checkpoint that is not committed yet.
    pub marked: bool,
    pub completed: bool,
    pub can_keep: bool,
    pub has_unplaced_rows: bool,
    /// Its published rows stay, and it takes no part in the build.
    pub kept: bool,
    pending: Vec<Batch>,
    /// How many of the pending batches that checkpoint covers.
    covered: usize,
    /// Of the pending batches, once they are a block.
    pub bytes: usize,
    /// What the system columns add to a row, which for a narrow one is more than its values.
    row_overhead: usize,
    pub truncates: Vec<Change>,
    covered_truncates: usize,
    /// Unchanged cells whose row before was not found.
    pub unfilled: u64,
    /// Blocks in the outbox that no commit names yet.
    pub held: Vec<BatchId>,
    pub last_sealed: BatchId,
    pub arrival: u64,
    pub ranker: Ranker,
    /// Sealed since the last commit.
    uncommitted: Counts,
    /// Committed by this run, and by the interrupted ones whose pass it goes on with.
    pub counts: Counts,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Counts {
    pub rows: u64,
    pub rescued: u64,
    pub rejected: u64,
}

impl Lane {
    pub fn new(plan: LanePlan, target: usize, mode: Mode) -> Self {
        let LanePlan { stream, record, extent, can_keep, has_unplaced_rows, .. } = plan;
        let counts =
            record.pass.as_ref().map(|pass| Counts { rows: pass.rows, rescued: pass.rescued, rejected: pass.rejected });
        Self {
            label: stream.label(),
            ranker: Ranker::new(stream.cursor.as_deref(), record.top_cursor),
            stream,
            extent,
            target,
            marked: false,
            completed: false,
            can_keep,
            has_unplaced_rows,
            kept: false,
            pending: Vec::new(),
            covered: 0,
            bytes: 0,
            row_overhead: BATCH_BYTES + if mode.has_versions() { VERSION_BYTES } else { 0 },
            truncates: Vec::new(),
            covered_truncates: 0,
            unfilled: 0,
            held: Vec::new(),
            last_sealed: record.through,
            arrival: record.arrival,
            uncommitted: Counts::default(),
            counts: counts.unwrap_or_default(),
            record,
        }
    }

    pub fn push(&mut self, batch: Batch) {
        self.bytes += batch.size() + batch.rows * self.row_overhead;
        self.pending.push(batch);
        if self.pending.len() >= self.covered + 2 {
            self.join_small_batch(self.pending.len() - 1);
        }
    }

    /// A batch of a few rows is mostly overhead, which would crowd out rows and make blocks small.
    fn join_small_batch(&mut self, index: usize) {
        let sizes = [index - 1, index].map(|index| self.pending[index].size());
        if sizes[1] < SMALL_BATCH && sizes[0] < 4 * SMALL_BATCH {
            let later = self.pending.remove(index);
            match self.pending[index - 1].append(later) {
                Some(later) => self.pending.insert(index, later),
                None => self.bytes = self.bytes + self.pending[index - 1].size() - sizes[0] - sizes[1],
            }
        }
    }

    /// One without an order comes after the rows that have arrived, though some are numbered only when sealed.
    pub fn truncate(&mut self, change: Change) {
        let by_arrival = |batch: &Batch| {
            (0..batch.rows).filter(|row| batch.changes.of_row(*row).is_none_or(|change| change.order.is_none())).count()
        };
        let next_arrival = || self.arrival + self.pending.iter().map(by_arrival).sum::<usize>() as u64 + 1;
        let order = Some(change.order.unwrap_or_else(next_arrival));
        self.truncates.push(Change { order, ..change });
    }

    pub fn take_truncates(&mut self) -> Vec<Change> {
        self.truncates.drain(..std::mem::take(&mut self.covered_truncates)).collect()
    }

    /// Whether its rows are a first reading of the source, not news.
    pub fn is_snapshot(&self) -> bool {
        self.record.pass.as_ref().is_some_and(|pass| !pass.complete || self.marked)
    }

    pub fn pending(&self) -> &[Batch] {
        &self.pending
    }

    pub fn has_given_rows(&self) -> bool {
        self.counts.rows + self.uncommitted.rows > 0 || self.pending.iter().any(|batch| batch.rows > 0)
    }

    /// Whether blocks have been sealed that no commit covers.
    pub fn is_ahead(&self) -> bool {
        self.last_sealed > self.record.through
    }

    /// The source's checkpoint covers all batches so far.
    pub fn mark(&mut self, position: Option<Value>) {
        self.marked |= self.covered < self.pending.len() || self.is_ahead() || !self.truncates.is_empty();
        if (1..self.pending.len()).contains(&self.covered) {
            self.join_small_batch(self.covered);
        }
        (self.covered, self.covered_truncates) = (self.pending.len(), self.truncates.len());
        let saved = match &mut self.record.pass {
            Some(pass) if !pass.complete || pass.build.is_some() => &mut pass.position,
            _ => &mut self.record.position,
        };
        if position.is_some() && position != *saved {
            (*saved, self.marked) = (position, true);
        }
    }

    pub fn complete(&mut self, mut position: Option<Value>) {
        self.completed = true;
        if let Some(pass) = self.record.pass.as_mut().filter(|pass| !pass.complete) {
            (pass.complete, self.marked) = (true, true);
            // A place inside a read of everything is no place to go on from afterwards.
            position = position.or(pass.position.take().filter(|_| pass.extent == Extent::New));
            if pass.supersedes {
                self.truncates.push(Change {
                    operation: Operation::Truncate,
                    time_ms: now_ms(),
                    position: 0,
                    order: Some(0),
                });
            }
        }
        self.mark(position);
    }

    /// Forgets all that the stream has given.
    pub fn restart(&mut self) {
        self.pending.clear();
        (self.truncates, self.covered_truncates) = (Vec::new(), 0);
        (self.covered, self.bytes, self.marked) = (0, 0, false);
        (self.uncommitted, self.counts) = Default::default();
        self.record.pass = Some(Pass::new(self.extent, None));
    }

    /// Takes the batches for a block: those that the checkpoint covers, or if it is committed, the rest.
    pub fn take(&mut self) -> Vec<Batch> {
        let count = if self.marked { std::mem::take(&mut self.covered) } else { self.pending.len() };
        let batches: Vec<_> = self.pending.drain(..count).collect();
        for batch in &batches {
            self.bytes -= batch.size() + batch.rows * self.row_overhead;
            self.uncommitted.rows += batch.rows as u64;
            self.uncommitted.rescued += batch.rescued_values;
            self.uncommitted.rejected += batch.rejects.len() as u64;
        }
        batches
    }

    /// Every block sealed so far is covered: makes the record say so. Gives what they add to the counts.
    pub fn advance(&mut self) -> Counts {
        let sealed = std::mem::take(&mut self.uncommitted);
        self.counts.rows += sealed.rows;
        self.counts.rescued += sealed.rescued;
        self.counts.rejected += sealed.rejected;
        self.record.has_untold_misfits |= sealed.rescued + sealed.rejected > 0;
        if let Some(pass) = &mut self.record.pass {
            (pass.rows, pass.rescued, pass.rejected) = (self.counts.rows, self.counts.rescued, self.counts.rejected);
        }
        (self.record.through, self.record.arrival, self.record.top_cursor) =
            (self.last_sealed, self.arrival, self.ranker.top);
        self.marked = false;
        sealed
    }
}
