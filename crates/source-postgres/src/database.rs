//! Postgres as the shared flow of a read sees it.

use serde::{Deserialize, Serialize};

use chferry_core::source::Stream;
use chferry_core::{Error, Result};
use chferry_database::engine::{self, Database, Drift, Feed, Obstacles, Position, Purpose, Rank, View};

use crate::catalog::{self, Exclusion, Layout, Selected, Table};
use crate::client::{Connection, Connector};
use crate::cursor::Mark;
use crate::fault::{Halt, Outcome, Refusal};
use crate::log::{self, Follower, Names, Place, Tap};
use crate::scan::{self, ScanOrder, TableReader};

pub(crate) type Session<'a> = engine::Session<'a, Postgres>;
pub(crate) type Books<'a> = engine::Books<'a, Postgres>;

pub(crate) struct Postgres {
    pub connector: Connector,
    pub names: Names,
    pub tap: Tap,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Notes {
    /// The number of the publication that the log is read through.
    pub publication: u32,
    exclusions: Vec<Exclusion>,
}

impl Postgres {
    fn refusal_to_read(&self, table: &Table) -> Option<Error> {
        table.refusal_to_read(table.columns.iter(), &self.connector.settings.user)
    }
}

impl Database for Postgres {
    type Refusal = Refusal;
    type Table = Selected;
    type Reader = TableReader;
    type Layout = Layout;
    type Order = ScanOrder;
    type Mark = Mark;
    type Place = Place;
    type Notes = Notes;

    const REVIEW_FINDS_GAPS: bool = true;

    fn address(&self) -> String {
        self.connector.settings.address()
    }

    fn discover(&self, halt: &Halt) -> Outcome<Vec<Stream>> {
        let tables = self.connector.with(halt, |connection| catalog::read(connection, None))?;
        Ok(tables.iter().map(Table::stream).collect())
    }

    fn obstacles(&self, halt: &Halt) -> Outcome<Obstacles> {
        self.connector.with(halt, |connection| {
            let mut tables = catalog::read(connection, None)?;
            tables.retain(|table| !table.stream().system);
            let refusals = tables.iter().map(|table| self.refusal_to_read(table)).collect();
            Ok(log::obstacles(connection, self, &tables)?.with_unreadable(refusals)?)
        })
    }

    fn refusals(&self, halt: &Halt, streams: &[Stream]) -> Outcome<Vec<Error>> {
        self.connector.with(halt, |connection| {
            let tables = catalog::read(connection, Some(&Vec::from_iter(streams)))?;
            let Obstacles { log_lacks, others } = log::obstacles_of_tables(connection, &self.names, &tables)?;
            let unreadable = tables.iter().filter_map(|table| self.refusal_to_read(table));
            Ok(log_lacks.into_iter().chain(others).chain(unreadable).collect())
        })
    }

    fn tables(session: &Session<'_>, halt: &Halt, streams: &[usize]) -> Outcome<Vec<Selected>> {
        let Self { connector, names, tap } = session.database;
        tap.close();
        connector.with(halt, |connection| {
            // Before the catalog, so that whatever was altered up to here is seen.
            tap.find_present(connection, names)?;
            select(session, connection, streams)
        })
    }

    fn review(session: &Session<'_>, halt: &Halt, tables: &[Selected]) -> Outcome<()> {
        session.database.connector.with(halt, |connection| log::set_up(session, connection, tables))
    }

    /// Estimates are missing until a table is analyzed, so it has every reader. They connect when they are needed.
    fn view(session: &Session<'_>, halt: &Halt, streams: &[usize], _: usize, purpose: Purpose) -> Outcome<View<Self>> {
        scan::view(session, halt, streams, purpose)
    }

    fn leave_to_log(session: &Session<'_>, halt: &Halt, all: &mut [&mut Selected], _: Rank, _: Rank) -> Outcome<()> {
        session.database.connector.with(halt, |connection| scan::leave_later_rows(session, connection, all))
    }

    fn drift(selected: &Selected, saved: &Position<Self>) -> Drift {
        scan::drift(selected, saved)
    }

    fn lay_out(selected: &Selected, layout: &mut Layout, _: Option<Rank>) {
        *layout = Layout::new(selected, Some(layout));
    }

    fn feed<'a>(session: &'a Session<'_>, halt: &Halt, all: &'a [Selected]) -> Outcome<Box<dyn Feed<Self> + 'a>> {
        Ok(Box::new(Follower::open(session, halt, all)?))
    }
}

/// The tables of these streams, each proved readable, but for those that are gone.
pub(crate) fn select(session: &Session<'_>, connection: &mut Connection, streams: &[usize]) -> Outcome<Vec<Selected>> {
    let stream = |index: &usize| &session.plan.streams[*index].stream;
    let mut tables = catalog::read(connection, Some(&Vec::from_iter(streams.iter().map(stream))))?;
    let select = |index: &usize| {
        let found = tables.iter().position(|table| table.is_of(stream(index)))?;
        Some(select_one(session, *index, tables.swap_remove(found)))
    };
    Ok(streams.iter().filter_map(select).collect::<Result<_>>()?)
}

fn select_one(session: &Session<'_>, stream: usize, table: Table) -> Result<Selected> {
    let books = &mut session.books.lock();
    books.refuse_new_key(stream, table.key.as_ref().map_or(&[], |key| &key.columns))?;
    let known = books.shared.notes.exclusions.clone();
    let selected = Selected::new(stream, &session.plan.streams[stream], table, &mut books.shared.notes.exclusions)?;
    if known != books.shared.notes.exclusions {
        books.checkpoint_all(None)?;
    }
    let user = &session.database.connector.settings.user;
    selected.table.refusal_to_read(selected.columns(), user).map_or(Ok(selected), Err)
}
