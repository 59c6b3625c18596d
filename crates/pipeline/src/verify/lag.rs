//! Tells a difference from a change that is on its way.
//!
//! A change that the source made before its second read is in one of two places: the sync has brought it since the
//! verification began, and its row is fresh, or it lies after the sync's position.

use std::collections::HashSet;
use std::time::Duration;

use parking_lot::Mutex;

use chferry_core::{Error, Report, Result};

use super::Inquiry;
use super::digest::hash_rows;
use super::reading::{Item, Reader};
use super::subject::Subject;
use crate::Mode;
use crate::state::SyncState;
use crate::table::Mark;

const LOOK_EVERY: Duration = Duration::from_millis(100);

impl Inquiry<'_> {
    /// Gives the state after which changes may wait; `None` once a running sync has brought them all.
    pub fn await_or_find_backlog(&self, reader: &mut Reader<'_>) -> Result<Option<SyncState>> {
        let context = &self.server.context;
        let mut state = self.store.read(&self.server)?;
        let has_log = state.live_lease().is_some() && state.shared_position.is_some();
        let end = has_log.then(|| reader.source.end_of_exclusive_log(context)).transpose()?.flatten();
        while let (Some(end), Some(position), Some(_)) = (&end, &state.shared_position, state.live_lease()) {
            if reader.source.has_reached(position, end) {
                return Ok(None);
            }
            context.report(Report::Activity("waiting for the running sync to catch up"));
            if context.stop.wait(LOOK_EVERY) {
                return Err(Error::interrupted());
            }
            state = self.store.read(&self.server)?;
        }
        Ok(Some(state))
    }

    /// The suspects that the sync has yet to get, each with its subject. `None` stands for all of a stream's keys.
    pub fn awaited_keys(
        &self,
        reader: &mut Reader<'_>,
        state: &SyncState,
        is_suspect: impl Fn(usize, u64) -> bool + Sync,
    ) -> Result<HashSet<(usize, Option<u64>)>> {
        // All of them, as in a run: a log may forget a stream that is left out.
        let goes_on = |subject: &Subject| {
            let record =
                state.streams.get(&subject.label).filter(|record| record.landed && record.mode != Mode::Overwrite);
            subject.stream.incremental
                && record.is_some_and(|record| record.position.is_some() || state.shared_position.is_some())
        };
        let (places, subjects): (Vec<_>, Vec<_>) =
            self.subjects.iter().enumerate().filter(|(_, subject)| goes_on(subject)).unzip();
        let awaited = Mutex::new(HashSet::new());
        let read = reader.read_new(&subjects, state, |index, item| {
            let place = places[index];
            let keys = match item {
                Item::Batch(batch) => hash_rows(subjects[index], &batch)
                    .keys
                    .into_iter()
                    .filter(|key| is_suspect(place, *key))
                    .map(Some)
                    .collect(),
                Item::Truncate(_) => vec![None],
            };
            awaited.lock().extend(keys.into_iter().map(|key| (place, key)));
            Ok(())
        });
        match read {
            // What the source can no longer give will never come, so it is a difference.
            Err(error) if error.hint().is_some_and(|hint| hint.contains("--resync")) => {
                self.server.context.report(Report::Warning(&format!("{error}; the sync needs --resync")));
            }
            read => read.map_err(|error| error.while_doing("cannot find out which changes the sync has yet to get"))?,
        }
        Ok(awaited.into_inner())
    }

    pub fn refuse_rebuilt(&self, subjects: &[&Subject]) -> Result<()> {
        let now = self.server.tables(&Vec::from_iter(subjects.iter().map(|subject| subject.name.clone())))?;
        for subject in subjects {
            let build = |table: Option<_>| table.and_then(Mark::of).map(|mark| mark.build);
            if build(now.iter().find(|table| table.name == subject.name)) != build(subject.table.as_ref()) {
                return Err(Error::new(format!("{} was replaced while it was being compared", subject.name))
                    .with_hint("run again"));
            }
        }
        Ok(())
    }
}
