//! What all the threads of one read share.

use parking_lot::Mutex;

use chferry_core::source::{Output, ReadPlan};
use chferry_core::{Context, Error, Report, Result};

use super::{Books, Database, Outcome, Table};
use crate::{Halt, fault, range_count};

pub struct Session<'a, D: Database> {
    pub database: &'a D,
    pub plan: &'a ReadPlan,
    pub books: Mutex<Books<'a, D>>,
    pub(super) context: &'a Context,
    pub(super) output: &'a dyn Output,
}

impl<D: Database> Session<'_, D> {
    pub fn warn(&self, warning: &str) {
        self.context.report(Report::Warning(warning));
    }

    pub fn show(&self, activity: &str) {
        self.context.report(Report::Activity(activity));
    }

    /// How many ranges a stream is best read in, by its estimate.
    pub fn range_count(&self, stream: usize, is_selective: bool) -> u64 {
        let bytes = self.plan.streams[stream].stream.estimated_bytes.filter(|_| !is_selective);
        range_count(bytes.unwrap_or(0), self.plan.workers.get())
    }

    /// Each reader holds a few megabytes.
    pub fn most_readers(&self) -> usize {
        self.plan.workers.get().min(self.plan.memory >> 20).max(1)
    }

    /// How many readers these streams can keep busy.
    pub(super) fn readers_for(&self, streams: &[usize]) -> usize {
        let ranges: u64 = streams.iter().map(|stream| self.range_count(*stream, false)).sum();
        self.most_readers().min(ranges as usize).max(1)
    }

    pub(super) fn persist(&self, halt: &Halt, attempt: impl FnMut() -> Outcome<(), D>) -> Outcome<(), D> {
        fault::persist(halt, self.context, self.plan.follow, || self.books.lock().progress, attempt)
    }

    /// The streams that have no table among `tables`. Only a sync that follows can wait for them.
    pub(super) fn missing(&self, streams: &[usize], tables: &[D::Table]) -> Result<Vec<usize>> {
        let is_missing = |stream: &usize| tables.iter().all(|table| table.stream() != *stream);
        let missing = Vec::from_iter(streams.iter().copied().filter(is_missing));
        let Some(stream) = missing.first().filter(|_| !self.plan.follow) else { return Ok(missing) };
        Err(Error::new(format!("{} was dropped or renamed during the sync", self.books.lock().label(*stream)))
            .with_hint("run the same command again to go on with the tables that are left"))
    }
}
