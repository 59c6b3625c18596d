//! The threads between a sealed block and a stored checkpoint.
//!
//! ```text
//! block for a build ---------------------------------+
//! block for a live table --> journal --> outbox --> senders --> ClickHouse
//! checkpoint --------------> journal -------------> clerk ----> state table, then the source is told
//! ```

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io::Read;
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};

use chferry_clickhouse::{Block, TableName};
use chferry_core::{Error, Explain, Report, Result};

use super::gate::Gate;
use super::{Commit, Outbox, Removal, Waybill, ship};
use crate::failpoint::Failpoint;
use crate::state::{BatchId, StateRow, Writer};
use crate::table::{has_lost_window, restore_window};

/// Large blocks are held back by memory first; this many keep small ones from waiting on each other's disk syncs.
const SENDERS: usize = 4;
/// Only blocks that could be shipped count, so a long stretch without a checkpoint spills and cannot deadlock.
const OUTBOX_BYTES: u64 = 1 << 30;

pub(crate) struct Courier<'a> {
    writer: &'a Writer,
    outbox: &'a Outbox,
    pub gate: Gate,
    windows_seen: Mutex<HashMap<TableName, Instant>>,
    memory_limit: u64,
    queues: Mutex<Queues>,
    changed: Condvar,
}

/// A checkpoint on its way. It covers every block handed to [`Courier::send`] before it, and those of `held`.
pub(crate) struct Delivery {
    pub rows: Vec<StateRow>,
    pub held: Vec<BatchId>,
    pub removals: Vec<Removal>,
    pub on_durable: Vec<Box<dyn FnOnce() + Send>>,
    /// For whoever watches the run, once it is durable.
    pub reports: Vec<Report<'static>>,
}

#[derive(Default)]
struct Queues {
    journal: VecDeque<JournalJob>,
    parcels: VecDeque<Parcel>,
    checkpoints: VecDeque<Checkpoint>,
    /// Blocks for builds, and blocks in the outbox under a commit, that are not acknowledged yet.
    unacknowledged_direct: BTreeSet<BatchId>,
    unacknowledged_held: BTreeSet<BatchId>,
    /// Tables whose blocks go one at a time, and that have one under way.
    busy_tables: BTreeSet<TableName>,
    /// Checkpoints handed in and not yet stored.
    open_checkpoints: usize,
    /// Those of them that have passed the journal without an entry in the outbox.
    unjournaled: usize,
    memory: u64,
    shippable: u64,
    failure: Option<Error>,
    closed: bool,
}

enum JournalJob {
    Hold(Waybill, Vec<Block>),
    Commit(BatchId, Delivery),
}

struct Parcel {
    waybill: Waybill,
    /// One for each share; `None` if it is in the outbox.
    block: Option<Vec<Block>>,
}

struct Checkpoint {
    commit: Commit,
    on_durable: Vec<Box<dyn FnOnce() + Send>>,
    reports: Vec<Report<'static>>,
}

impl<'a> Courier<'a> {
    /// Runs `work` with a courier at hand. What `work` has not drained is abandoned.
    pub fn run<T>(writer: &'a Writer, outbox: &'a Outbox, memory_limit: usize, work: impl FnOnce(&Self) -> T) -> T {
        let courier = Self {
            writer,
            outbox,
            gate: Gate::default(),
            windows_seen: Mutex::default(),
            memory_limit: memory_limit as u64,
            queues: Mutex::default(),
            changed: Condvar::new(),
        };
        std::thread::scope(|scope| {
            scope.spawn(|| courier.serve(Self::keep_journal));
            scope.spawn(|| courier.serve(Self::store_checkpoints));
            for _ in 0..SENDERS {
                scope.spawn(|| courier.serve(Self::send_parcels));
            }
            let _close = Closing(&courier);
            work(&courier)
        })
    }

    /// Ships a block at once: its table is being built, so it can be undone.
    pub fn send(&self, waybill: Waybill, block: Vec<Block>) -> Result<()> {
        let mut queues = self.admit(&waybill)?;
        queues.unacknowledged_direct.insert(waybill.batch);
        queues.parcels.push_back(Parcel { waybill, block: Some(block) });
        Ok(())
    }

    /// Puts a block for a live table in the outbox, where it waits for a checkpoint that names it.
    pub fn hold(&self, waybill: Waybill, block: Vec<Block>) -> Result<()> {
        self.admit(&waybill)?.journal.push_back(JournalJob::Hold(waybill, block));
        Ok(())
    }

