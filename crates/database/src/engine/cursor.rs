//! Which rows are new by a cursor column.
//!
//! Rows can share a value, and arrive on both sides of a sync. So the rows at the highest value are read as a part of
//! their own, and a hash of each is kept, by which the next read passes over them.

use serde::{Deserialize, Serialize};

use super::{Database, Outcome, Reader, Session, Table};

/// The most rows that one mark names.
const TIES: usize = 20_000;
/// The part of a scan that has the rows at the goal's value. The other has those below.
pub(super) const AT_GOAL: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Cursor {
    pub(super) column: String,
    /// Whether a first read has ended. Only that one takes the rows that have no value.
    pub(super) has_begun: bool,
    given: Option<Mark>,
    /// Where the read that is under way ends.
    goal: Option<Mark>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Mark {
    value: String,
    /// How many rows at `value` have been given.
    rows: u64,
    /// A hash of each; `None` if they are too many, so that only their number tells of a new one.
    ties: Option<Vec<u64>>,
}

/// Rows whose column meets all the bounds, which are values as [`Reader::highest`] gave them. Without any bound, all
/// rows that have a value.
pub struct Filter {
    pub column: String,
    pub bounds: Vec<(Comparison, String)>,
    /// The rows without a value are taken too.
    pub takes_null: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Above,
    AtLeast,
    Equal,
    Below,
}

impl Cursor {
    pub(super) fn new(column: &str) -> Self {
        Self { column: column.to_owned(), has_begun: false, given: None, goal: None }
    }

    /// Takes what the reader's view has as the goal of a read. Says whether that has rows below the goal, and at it.
    pub(super) fn aim<D: Database>(
        &mut self,
        session: &Session<'_, D>,
        reader: &mut D::Reader,
        table: &D::Table,
    ) -> Outcome<(bool, bool), D> {
        if let Some(given) = self.given.as_ref().filter(|given| given.ties.is_none())
            && reader.count(table, &self.filter([(Comparison::Equal, given.value.clone())]))? > given.rows
        {
            let (books, column) = (session.books.lock(), &self.column);
            books.ask_attention(format!(
                "over {TIES} rows of {} share one value of `{column}` and more have joined them, so all of them are read \
                 again, and an appended table has some twice; name a finer column with --cursor",
                books.label(table.stream())
            ));
            self.given = Some(Mark::new(given.value.clone()));
        }
        let highest = reader.highest(table, &self.filter(self.lower_bound()))?;
        let unmoved = self.given.clone().filter(|given| Some(&given.value) == highest.as_ref());
        let has_rows_below = !self.has_begun || (highest.is_some() && unmoved.is_none());
        self.goal = unmoved.or(highest.map(Mark::new));
        Ok((has_rows_below, self.goal.is_some()))
    }

    /// The rows of one part of the read that is under way; `None` for all.
    pub(super) fn rows_of(&self, part: u32) -> Option<Filter> {
        let goal = self.goal.as_ref()?.value.clone();
        Some(match part {
            AT_GOAL => self.filter([(Comparison::Equal, goal)]),
            _ => Filter {
                takes_null: !self.has_begun,
                ..self.filter(self.lower_bound().into_iter().chain([(Comparison::Below, goal)]))
            },
        })
    }

    /// The hashes of the rows that earlier reads have given, and that this one would give again.
    pub(super) fn known_rows(&self) -> impl Iterator<Item = u64> {
        self.given.iter().flat_map(|given| given.ties.iter().flatten().copied())
    }

    /// Takes note of rows that have been given at the goal's value.
    pub(super) fn note(&mut self, hashes: &[u64]) {
        let Some(goal) = &mut self.goal else { return };
        goal.rows += hashes.len() as u64;
        goal.ties.take_if(|ties| ties.len() + hashes.len() > TIES);
        goal.ties.iter_mut().for_each(|ties| ties.extend(hashes));
    }

    pub(super) fn reach_goal(&mut self) {
        (self.has_begun, self.given) = (true, self.goal.take().or(self.given.take()));
    }

    fn lower_bound(&self) -> Option<(Comparison, String)> {
        let given = self.given.as_ref()?;
        Some((if given.ties.is_some() { Comparison::AtLeast } else { Comparison::Above }, given.value.clone()))
    }

    fn filter(&self, bounds: impl IntoIterator<Item = (Comparison, String)>) -> Filter {
        Filter { column: self.column.clone(), bounds: bounds.into_iter().collect(), takes_null: false }
    }
}

impl Mark {
    fn new(value: String) -> Self {
        Self { value, rows: 0, ties: Some(Vec::new()) }
    }
}
