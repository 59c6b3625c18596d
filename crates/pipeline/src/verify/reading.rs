//! Reading the source with nothing stored and nothing acknowledged.

use serde_json::Value;

use chferry_core::source::{Checkpoint, Extent, Output, ReadPlan, Source, StreamPlan};
use chferry_core::{Batch, Change, Context, Error, Result};

use super::compare::Findings;
use super::subject::Subject;
use crate::SyncSpec;
use crate::load::{Pace, read_plan};
use crate::state::SyncState;

pub(super) struct Reader<'a> {
    pub source: &'a mut dyn Source,
    spec: &'a SyncSpec,
    context: &'a Context,
    /// The rows of the keys that were looked at again, by their findings, unless they were too many.
    pub remembered: Option<Vec<(usize, Batch)>>,
}

#[expect(clippy::large_enum_variant, reason = "it is matched at once, and nearly always a batch")]
pub(super) enum Item {
    Batch(Batch),
    Truncate(Change),
}

struct Sink<'a, F> {
    take: F,
    pace: Pace<'a>,
    extent: Extent,
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a mut dyn Source, spec: &'a SyncSpec, context: &'a Context) -> Self {
        Self { source, spec, context, remembered: None }
    }

    /// `take` gets an item's place in `subjects`.
    pub fn read_all(&mut self, subjects: &[&Subject], take: impl Fn(usize, Item) -> Result<()> + Sync) -> Result<()> {
        let streams = subjects.iter().map(|subject| plan_of(subject, Extent::Everything, None));
        self.read(read_plan(streams.collect(), None, self.spec), Extent::Everything, take)
    }

    /// What the sync's next run would get.
    pub fn read_new(
        &mut self,
        subjects: &[&Subject],
        state: &SyncState,
        take: impl Fn(usize, Item) -> Result<()> + Sync,
    ) -> Result<()> {
        let position = |subject: &Subject| state.streams.get(&subject.label)?.position.clone();
        let streams = subjects.iter().map(|subject| plan_of(subject, Extent::New, position(subject)));
        self.read(read_plan(streams.collect(), state.shared_position.clone(), self.spec), Extent::New, take)
    }

    /// Gives at least the rows of the keys that differ. `take` gets a batch's place in `findings`.
    pub fn read_again(
        &mut self,
        subjects: &[Subject],
        findings: &[Findings],
        mut take: impl FnMut(usize, Batch) -> Result<()> + Send,
    ) -> Result<()> {
        if let Some(remembered) = &self.remembered {
            return remembered.iter().try_for_each(|(index, batch)| take(*index, batch.clone()));
        }
        let places = Vec::from_iter((0..findings.len()).filter(|index| !findings[*index].differences.is_empty()));
        let take = parking_lot::Mutex::new(take);
        self.read_all(&Vec::from_iter(places.iter().map(|index| &subjects[findings[*index].subject])), |index, item| {
            match item {
                Item::Batch(batch) => take.lock()(places[index], batch),
                Item::Truncate(_) => Ok(()),
            }
        })
    }

    fn read(&mut self, plan: ReadPlan, extent: Extent, take: impl Fn(usize, Item) -> Result<()> + Sync) -> Result<()> {
        if plan.streams.is_empty() {
            return Ok(());
        }
        self.source.read(&plan, &Sink { take, pace: Pace::new(self.spec, self.context), extent }, self.context)
    }
}

fn plan_of(subject: &Subject, extent: Extent, position: Option<Value>) -> StreamPlan {
    StreamPlan { stream: subject.stream.clone(), extent, position, shape: subject.shape.clone(), can_restart: false }
}

impl<F: Fn(usize, Item) -> Result<()> + Sync> Output for Sink<'_, F> {
    fn batch(&self, stream: usize, batch: Batch) -> Result<()> {
        let rows = batch.rows as u64;
        (self.take)(stream, Item::Batch(batch)).map(|()| self.pace.pass(rows))
    }

    fn checkpoint(&self, _: Checkpoint) -> Result<()> {
        Ok(())
    }

    fn truncate(&self, stream: usize, change: Change) -> Result<()> {
        (self.take)(stream, Item::Truncate(change))
    }

    /// The comparison shows whatever the source would warn of.
    fn ask_attention(&self, _: String) {}

    fn is_overwritten(&self, _: usize) -> bool {
        self.extent == Extent::Everything
    }

    fn restart(&self, _: usize) -> Result<()> {
        Err(Error::new("the source started a stream again").with_hint("run again"))
    }

    fn complete(&self, _: usize, _: Option<Value>) -> Result<()> {
        Ok(())
    }
}