    pub fn commit(&self, delivery: Delivery) -> Result<()> {
        let mut queues = self.wait_until(|queues| queues.shippable <= OUTBOX_BYTES)?;
        queues.open_checkpoints += 1;
        queues.journal.push_back(JournalJob::Commit(self.writer.next_batch(), delivery));
        self.changed.notify_all();
        Ok(())
    }

    /// Waits until every block that was sent is acknowledged.
    pub fn drain_blocks(&self) -> Result<()> {
        self.wait_until(|queues| queues.unacknowledged_direct.is_empty()).map(drop)
    }

    /// As [`Self::drain_blocks`], and until every checkpoint is stored.
    pub fn drain(&self) -> Result<()> {
        self.wait_until(|queues| queues.unacknowledged_direct.is_empty() && queues.open_checkpoints == 0).map(drop)
    }

    /// Looks, at most once in a lease's time, whether the table has lost its deduplication window, and gives it back.
    pub fn keep_window(&self, table: &TableName) -> Result<()> {
        let (server, now) = (&self.writer.server, Instant::now());
        if now - *self.windows_seen.lock().entry(table.clone()).or_insert(now) < self.writer.lease_duration() {
            return Ok(());
        }
        self.windows_seen.lock().insert(table.clone(), now);
        let Some(table) = server.table(table)?.filter(has_lost_window) else { return Ok(()) };
        self.drain()?;
        restore_window(server, &table)
    }

    /// Whether a checkpoint is still on its way; an error if the courier has failed.
    pub fn is_busy(&self) -> Result<bool> {
        Ok(self.wait_until(|_| true)?.open_checkpoints > 0)
    }

    /// The bytes of the blocks that it has in memory.
    pub fn memory(&self) -> usize {
        self.queues.lock().memory as usize
    }

