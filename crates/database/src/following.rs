//! The books of the streams that go by a log: when one needs a snapshot, when it has caught up, and what a lost
//! position means.

use chferry_core::{Error, Report, Result};

use crate::position::{Following, Keeps, Position};
use crate::{Books, Join, fault};

impl<K: Keeps> Books<'_, K> {
    /// A stream's part in the log, if it has one yet.
    pub fn following(&self, stream: usize) -> Option<&Following<K::Mark, K::Member>> {
        self.position(stream)?.log.as_ref()
    }

    pub fn following_mut(&mut self, stream: usize) -> Option<&mut Following<K::Mark, K::Member>> {
        self.position_mut(stream).as_mut()?.log.as_mut()
    }

    pub fn join(&self, stream: usize) -> Join<K::Mark> {
        self.following(stream).map(|following| following.join).unwrap_or_default()
    }

    pub fn is_scanning(&self, stream: usize) -> bool {
        self.position(stream).is_some_and(|position| position.scan.is_some())
    }

    /// Takes `streams` into the run that reads the log after `last_run`.
    pub fn begin_run(&mut self, streams: &[usize], last_run: u64) -> Result<()> {
        for stream in streams.iter().copied() {
            if self.position(stream).is_some_and(|position| position.cursor.is_some()) && !self.can_withdraw(stream) {
                return Err(Error::usage(format!("{} has been synced by a cursor", self.label(stream)))
                    .with_hint("add --resync to rebuild it from the log"));
            }
            if self.following(stream).is_some_and(|following| following.run != last_run) {
                self.outdate(stream, true, "an earlier run left it out");
            }
            self.following_mut(stream).into_iter().for_each(|following| following.run = last_run + 1);
        }
        Ok(())
    }

    /// Asks for a new snapshot. `has_gap` says that changes are missing from the log as well.
    pub fn outdate(&mut self, stream: usize, has_gap: bool, reason: &str) {
        let (label, context) = (self.label(stream), self.context);
        let Some(Position { scan, log: Some(following), .. }) = self.position_mut(stream) else { return };
        if !following.join.needs_snapshot() {
            let news = format!("{label} needs a new snapshot, since {reason}");
            context.report(if following.has_landed { Report::Warning(&news) } else { Report::Detail(&news) });
        }
        *scan = None;
        if has_gap { following.join = Join::default() } else { following.join.outdate() }
    }

    /// In place of [`Self::outdate`], for a change that brings no rows to a table that would get all of them again.
    pub fn leave_appended(&self, stream: usize, reason: &str) {
        let news =
            format!("the rows that were appended from {} stay as they are, although {reason}", self.label(stream));
        self.context.report(Report::Warning(&news));
    }

    /// For a stream whose table is gone for now.
    pub fn let_vanish(&mut self, stream: usize) {
        if self.join(stream).is_unbroken() {
            self.outdate(stream, true, "it was dropped or renamed; its rows stay until it is back");
        }
    }

    /// Stops if readers have a table whose missed changes are lost. Tables that nobody has seen yet just start over.
    pub fn refuse_gap(&mut self, streams: &[usize], loss: &str) -> Result<()> {
        let mut all = streams.iter().filter_map(|stream| self.following(*stream));
        if all.any(|following| following.has_landed && following.join.is_unbroken()) {
            return Err(fault::gap(loss));
        }
        streams.iter().for_each(|stream| self.outdate(*stream, true, loss));
        Ok(())
    }

    /// Takes the streams that agree with a log that has been read up to `place` out of `behind`. A run that ends takes
    /// all or none, as it gives nothing after.
    pub fn take_met(&self, behind: &mut Vec<usize>, place: K::Mark) -> Vec<usize> {
        let (met, others): (Vec<_>, Vec<_>) =
            behind.iter().partition(|stream| !self.is_scanning(**stream) && self.join(**stream).is_met_by(place));
        if !(self.plan.follow || others.is_empty()) {
            return Vec::new();
        }
        *behind = others;
        met
    }

    /// Removes what the snapshots of these streams lack, and completes them. The log must have been given up to here.
    pub fn complete_met(&mut self, met: &[usize]) -> Result<()> {
        for stream in met {
            if let Some(sweep) = self.following_mut(*stream).and_then(|following| following.join.take_sweep()) {
                self.truncate(*stream, sweep)?;
            }
        }
        self.checkpoint_all(None)?;
        for stream in met.iter().copied() {
            if !self.is_completed(stream) {
                self.following_mut(stream).into_iter().for_each(|following| following.has_landed = true);
                self.complete(stream)?;
            }
        }
        Ok(())
    }
}
