//! The flow of a read, for any database that has ordered keys and a log that can be opened at a place.
//!
//! `queries` takes whole tables, or what is new by a cursor. `log` takes a snapshot and then every change. Both copy
//! tables with `scan`.

mod cursor;
mod log;
mod queries;
mod scan;
mod source;

use std::collections::BTreeMap;
use std::marker::PhantomData;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use chferry_core::source::{Output, ReadPlan, Stream};
use chferry_core::{Context, Error, Report, Result};

use crate::position::{Keeps, Stored};
use crate::{Bound, Halt, Mark, Refusal};
pub use cursor::{Comparison, Filter};
pub use scan::{Sink, Task, Ties};
pub use source::DatabaseSource;

/// The most rows that a snapshot can leave to the log.
pub const KEYS_LEFT_TO_LOG: usize = 1 << 20;

pub type Outcome<T, D> = crate::Outcome<T, <D as Database>::Refusal>;
pub type Books<'a, D> = crate::Books<'a, Kept<D>>;
type Position<D> = crate::position::Position<Kept<D>>;

pub trait Database: Sized + Send + Sync + 'static {
    type Refusal: Refusal;
    /// What a stream's position keeps of its table.
    type Layout: Stored + Default;
    /// Where the log has been given up to.
    type Place: Place;
    /// A stream's table as it is now.
    type Table: Table;
    /// Reads tables as a view has them, on one thread.
    type Reader: Reader<Self>;

    /// As [`Source::address`](chferry_core::source::Source::address).
    fn address(&self) -> String;

    fn discover(&self, halt: &Halt) -> Outcome<Vec<Stream>, Self>;

    /// All that stands in the way of some sync, each with its cure. What stops every sync is the error.
    fn obstacles(&self, halt: &Halt) -> Outcome<Obstacles, Self>;

    /// The tables of these streams, but for those that are gone.
    fn tables(session: &Session<'_, Self>, halt: &Halt, streams: &[usize]) -> Outcome<Vec<Self::Table>, Self>;

    /// Fails unless the log can keep these tables up to date, and asks for the snapshots that it cannot replace.
    fn review(session: &Session<'_, Self>, halt: &Halt, tables: &[Self::Table]) -> Outcome<(), Self>;

    /// Opens these streams' tables as of one moment, with at most so many readers and at least one.
    fn view(
        session: &Session<'_, Self>,
        halt: &Halt,
        streams: &[usize],
        readers: usize,
        purpose: Purpose,
    ) -> Outcome<View<Self>, Self>;

    /// Has a view's tables leave out the rows that the log changes from `since` on and below `until`. Fails with a gap,
    /// or as altered, if it cannot tell them all, as when they are more than [`KEYS_LEFT_TO_LOG`].
    fn leave_to_log(
        session: &Session<'_, Self>,
        halt: &Halt,
        tables: &mut [&mut Self::Table],
        since: Rank,
        until: Rank,
    ) -> Outcome<(), Self>;

    /// Brings a layout up to date when a read of its table is planned. `snapshot` is where a new one joins the log.
    fn lay_out(table: &Self::Table, layout: &mut Self::Layout, snapshot: Option<Rank>);

    /// Opens the log at the place in the books, or fails with [`Fault::Gap`](crate::Fault::Gap).
    fn feed<'a>(
        session: &'a Session<'_, Self>,
        halt: &Halt,
        tables: &'a [Self::Table],
    ) -> Outcome<Box<dyn Feed<Self> + 'a>, Self>;
}

#[derive(Default)]
pub struct Obstacles {
    /// The settings and rights without which no table can be read from the log.
    pub log_lacks: Vec<Error>,
    /// What stops only some tables, or is a risk.
    pub others: Vec<Error>,
}

pub trait Place: Stored {
    /// No change below this is left to give.
    fn rank(&self) -> Rank;
}

pub trait Table: Send + Sync {
    /// Its index in the plan.
    fn stream(&self) -> usize;

    /// It is another whenever a read that is under way cannot go on.
    fn fingerprint(&self) -> String;
}

pub trait Reader<D: Database>: Send {
    /// The keys that cut the table into about `count` ranges. `None` if it can only be read in one piece.
    fn cuts(&mut self, table: &D::Table, count: u64) -> Outcome<Option<Vec<Bound>>, D>;

    /// The highest value that the filter's column has in the rows that it takes.
    fn highest(&mut self, table: &D::Table, filter: &Filter) -> Outcome<Option<String>, D>;

    fn count(&mut self, table: &D::Table, filter: &Filter) -> Outcome<u64, D>;

