//! A cursor that tells the rows at one value apart by their content.
//!
//! The rows at the highest value are read as a part of their own, and a hash of each is kept, by which the next read
//! passes over them.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Cursor, Database, Mark, Outcome, Parts, Session, Table, Task};

/// The most rows that one mark names.
const TIES: usize = 20_000;
/// The part of a scan that has the rows at the goal's value. The other has those below.
pub(super) const AT_GOAL: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct ContentMark {
    value: String,
    /// How many rows at `value` have been given.
    rows: u64,
    /// A hash of each; `None` if they cannot be told, so that only their number tells of a new one.
    ties: Option<Vec<u64>>,
    /// [`Probe::columns`] when they were hashed.
    columns: Option<u64>,
}

/// What such a cursor asks of a view.
pub trait Probe<D: Database> {
    /// The highest value that the filter's column has in the rows that it takes.
    fn highest(&mut self, table: &D::Table, filter: &Filter) -> Outcome<Option<String>, D>;

    fn count(&mut self, table: &D::Table, filter: &Filter) -> Outcome<u64, D>;

    /// It is another whenever rows that nobody has written have other bytes.
    fn columns(_table: &D::Table) -> String {
        String::new()
    }
}

/// Rows whose column meets all the bounds, which are values as [`Probe::highest`] gave them. Without any bound, all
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

/// Sorts out the rows of one task.
pub struct Ties {
    /// How many rows with each hash are yet to be passed over.
    known: HashMap<u64, usize>,
    /// Those that the batch has passed over.
    passed: Vec<u64>,
    /// The batch's rows, if they are at the cursor's goal.
    pub(super) noted: Option<Vec<u64>>,
}

impl Cursor<ContentMark> {
    /// As [`Reader::aim`](super::Reader::aim).
    pub fn aim<D: Database, P: Probe<D>>(
        &mut self,
        session: &Session<'_, D>,
        probe: &mut P,
        table: &D::Table,
    ) -> Outcome<Parts, D> {
        let columns = Some(xxh3_64(P::columns(table).as_bytes()));
        let new_mark = |value| ContentMark { value, rows: 0, ties: Some(Vec::new()), columns };
        let mut reason = format!("over {TIES} of its rows share one value of `{}`", self.column);
        if let Some(given) = self.given.as_mut().filter(|given| given.columns.is_some() && given.columns != columns)
            && session.books.lock().is_appended(table.stream())
        {
            (given.ties, reason) = (None, "its columns have changed".into());
        }
        if let Some(given) = self.given.as_ref().filter(|given| given.ties.is_none())
            && probe.count(table, &self.filter([(Comparison::Equal, given.value.clone())]))? > given.rows
        {
            let reason = format!("{reason}, and more rows have joined those at the saved value");
            session.books.lock().refuse_repeat(table.stream(), &reason)?;
            self.given = Some(new_mark(given.value.clone()));
        }
        let highest = probe.highest(table, &self.filter(self.lower_bound()))?;
        let unmoved = self.given.clone().filter(|given| Some(&given.value) == highest.as_ref());
        let has_ranges = !self.has_begun || (highest.is_some() && unmoved.is_none());
        self.goal = unmoved.or(highest.map(new_mark));
        Ok(Parts { has_ranges, has_ties: self.goal.is_some() })
    }

    fn lower_bound(&self) -> Option<(Comparison, String)> {
        let given = self.given.as_ref()?;
        Some((if given.ties.is_some() { Comparison::AtLeast } else { Comparison::Above }, given.value.clone()))
    }

    fn filter(&self, bounds: impl IntoIterator<Item = (Comparison, String)>) -> Filter {
        Filter { column: self.column.clone(), bounds: bounds.into_iter().collect(), takes_null: false }
    }
}

impl<D: Database<Mark = ContentMark>> Task<'_, D> {
    /// `None` for all rows.
    pub fn filter(&self) -> Option<Filter> {
        let cursor = self.cursor?;
        let goal = cursor.goal.as_ref()?.value.clone();
        Some(match self.range.part {
            AT_GOAL => cursor.filter([(Comparison::Equal, goal)]),
            _ => Filter {
                takes_null: !cursor.has_begun,
                ..cursor.filter(cursor.lower_bound().into_iter().chain([(Comparison::Below, goal)]))
            },
        })
    }
}

impl Mark for ContentMark {
    fn known_rows(&self) -> &[u64] {
        self.ties.as_deref().unwrap_or_default()
    }

    fn note(&mut self, hashes: &[u64]) {
        self.rows += hashes.len() as u64;
        self.ties.take_if(|ties| ties.len() + hashes.len() > TIES);
        self.ties.iter_mut().for_each(|ties| ties.extend(hashes));
    }
}

impl Ties {
    pub(super) fn new<D: Database>(task: &Task<'_, D>) -> Self {
        let mut known = HashMap::new();
        for hash in task.cursor.iter().flat_map(|cursor| &cursor.given).flat_map(Mark::known_rows) {
            *known.entry(*hash).or_default() += 1;
        }
        Self { known, passed: Vec::new(), noted: (task.range.part == AT_GOAL).then(Vec::new) }
    }

    /// Unless the batch was given, its rows come again.
    pub(super) fn end_batch(&mut self, was_given: bool) {
        self.noted.iter_mut().for_each(Vec::clear);
        for hash in self.passed.drain(..).filter(|_| !was_given) {
            *self.known.entry(hash).or_default() += 1;
        }
    }

    /// Whether the row with these bytes is to be given: false if an earlier read has.
    #[inline]
    pub fn admit(&mut self, row: &[u8]) -> bool {
        if self.known.is_empty() && self.noted.is_none() {
            return true;
        }
        let hash = xxh3_64(row);
        if let Some(left @ 1..) = self.known.get_mut(&hash) {
            *left -= 1;
            self.passed.push(hash);
            return false;
        }
        self.noted.iter_mut().for_each(|noted| noted.push(hash));
        true
    }
}
