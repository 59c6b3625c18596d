//! The books of the streams that go by a log: when one needs a snapshot, when it has caught up, and what a lost
//! position means.

use chferry_core::{Error, Report, Result};

use super::position::{Following, Outdated};
use super::{Books, Database, Join, Position, Rank};
use crate::fault;

impl<D: Database> Books<'_, D> {
    /// A stream's part in the log, if it has one yet.
    pub fn following(&self, stream: usize) -> Option<&Following> {
        self.position(stream)?.log.as_ref()
    }

    pub fn following_mut(&mut self, stream: usize) -> Option<&mut Following> {
        self.position_mut(stream).as_mut()?.log.as_mut()
    }

    pub fn join(&self, stream: usize) -> Join {
        self.following(stream).map(|following| following.join).unwrap_or_default()
    }

    pub fn is_scanning(&self, stream: usize) -> bool {
        self.position(stream).is_some_and(|position| position.scan.is_some())
    }

    /// Takes `streams` into a new run that reads the log.
    pub(super) fn begin_run(&mut self, streams: &[usize]) -> Result<()> {
        let last_run = self.shared.run;
        for stream in streams.iter().copied() {
            let label = self.label(stream);
            let has_cursor =
                self.position(stream).is_some_and(|position| position.log.is_none() && position.cursor.is_some());
            if has_cursor && !self.can_withdraw(stream) {
                return Err(Error::usage(format!("{label} has been synced by a cursor"))
                    .with_hint("add --resync to rebuild it from the log"));
            }
            if self.following(stream).is_some_and(|following| following.run != last_run) {
                self.outdate(stream, true, "an earlier run left it out");
            }
            self.following_mut(stream).into_iter().for_each(|following| following.run = last_run + 1);
        }
        self.shared.run += 1;
        Ok(())
    }

    /// Whether a new snapshot would add the rows of the last one to a table that keeps them.
    pub fn would_repeat_rows(&self, stream: usize) -> bool {
        !self.join(stream).needs_snapshot() && self.keeps_repeats(stream)
    }

    /// Asks for a new snapshot. `has_gap` says that changes are missing from the log as well.
    pub fn outdate(&mut self, stream: usize, has_gap: bool, reason: &str) {
        self.end_snapshot(stream, has_gap, reason, Outdated::Since(reason.into()));
    }

    /// As [`Self::outdate`], where the stream's table is gone for good.
    pub fn replace(&mut self, stream: usize, reason: &str) {
        self.end_snapshot(stream, true, reason, Outdated::Replaced);
    }

    /// For a stream whose table is gone for now.
    pub fn let_vanish(&mut self, stream: usize) {
        if self.join(stream).is_unbroken() {
            let news = "it was dropped or renamed; its rows stay until it is back";
            self.end_snapshot(stream, true, news, Outdated::Since("it was renamed, or gone for a while".into()));
        }
    }

    fn end_snapshot(&mut self, stream: usize, has_gap: bool, reason: &str, outdated: Outdated) {
        let (label, context) = (self.label(stream), self.context);
        let Some(Position { scan, log: Some(following), .. }) = self.position_mut(stream) else { return };
        let is_news = !following.join.needs_snapshot();
        if is_news {
            let news = format!("{label} needs a new snapshot, since {reason}");
            context.report(if following.has_landed { Report::Warning(&news) } else { Report::Detail(&news) });
        }
        if is_news || matches!(outdated, Outdated::Replaced) {
            following.outdated = Some(outdated);
        }
        *scan = None;
        if has_gap { following.join = Join::default() } else { following.join.outdate() }
    }

    /// Stops if the snapshot that the stream needs would append rows again.
    pub(super) fn refuse_repeated_snapshot(&self, stream: usize) -> Result<()> {
        let due = self.following(stream).filter(|following| following.join.needs_snapshot());
        match due.filter(|_| self.keeps_repeats(stream)) {
            Some(Following { outdated: Some(Outdated::Since(reason)), .. }) => self.refuse_repeat(stream, reason),
            Some(Following { outdated: None, has_landed: true, .. }) => {
                self.refuse_repeat(stream, "it needs a new snapshot")
            }
            _ => Ok(()),
        }
    }

    /// Nothing tells a new table's rows from copies of the old one's, as a migration or a restore makes them.
    pub(super) fn doubt_replacement(&self, stream: usize) {
        let is_replaced = |following: &Following| matches!(following.outdated, Some(Outdated::Replaced));
        if self.keeps_repeats(stream) && self.following(stream).is_some_and(is_replaced) {
            self.doubt(
                stream,
                "is another table now, and all its rows are appended: any that were copied from the old one come twice, \
                 and the old one's last changes may be missing",
            );
        }
    }

    fn keeps_repeats(&self, stream: usize) -> bool {
        self.is_appended(stream) && !self.can_withdraw(stream)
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
    pub(super) fn take_met(&self, behind: &mut Vec<usize>, place: Rank) -> Vec<usize> {
        let (met, others): (Vec<_>, Vec<_>) =
            behind.iter().partition(|stream| !self.is_scanning(**stream) && self.join(**stream).is_met_by(place));
        if !(self.plan.follow || others.is_empty()) {
            return Vec::new();
        }
        *behind = others;
        met
    }

    /// Removes what the snapshots of these streams lack, and completes them. The log must have been given up to here.
    pub(super) fn complete_met(&mut self, met: &[usize]) -> Result<()> {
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
