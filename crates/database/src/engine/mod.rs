//! The flow of a read, for any database that has a log which can be opened at a place.
//!
//! `queries` takes whole tables, or what is new by a cursor. `log` takes a snapshot and then every change. Both copy
//! tables with `scan`, and keep their positions in the `books`. This file has what they ask of a database.

mod books;
mod cursor;
mod following;
mod join;
mod log;
mod position;
mod queries;
mod scan;
mod session;
mod source;
mod ties;

use chferry_core::source::Stream;
use chferry_core::{Error, Result};

use crate::{Halt, Refusal};
pub use books::Books;
pub use cursor::{Cursor, Mark, Parts};
pub use join::{Join, Rank};
pub use position::{Position, Shared, Stored, load, store};
pub use scan::{Drift, KeyOrder, Order, Scan, Sink, Task};
pub use session::Session;
pub use source::{DatabaseSource, reads_log};
pub use ties::{Comparison, ContentMark, Filter, Probe, Ties};

/// The most rows that a snapshot can name to leave them to the log.
pub const KEYS_LEFT_TO_LOG: usize = 1 << 20;

pub type Outcome<T, D> = crate::Outcome<T, <D as Database>::Refusal>;

pub trait Database: Sized + Send + Sync + 'static {
    type Refusal: Refusal;
    /// A stream's table as it is now.
    type Table: Table;
    /// Reads tables as a view has them, on one thread.
    type Reader: Reader<Self>;
    /// What a stream's position keeps of its table.
    type Layout: Stored + Default;
    type Order: Order;
    type Mark: Mark;
    /// Where the log has been given up to.
    type Place: Place;
    /// What else the whole sync's position keeps.
    type Notes: Stored + Default;

    /// [`Self::review`] finds any gap, so the log need not be opened until the snapshots have begun.
    const REVIEW_FINDS_GAPS: bool = false;

    /// As [`Source::address`](chferry_core::source::Source::address).
    fn address(&self) -> String;

    fn discover(&self, halt: &Halt) -> Outcome<Vec<Stream>, Self>;

    /// All that stands in the way of some sync, each with its cure. What stops every sync is the error.
    fn obstacles(&self, halt: &Halt) -> Outcome<Obstacles, Self>;

    /// What would stop these new streams from joining a sync that reads the log.
    fn refusals(&self, halt: &Halt, streams: &[Stream]) -> Outcome<Vec<Error>, Self>;

    /// Begins a round of the log with the tables of these streams, but for those that are gone.
    fn tables(session: &Session<'_, Self>, halt: &Halt, streams: &[usize]) -> Outcome<Vec<Self::Table>, Self>;

    /// Fails unless the log can keep these tables up to date, sets up what it needs for that, and asks for the
    /// snapshots that it cannot replace.
    fn review(session: &Session<'_, Self>, halt: &Halt, tables: &[Self::Table]) -> Outcome<(), Self>;

    /// Opens these streams' tables as of one moment, with at least one reader. By their estimates, they keep so many
    /// `readers` busy.
    fn view(
        session: &Session<'_, Self>,
        halt: &Halt,
        streams: &[usize],
        readers: usize,
        purpose: Purpose,
    ) -> Outcome<View<Self>, Self>;

    /// Has a view's tables leave out the rows that the log changes from `since` on and below `until`. Fails with a gap,
    /// or as altered, if it cannot tell them all.
    fn leave_to_log(
        session: &Session<'_, Self>,
        halt: &Halt,
        tables: &mut [&mut Self::Table],
        since: Rank,
        until: Rank,
    ) -> Outcome<(), Self>;

    /// What has happened to a view's table since this position was saved.
    fn drift(table: &Self::Table, saved: &Position<Self>) -> Drift;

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

impl Obstacles {
    /// `refusals` has one for each table that cannot be read. If that is all, no sync can work.
    pub fn with_unreadable(mut self, refusals: Vec<Option<Error>>) -> Result<Self> {
        if let Some(Some(first)) = refusals.first().filter(|_| refusals.iter().all(Option::is_some)) {
            return Err(first.clone());
        }
        self.others.extend(refusals.into_iter().flatten());
        Ok(self)
    }
}

pub trait Place: Stored {
    /// No change below this is left to give.
    fn rank(&self) -> Rank;
}

pub trait Table: Send + Sync {
    /// Its index in the plan.
    fn stream(&self) -> usize;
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

pub trait Reader<D: Database>: Send + Sized {
    /// Cuts the table into ranges; into one if the read `is_selective`.
    fn plan(&mut self, session: &Session<'_, D>, table: &D::Table, is_selective: bool) -> Outcome<Scan<D::Order>, D>;

    /// Takes what the view has as the cursor's goal.
    fn aim(&mut self, session: &Session<'_, D>, table: &D::Table, cursor: &mut Cursor<D::Mark>) -> Outcome<Parts, D>;

    /// Comes before its first task. One that `is_spare` may say false, and leave the tasks to the others.
    fn open(&mut self, _database: &D, _is_spare: bool) -> Outcome<bool, D> {
        Ok(true)
    }

    /// Gives the task's rows to `sink`, in its order.
    fn read(&mut self, task: &Task<'_, D>, sink: &mut Sink<'_, '_, D>) -> Outcome<(), D>;

    /// Ends its part in the view.
    fn release(self, _database: &D) {}
}

/// The log, as it arrives.
pub trait Feed<D: Database>: Send {
    /// A place above every commit that had been made when the run began.
    fn present(&self) -> Rank;

    /// Takes what has arrived, or waits a moment for it. A change that outdates a table ends this with
    /// [`Fault::Altered`](crate::Fault::Altered), after the place behind that change has been given.
    fn advance(&mut self) -> Outcome<Progress, D>;

    /// Gives all that has been taken, and a checkpoint.
    fn give(&mut self) -> Outcome<(), D>;

    /// Comes every few seconds, after `give`, to look for what the log does not tell of. It may say how far behind it is.
    fn review(&mut self) -> Outcome<Option<String>, D> {
        Ok(None)
    }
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
