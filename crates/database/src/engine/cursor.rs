//! Which rows are new by a cursor column.
//!
//! Rows can share a value, and arrive on both sides of a sync. So a mark also tells apart the rows at its own value.

use serde::{Deserialize, Serialize};

use super::Stored;

#[derive(Clone, Serialize, Deserialize)]
pub struct Cursor<M> {
    pub column: String,
    /// Whether a first read has ended. Only that one takes the rows that have no value.
    pub has_begun: bool,
    pub given: Option<M>,
    /// Where the read that is under way ends.
    pub goal: Option<M>,
}

/// A value of the column, and which rows at it are meant. One that tells them by content sees the hash of each.
pub trait Mark: Stored {
    /// The rows that have been given, and that the next read would give again.
    fn known_rows(&self) -> &[u64] {
        &[]
    }

    /// Takes note of rows that have been given at its value.
    fn note(&mut self, _hashes: &[u64]) {}
}

/// What a read by a cursor is made of.
pub struct Parts {
    pub has_ranges: bool,
    /// The rows at the goal's value come by themselves, and the goal takes note of them.
    pub has_ties: bool,
}

impl<M> Cursor<M> {
    pub(super) fn new(column: &str) -> Self {
        Self { column: column.to_owned(), has_begun: false, given: None, goal: None }
    }

    pub(super) fn reach_goal(&mut self) {
        (self.has_begun, self.given) = (true, self.goal.take().or(self.given.take()));
    }
}
