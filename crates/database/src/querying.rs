//! The books of the streams that go by queries: when a read starts over, and how it ends.

use chferry_core::source::{Extent, ReadPlan};
use chferry_core::{Error, Result};

use crate::Books;
use crate::position::Keeps;

/// The plan's streams that are read from the log, and the others.
pub fn logged_and_queried(plan: &ReadPlan) -> (Vec<usize>, Vec<usize>) {
    (0..plan.streams.len()).partition(|index| {
        let stream = &plan.streams[*index];
        stream.stream.cursor.is_none() && (plan.follow || stream.extent == Extent::New)
    })
}

impl<K: Keeps> Books<'_, K> {
    /// Withdraws a stream whose saved position is of no use, or `is_better` not used. False if the read goes on from it.
    pub fn start_over(
        &mut self,
        stream: usize,
        is_better: bool,
        has_other_cursor: bool,
        has_cursor: bool,
    ) -> Result<bool> {
        let (is_cut, label) = (self.has_uncovered_rows(stream), self.label(stream));
        if (is_better || has_other_cursor || is_cut) && self.withdraw(stream)? {
            *self.position_mut(stream) = None;
            return Ok(true);
        }
        if is_cut {
            return Err(Error::new(format!("the read of {label} was cut short, and cannot go on from the middle"))
                .with_hint("run the same command again"));
        }
        if has_other_cursor && has_cursor {
            return Err(Error::usage(format!("{label} has been synced by its log or by another cursor"))
                .with_hint("add --resync to rebuild it by this cursor"));
        }
        Ok(false)
    }

    /// Only a cursor leaves a position behind.
    pub fn end_query(&mut self, stream: usize, reach_goal: fn(&mut K::Cursor)) -> Result<()> {
        let position = self.position_mut(stream);
        match position.as_mut().and_then(|position| position.cursor.as_mut()) {
            Some(cursor) => reach_goal(cursor),
            None => *position = None,
        }
        if self.is_completed(stream) { self.checkpoint(stream) } else { self.complete(stream) }
    }

    /// For a stream whose table is gone, in a run that has an end.
    pub fn vanished(&self, stream: usize) -> Error {
        Error::new(format!("{} was dropped or renamed during the sync", self.label(stream)))
            .with_hint("run the same command again to go on with the tables that are left")
    }
}