    /// A long queue of small blocks would only take memory from the streams that gather the next ones.
    fn admit(&self, waybill: &Waybill) -> Result<MutexGuard<'_, Queues>> {
        let mut queues = self.wait_until(|queues| {
            let queued = queues.journal.len() + queues.unacknowledged_direct.len();
            queues.memory == 0 || (queues.memory + waybill.size <= self.memory_limit && queued < 4 * SENDERS)
        })?;
        queues.memory += waybill.size;
        self.changed.notify_all();
        Ok(queues)
    }

    fn wait_until(&self, ready: impl Fn(&Queues) -> bool) -> Result<MutexGuard<'_, Queues>> {
        let mut queues = self.queues.lock();
        self.changed.wait_while(&mut queues, |queues| queues.failure.is_none() && !queues.closed && !ready(queues));
        match &queues.failure {
            Some(failure) => Err(failure.clone()),
            None if queues.closed => Err(Error::interrupted()),
            None => Ok(queues),
        }
    }

    fn update(&self, change: impl FnOnce(&mut Queues)) {
        change(&mut self.queues.lock());
        self.changed.notify_all();
    }

    /// A thread's loop ends only with an error: the first failure of any of them, or the closing.
    fn serve(&self, duty: fn(&Self) -> Result<()>) {
        let _close = Closing(self);
        if let Err(error) = duty(self) {
            self.update(|queues| {
                if !queues.closed {
                    queues.failure.get_or_insert(error);
                    self.writer.server.abandon.request();
                }
            });
        }
    }

    fn keep_journal(&self) -> Result<()> {
        let cannot_write = || "cannot write to the outbox".to_owned();
        let mut held = HashMap::new();
        loop {
            let job = self.wait_until(|queues| !queues.journal.is_empty())?.journal.pop_front().expect("waited for");
            match job {
                JournalJob::Hold(waybill, block) => {
                    let nothing: Box<dyn Read> = Box::new(std::io::empty());
                    let bytes = block.iter().fold(nothing, |before, share| Box::new(before.chain(share.reader())));
                    let checksum = self.outbox.hold(waybill.batch, bytes).explain(cannot_write)?;
                    Failpoint::BlockHeld.pass();
                    drop(block);
                    self.update(|queues| queues.memory -= waybill.size);
                    held.insert(waybill.batch, (waybill, checksum));
                }
                JournalJob::Commit(id, delivery) => {
                    let blocks =
                        delivery.held.iter().map(|batch| held.remove(batch).expect("held before its commit")).collect();
                    let commit = Commit { id, blocks, removals: delivery.removals, rows: delivery.rows };
                    if commit.is_journaled() {
                        // A replay stores these rows unchecked, so what came before and is not in the outbox goes first.
                        drop(self.wait_until(|queues| queues.direct_blocks_are_in(id) && queues.unjournaled == 0)?);
                        self.outbox.commit(&commit).explain(cannot_write)?;
                        Failpoint::CommitOnDisk.pass();
                    }
                    self.update(|queues| {
                        for (waybill, _) in &commit.blocks {
                            queues.shippable += waybill.size;
                            queues.unacknowledged_held.insert(waybill.batch);
                            queues.parcels.push_back(Parcel { waybill: waybill.clone(), block: None });
                        }
                        queues.unjournaled += usize::from(!commit.is_journaled());
                        queues.checkpoints.push_back(Checkpoint {
                            commit,
                            on_durable: delivery.on_durable,
                            reports: delivery.reports,
                        });
                    });
                }
            }
        }
    }

    fn send_parcels(&self) -> Result<()> {
        loop {
            let Parcel { waybill, block } = self.wait_until(|queues| queues.next_parcel().is_some())?.take_parcel();
            self.gate.pass(&self.writer.server, &waybill.table)?;
            let bytes = |share: usize| -> Result<Box<dyn Read>> {
                Ok(match &block {
                    Some(block) => Box::new(block[share].reader()),
                    None => Box::new(self.outbox.read_share(&waybill, share)?),
                })
            };
            ship(self.writer, &waybill, &bytes, false).map_err(|undelivered| undelivered.error)?;
            if block.map(drop).is_some() {
                self.update(|queues| {
                    queues.memory -= waybill.size;
                    queues.unacknowledged_direct.remove(&waybill.batch);
                });
            } else {
                self.outbox.cross_off(waybill.batch)?;
                self.update(|queues| {
                    queues.shippable -= waybill.size;
                    queues.unacknowledged_held.remove(&waybill.batch);
                });
            }
            if waybill.in_order {
                self.update(|queues| _ = queues.busy_tables.remove(&waybill.table));
            }
        }
    }

    fn store_checkpoints(&self) -> Result<()> {
        loop {
            let ready: Vec<_> = {
                let mut queues = self.wait_until(|queues| queues.ready_checkpoints() > 0)?;
                let count = queues.ready_checkpoints();
                queues.checkpoints.drain(..count).collect()
            };
            ready
                .iter()
                .flat_map(|checkpoint| &checkpoint.commit.removals)
                .try_for_each(|removal| removal.apply(self.writer))?;
            Failpoint::BeforeCheckpoint.pass();
            let rows: Vec<_> = ready.iter().flat_map(|checkpoint| checkpoint.commit.rows.iter().cloned()).collect();
            if !rows.is_empty() {
                self.writer.write_rows(&rows)?;
            }
            Failpoint::AfterCheckpoint.pass();
            // A source may forget what it is told is durable, and the checkpoint of a writer that lost its lease is not.
            if ready.iter().any(|checkpoint| !checkpoint.on_durable.is_empty()) {
                self.writer.verify()?;
            }
            for Checkpoint { commit, on_durable, reports } in ready {
                if commit.is_journaled() {
                    self.outbox.finish(&commit)?;
                }
                on_durable.into_iter().for_each(|tell| tell());
                reports.into_iter().for_each(|report| self.writer.server.context.report(report));
                self.update(|queues| {
                    queues.open_checkpoints -= 1;
                    queues.unjournaled -= usize::from(!commit.is_journaled());
                });
            }
        }
    }
}

impl Queues {
    fn next_parcel(&self) -> Option<usize> {
        self.parcels.iter().position(|parcel| !self.busy_tables.contains(&parcel.waybill.table))
    }

    fn take_parcel(&mut self) -> Parcel {
        let parcel = self.next_parcel().and_then(|index| self.parcels.remove(index)).expect("waited for");
        self.busy_tables.extend(parcel.waybill.in_order.then(|| parcel.waybill.table.clone()));
        parcel
    }

    fn direct_blocks_are_in(&self, before: BatchId) -> bool {
        self.unacknowledged_direct.first().is_none_or(|first| *first > before)
    }

    /// How many checkpoints, from the oldest, have all of their blocks acknowledged.
    fn ready_checkpoints(&self) -> usize {
        let is_ready = |Checkpoint { commit, .. }: &&Checkpoint| {
            self.direct_blocks_are_in(commit.id)
                && commit.blocks.iter().all(|(waybill, _)| !self.unacknowledged_held.contains(&waybill.batch))
        };
        self.checkpoints.iter().take_while(is_ready).count()
    }
}

/// Wakes every thread so that it ends, also when the one that holds this panics.
struct Closing<'a, 'b>(&'a Courier<'b>);

impl Drop for Closing<'_, '_> {
    fn drop(&mut self) {
        self.0.update(|queues| queues.closed = true);
    }
}
