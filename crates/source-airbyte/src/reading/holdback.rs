//! Batches that no checkpoint covers yet.
//!
//! After a failure, a following read runs the connector again from the last checkpoint, and gets those records a
//! second time. The output cannot take a batch back, so they wait here while they fit.

use std::sync::Arc;

use chferry_core::source::{Output, ReadPlan};
use chferry_core::{Batch, Result};

pub struct Holdback<'a> {
    output: &'a dyn Output,
    room: usize,
    streams: Vec<Held>,
}

struct Held {
    may_wait: bool,
    batches: Vec<(Batch, usize)>,
    /// The output has a batch that no checkpoint covers.
    is_exposed: bool,
}

impl<'a> Holdback<'a> {
    pub fn new(plan: &ReadPlan, output: &'a dyn Output) -> Self {
        let streams = plan.streams.iter().map(|stream| {
            // Batches of one shape must arrive in the order in which they were settled.
            let sharers = plan.streams.iter().filter(|other| Arc::ptr_eq(&other.shape, &stream.shape));
            Held { may_wait: plan.follow && sharers.count() == 1, batches: Vec::new(), is_exposed: false }
        });
        Self { output, room: plan.memory / 2, streams: streams.collect() }
    }

    pub fn add(&mut self, stream: usize, batch: Batch) -> Result<()> {
        let held = &mut self.streams[stream];
        if held.may_wait && !held.is_exposed {
            let size = batch.size();
            if size <= self.room {
                self.room -= size;
                held.batches.push((batch, size));
                return Ok(());
            }
        }
        self.release(stream)?;
        self.streams[stream].is_exposed = true;
        self.output.batch(stream, batch)
    }

    /// Hands on the stream's batches, for a checkpoint or completion that follows at once. Says whether there is
    /// anything for it to cover.
    pub fn release(&mut self, stream: usize) -> Result<bool> {
        let (batches, was_exposed) = self.take(stream);
        let has_rows = was_exposed || !batches.is_empty();
        batches.into_iter().try_for_each(|(batch, _)| self.output.batch(stream, batch))?;
        Ok(has_rows)
    }

    /// Drops the stream's batches, and says whether the output is as it was at the last checkpoint.
    pub fn discard(&mut self, stream: usize) -> bool {
        !self.take(stream).1
    }

    fn take(&mut self, stream: usize) -> (Vec<(Batch, usize)>, bool) {
        let held = &mut self.streams[stream];
        self.room += held.batches.iter().map(|(_, size)| size).sum::<usize>();
        (std::mem::take(&mut held.batches), std::mem::take(&mut held.is_exposed))
    }
}
