//! How one table's snapshots are joined to the log, with no gap and no change counted twice.
//!
//! A snapshot at a place holds exactly the transactions that commit below it. Its rows rank just below that place, so
//! the log can be read beside it: whichever arrives first, the later state wins.

use serde::{Deserialize, Serialize};

use chferry_core::{Change, Operation};

/// A place in a log, as [`Change::position`]. Commits must lie at least three apart, which leaves room for a snapshot
/// between them. JSON has it as text, since it passes 64 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Rank(pub u128);

impl From<Rank> for String {
    fn from(rank: Rank) -> Self {
        format!("{:x}", rank.0)
    }
}

impl TryFrom<String> for Rank {
    type Error = std::num::ParseIntError;

    /// A slash may stand before the low 32 bits.
    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.split('/').try_fold(0, |high, digits| Ok(high << 32 | u128::from_str_radix(digits, 16)?)).map(Self)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Join {
    /// The stream has every change from here on, and wants none before. `None` after a gap.
    from: Option<Rank>,
    /// Where its latest snapshot began. `None` when it needs a new one.
    snapshot: Option<Rank>,
    snapshot_ms: i64,
    /// Where the latest part of that snapshot was read: further on, if it was interrupted.
    resumed: Rank,
    /// Rows from before the snapshot are yet to be removed.
    must_sweep: bool,
    /// Where the log stood when values were last fetched from the table.
    fetched: Rank,
}

impl Join {
    pub fn is_unbroken(&self) -> bool {
        self.from.is_some()
    }

    pub fn needs_snapshot(&self) -> bool {
        self.snapshot.is_none()
    }

    /// The log has every change, but rows have also changed outside it.
    pub(super) fn outdate(&mut self) {
        self.snapshot = None;
    }

    /// `is_empty` says that the destination has no row of the stream.
    pub(super) fn begin_snapshot(&mut self, at: Rank, time_ms: i64, is_empty: bool) {
        let from = self.from.filter(|_| !is_empty).or(Some(at));
        *self = Self {
            from,
            snapshot: Some(at),
            snapshot_ms: time_ms,
            resumed: at,
            must_sweep: !is_empty,
            fetched: self.fetched,
        };
    }

    pub(super) fn snapshot(&self) -> Option<Rank> {
        self.snapshot
    }

    pub(super) fn resume_snapshot(&mut self, at: Rank) {
        self.resumed = at;
    }

    pub fn takes(&self, commit: Rank) -> bool {
        self.from.is_some_and(|from| commit >= from)
    }

    /// Whether every row of the snapshot is as late as this commit.
    pub fn is_in_snapshot(&self, commit: Rank) -> bool {
        self.snapshot.is_some_and(|snapshot| commit < snapshot)
    }

    /// Whether a snapshot that has been read whole agrees with a log that has been read up to `place`.
    pub fn is_met_by(&self, place: Rank) -> bool {
        !self.needs_snapshot() && place >= self.resumed
    }

    /// The truncate that removes what the snapshot lacks. It comes once, when the snapshot is met.
    pub(super) fn take_sweep(&mut self) -> Option<Change> {
        let below = snapshot_row(self.snapshot.filter(|_| std::mem::take(&mut self.must_sweep))?, self.snapshot_ms);
        Some(Change { operation: Operation::Truncate, position: below.position - 1, ..below })
    }

    /// Whether the values that an update leaves out must come from the source, since the destination may lack the row
    /// before. A fetch finds a row as it is later, or misses it; changes up to then mend that by themselves, except
    /// one that takes the row to another key.
    pub fn must_fetch(&self, commit: Rank, is_scanning: bool, key_moved: bool) -> bool {
        is_scanning || commit < self.resumed || (key_moved && commit < self.fetched)
    }

    pub fn note_fetch(&mut self, at: Rank) {
        self.fetched = at;
    }
}

/// What every row of a snapshot at this place carries.
pub(super) fn snapshot_row(at: Rank, time_ms: i64) -> Change {
    Change { operation: Operation::Read, time_ms, position: at.0 - 1, order: Some(0) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_snapshot_takes_only_later_changes_and_sweeps_nothing() {
        let mut join = Join::default();
        assert!(join.needs_snapshot() && !join.takes(Rank(500)) && !join.is_met_by(Rank(500)));
        join.begin_snapshot(Rank(100), 0, true);
        assert!(!join.takes(Rank(92)) && join.takes(Rank(100)));
        assert!(snapshot_row(Rank(100), 0).position < 100);
        assert_eq!(join.take_sweep(), None);
    }

    #[test]
    fn a_second_snapshot_keeps_the_history_and_sweeps_below_its_first_part() {
        let mut join = Join::default();
        join.begin_snapshot(Rank(100), 0, true);
        join.outdate();
        join.begin_snapshot(Rank(200), 0, false);
        join.resume_snapshot(Rank(300));
        assert!(join.takes(Rank(150)) && join.is_in_snapshot(Rank(150)) && !join.is_in_snapshot(Rank(250)));
        assert!(!join.is_met_by(Rank(250)) && join.is_met_by(Rank(300)));
        assert!((193..snapshot_row(Rank(200), 0).position).contains(&join.take_sweep().unwrap().position));
        assert_eq!(join.take_sweep(), None);
    }

    #[test]
    fn values_are_fetched_until_the_row_before_is_certain() {
        let mut join = Join::default();
        join.begin_snapshot(Rank(100), 0, true);
        join.resume_snapshot(Rank(200));
        join.note_fetch(Rank(300));
        assert!(join.must_fetch(Rank(400), true, false) && join.must_fetch(Rank(150), false, false));
        assert!(!join.must_fetch(Rank(250), false, false) && join.must_fetch(Rank(250), false, true));
        assert!(!join.must_fetch(Rank(300), false, true));
    }
}