    /// Gives the task's rows to `sink`, in the order of their keys.
    fn read(&mut self, task: &Task<'_, D::Table>, sink: &mut Sink<'_, '_, D>) -> Outcome<(), D>;

    /// Ends its part in the view.
    fn release(self, _database: &D)
    where
        Self: Sized,
    {
    }
}

/// The log, as it arrives.
pub trait Feed<D: Database>: Send {
    /// A place above every commit that had been made when it was opened.
    fn present(&self) -> Rank;

    /// Takes what has arrived, or waits a moment for it. A change that outdates a table ends this with
    /// [`Fault::Altered`](crate::Fault::Altered), after the place behind that change has been given.
    fn advance(&mut self) -> Outcome<Progress, D>;

    /// Gives all that has been taken, and a checkpoint.
    fn give(&mut self) -> Outcome<(), D>;
}

pub struct Progress {
    /// Every change below this has been taken.
    pub reached: Rank,
    /// Changes that make up whole transactions wait to be given.
    pub has_changes: bool,
    /// There was word of a table that is not followed.
    pub has_met_stranger: bool,
    /// When the latest change that was taken happened, unless the log has since been idle.
    pub time_ms: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Queries,
    /// For a snapshot beside a log that is being read.
    JoinLog,
    /// For the snapshot that the log is read from.
    BeginLog,
}

pub struct View<D: Database> {
    pub tables: Vec<D::Table>,
    pub readers: Vec<D::Reader>,
    /// No later than any commit that it lacks.
    pub time_ms: i64,
    /// Unless it is for queries: the place from which the log has all that the view lacks, and a rank above all that
    /// the view has.
    pub joint: Option<(D::Place, Rank)>,
}

/// A place in a log as a number. JSON has it as text, since it passes 64 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Rank(pub u128);

impl Mark for Rank {
    fn rank(self) -> u128 {
        self.0
    }
}

impl From<Rank> for String {
    fn from(rank: Rank) -> Self {
        format!("{:x}", rank.0)
    }
}

impl TryFrom<String> for Rank {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&text, 16).map(Self)
    }
}

pub struct Kept<D>(PhantomData<D>);

impl<D: Database> Keeps for Kept<D> {
    type Layout = D::Layout;
    type Scan = scan::Scan;
    type Cursor = cursor::Cursor;
    type Mark = Rank;
    type Member = ();
    type Shared = Shared<D::Place>;
}

/// The whole sync's position.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shared<P> {
    /// Counts the runs that have read the log.
    run: u64,
    pub log: Option<P>,
    /// For each stream that has excluded columns, its table's columns, each with the name that it was excluded under.
    pub exclusions: BTreeMap<String, Vec<(String, Option<String>)>>,
}

impl<P> Default for Shared<P> {
    fn default() -> Self {
        Self { run: 0, log: None, exclusions: BTreeMap::new() }
    }
}

/// What all the threads of one read share.
pub struct Session<'a, D: Database> {
    pub database: &'a D,
    pub plan: &'a ReadPlan,
    pub context: &'a Context,
    pub books: Mutex<Books<'a, D>>,
    output: &'a dyn Output,
}

impl<D: Database> Session<'_, D> {
    pub fn warn(&self, warning: &str) {
        self.context.report(Report::Warning(warning));
    }

    fn show(&self, activity: &str) {
        self.context.report(Report::Activity(activity));
    }

    fn persist(&self, halt: &Halt, attempt: impl FnMut() -> Outcome<(), D>) -> Outcome<(), D> {
        crate::persist(halt, self.context, self.plan.follow, || self.books.lock().progress, attempt)
    }

    /// The streams that have no table among `tables`. Only a sync that follows can wait for them.
    fn missing(&self, streams: &[usize], tables: &[D::Table]) -> Result<Vec<usize>> {
        let is_missing = |stream: &usize| tables.iter().all(|table| table.stream() != *stream);
        let missing = Vec::from_iter(streams.iter().copied().filter(is_missing));
        match missing.first().filter(|_| !self.plan.follow) {
            Some(stream) => Err(self.books.lock().vanished(*stream)),
            None => Ok(missing),
        }
    }

    fn range_count(&self, stream: usize) -> u64 {
        crate::range_count(self.plan.streams[stream].stream.estimated_bytes.unwrap_or(0), self.plan.workers.get())
    }

    /// How many readers these streams can keep busy. Each holds a few megabytes.
    fn readers_for(&self, streams: &[usize]) -> usize {
        let ranges: u64 = streams.iter().map(|stream| self.range_count(*stream)).sum();
        self.plan.workers.get().min(ranges as usize).min(self.plan.memory >> 20).max(1)
    }
}
