//! MySQL as the shared flow of a read sees it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use chferry_core::source::Stream;
use chferry_core::{Error, Result};
use chferry_database::Halt;
use chferry_database::engine::{
    ContentMark, Database, DatabaseSource, Drift, Feed, KeyOrder, Obstacles, Position, Purpose, Rank, Session, View,
};

use crate::binlog::{self, Layout, Place};
use crate::catalog::{self, Notes, Selected, Table};
use crate::client::{Connection, Connector, Settings};
use crate::fault::{Outcome, Refusal};
use crate::snapshot::{self, TableReader};
use crate::values::Collations;

pub struct MySql {
    pub(crate) connector: Connector,
    collations: OnceLock<Arc<Collations>>,
}

impl MySql {
    pub fn accepts(url: &str) -> bool {
        Settings::accepts(url)
    }

    /// Makes no connection. The password is the URL's, else this one, else that of `MYSQL_PWD`.
    pub fn source(url: &str, password: Option<String>) -> Result<DatabaseSource<Self>> {
        let settings = Settings::parse(url, password.or_else(|| std::env::var("MYSQL_PWD").ok()))?;
        Ok(DatabaseSource::new(Self { connector: Connector::new(settings), collations: OnceLock::new() }))
    }

    pub(crate) fn collations(&self, connection: &mut Connection) -> Outcome<Arc<Collations>> {
        match self.collations.get() {
            Some(known) => Ok(known.clone()),
            None => Collations::read(connection).map(|read| self.collations.get_or_init(|| Arc::new(read)).clone()),
        }
    }

    pub(crate) fn select(
        session: &Session<'_, Self>,
        connection: &mut Connection,
        streams: &[usize],
    ) -> Outcome<Vec<Selected>> {
        let names = Vec::from_iter(streams.iter().map(|stream| session.plan.streams[*stream].stream.name.as_str()));
        let found = catalog::read(connection, session.database.database(), Some(&names))?;
        let mut found: HashMap<_, _> = found.into_iter().map(|table| (table.label(), table)).collect();
        let select = |stream: &usize| {
            let table = found.remove(&session.plan.streams[*stream].stream.label())?;
            Some(Selected::new(session, *stream, table))
        };
        Ok(streams.iter().filter_map(select).collect::<Result<_>>()?)
    }

    fn database(&self) -> Option<&str> {
        self.connector.settings.database.as_deref()
    }
}

impl Database for MySql {
    type Refusal = Refusal;
    type Table = Selected;
    type Reader = TableReader;
    type Layout = Layout;
    type Order = KeyOrder;
    type Mark = ContentMark;
    type Place = Place;
    type Notes = Notes;

    fn address(&self) -> String {
        format!("mysql://{}/{}", self.connector.settings.place(), self.database().unwrap_or_default())
    }

    fn discover(&self, halt: &Halt) -> Outcome<Vec<Stream>> {
        let tables = self.connector.with(halt, |connection| catalog::read(connection, self.database(), None))?;
        Ok(tables.iter().map(|table| table.stream(self.database().is_some())).collect())
    }

    fn obstacles(&self, halt: &Halt) -> Outcome<Obstacles> {
        self.connector.with(halt, |connection| {
            let mut tables: Vec<Table> = catalog::read(connection, self.database(), None)?;
            tables.retain(|table| !table.is_view);
            let refusals = tables.iter().map(|table| table.refusal_to_read(connection)).collect::<Outcome<_>>()?;
            Ok(binlog::obstacles(connection, &tables)?.with_unreadable(refusals)?)
        })
    }

    fn refusals(&self, halt: &Halt, streams: &[Stream]) -> Outcome<Vec<Error>> {
        let names = Vec::from_iter(streams.iter().map(|stream| stream.name.as_str()));
        self.connector.with(halt, |connection| {
            let mut tables = catalog::read(connection, self.database(), Some(&names))?;
            tables.retain(|table| streams.iter().any(|stream| stream.label() == table.label()));
            binlog::refusals(connection, &tables)
        })
    }

    fn tables(session: &Session<'_, Self>, halt: &Halt, streams: &[usize]) -> Outcome<Vec<Selected>> {
        session.database.connector.with(halt, |connection| Self::select(session, connection, streams))
    }

    fn review(session: &Session<'_, Self>, halt: &Halt, tables: &[Selected]) -> Outcome<()> {
        session.database.connector.with(halt, |connection| binlog::review(session, connection, tables))
    }

    fn view(
        session: &Session<'_, Self>,
        halt: &Halt,
        streams: &[usize],
        readers: usize,
        purpose: Purpose,
    ) -> Outcome<View<Self>> {
        snapshot::view(session, halt, streams, readers, purpose)
    }

    fn leave_to_log(
        session: &Session<'_, Self>,
        halt: &Halt,
        tables: &mut [&mut Selected],
        since: Rank,
        until: Rank,
    ) -> Outcome<()> {
        session
            .database
            .connector
            .with(halt, |connection| binlog::leave_since(session, connection, tables, since, until))
    }

    fn drift(table: &Selected, saved: &Position<Self>) -> Drift {
        Drift::of_key(saved.scan.as_ref(), &table.fingerprint())
    }

    fn lay_out(table: &Selected, layout: &mut Layout, snapshot: Option<Rank>) {
        match snapshot {
            Some(rank) => layout.begin_era(rank, table),
            None => *layout = Layout::default(),
        }
    }

    fn feed<'a>(
        session: &'a Session<'_, Self>,
        halt: &Halt,
        tables: &'a [Selected],
    ) -> Outcome<Box<dyn Feed<Self> + 'a>> {
        Ok(Box::new(binlog::Follower::open(session, halt, tables)?))
    }
}
