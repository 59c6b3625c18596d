//! The source's flow, turned into blocks, checkpoints and published tables.

mod blocks;
mod cursor;
mod fillings;
mod lane;
mod loader;
mod pace;
mod ranking;
mod rewrite;
mod seal;
mod sort_key;
mod target;
mod unchanged;

use std::num::NonZeroUsize;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;

use chferry_core::source::{Checkpoint, Output, ReadPlan, Source, Stream, StreamPlan};
use chferry_core::{Batch, Change, Context, Result, Stop};

pub(crate) use blocks::repair_block;
pub(crate) use cursor::Ranker;
pub(crate) use fillings::Stamp;
pub(crate) use loader::{Ending, Loader, Start};
pub(crate) use pace::Pace;
pub(crate) use rewrite::{by_absences, only_rows};
pub(crate) use sort_key::choose_sort_key;

use crate::{Choices, SyncSpec};

/// The memory budget's shares. What is left over is the allocator's, and the program's own.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    /// A stream's batches become a block at this size.
    pub block: usize,
    /// For the batches of all streams that are not blocks yet. They may also use what blocks leave of `rows`.
    pub gathering: usize,
    /// For blocks that are on their way.
    pub in_flight: usize,
    pub rows: usize,
    pub source: usize,
}

impl Budget {
    pub fn new(total: usize) -> Self {
        Self { block: total / 14, gathering: total / 6, in_flight: total / 4, rows: total / 5 * 2, source: total / 8 }
    }

    /// A server on our own cores gains nothing from more blocks than cores, and each makes both sides touch more memory.
    pub fn in_flight_on_shared_cores(self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get).max(2);
        self.in_flight.min(self.block / 8 * 9 * cores)
    }
}

pub(crate) fn read_plan(streams: Vec<StreamPlan>, shared_position: Option<Value>, spec: &SyncSpec) -> ReadPlan {
    ReadPlan {
        streams,
        shared_position,
        follow: spec.follow,
        flush_every: spec.half_flush(),
        workers: spec.parallel.or_else(|| std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN),
        memory: Budget::new(spec.memory_budget()).source,
        rate: spec.rate,
    }
}

/// Reads the source into `loader`. A second thread sends on what has waited long enough.
pub(crate) fn read_source(
    source: &mut dyn Source,
    mut loader: Loader<'_>,
    spec: &SyncSpec,
    choices: &Choices,
    context: &Context,
) -> Ending {
    let plan = read_plan(loader.stream_plans(), loader.shared_position(), spec);
    if plan.streams.is_empty() {
        return loader.finish(Ok(()));
    }
    // The source also stops when delivery fails while it has nothing to give.
    let source_context = Context { stop: Stop::default(), reporter: context.reporter.clone() };
    let intake = Intake { loader: Mutex::new(&mut loader), choices, pace: Pace::new(spec, context) };
    let done = Stop::default();
    let read = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.wait((spec.half_flush() / 4).clamp(Duration::from_millis(5), Duration::from_millis(50))) {
                let failed = intake.loader.try_lock().is_some_and(|mut loader| loader.guard(Loader::tick).is_err());
                if failed || context.stop.is_requested() {
                    source_context.stop.request();
                }
            }
        });
        let _done = done.on_drop();
        source.read(&plan, &intake, &source_context)
    });
    loader.finish(read)
}

struct Intake<'a, 'b> {
    loader: Mutex<&'a mut Loader<'b>>,
    choices: &'a Choices,
    pace: Pace<'a>,
}

impl Output for Intake<'_, '_> {
    fn batch(&self, stream: usize, batch: Batch) -> Result<()> {
        let rows = batch.rows as u64;
        self.loader.lock().guard(|loader| loader.batch(stream, batch))?;
        self.pace.pass(rows);
        Ok(())
    }

    fn checkpoint(&self, checkpoint: Checkpoint) -> Result<()> {
        self.loader.lock().guard(|loader| loader.checkpoint(checkpoint))
    }

    fn truncate(&self, stream: usize, change: Change) -> Result<()> {
        self.loader.lock().truncate(stream, change);
        Ok(())
    }

    fn ask_attention(&self, message: String) {
        self.loader.lock().ask_attention(message);
    }

    fn is_overwritten(&self, stream: usize) -> bool {
        self.loader.lock().is_overwritten(stream)
    }

    fn is_appended(&self, stream: usize) -> bool {
        self.loader.lock().is_appended(stream)
    }

    fn has_unplaced_rows(&self, stream: usize) -> bool {
        self.loader.lock().has_unplaced_rows(stream)
    }

    fn would_select(&self, stream: &Stream) -> bool {
        self.choices.selects(stream)
    }

    fn published_position(&self, stream: usize) -> Option<Value> {
        self.loader.lock().published_position(stream)
    }

    fn keep(&self, stream: usize) -> Result<()> {
        self.loader.lock().guard(|loader| loader.keep(stream))
    }

    fn restart(&self, stream: usize) -> Result<()> {
        self.loader.lock().guard(|loader| loader.restart(stream))
    }

    fn complete(&self, stream: usize, position: Option<Value>) -> Result<()> {
        self.loader.lock().guard(|loader| loader.complete(stream, position))
    }
}
