//! What all the threads of one read share.

use parking_lot::Mutex;

use chferry_core::source::{Output, ReadPlan};
use chferry_core::{Context, Error, Report, Result};

use crate::books::Books;
use crate::catalog::{Catalog, Selected};
use crate::client::{Connection, Connector};
use crate::fault::{self, Halt, Outcome};

pub(crate) const BEGIN_SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

pub(crate) struct Session<'a> {
    pub connector: &'a Connector,
    pub plan: &'a ReadPlan,
    pub context: &'a Context,
    pub books: Mutex<Books<'a>>,
    idle: Mutex<Vec<Connection>>,
}

impl<'a> Session<'a> {
    pub fn new(
        connector: &'a Connector,
        plan: &'a ReadPlan,
        output: &'a dyn Output,
        context: &'a Context,
        idle: Option<Connection>,
    ) -> Result<Self> {
        let books = Mutex::new(Books::open(plan, output)?);
        Ok(Self { connector, plan, context, books, idle: Mutex::new(idle.into_iter().collect()) })
    }

    pub fn connection(&self, halt: &Halt) -> Outcome<Connection> {
        while let Some(mut connection) = { self.idle.lock().pop() } {
            connection.halt = halt.clone();
            // The server may have closed it meanwhile.
            if connection.execute("").is_ok() {
                return Ok(connection);
            }
        }
        self.connector.connect(halt)
    }

    /// Keeps a connection that is in no transaction for its next user.
    pub fn put_back(&self, connection: Connection) {
        self.idle.lock().push(connection);
    }

    pub fn close_idle(&self) {
        self.idle.lock().clear();
    }

    pub fn persist(&self, halt: &Halt, attempt: impl FnMut() -> Outcome<()>) -> Outcome<()> {
        fault::persist(halt, self.context, self.plan.follow, || self.books.lock().progress, attempt)
    }

    pub fn catalog(&self, connection: &mut Connection, streams: &[usize]) -> Outcome<Catalog> {
        let streams: Vec<_> = streams.iter().map(|stream| &self.plan.streams[*stream].stream).collect();
        Catalog::read(connection, Some(&streams))
    }

    /// The streams' tables, each proved readable. One that is gone is left out while following, and else an error.
    pub fn select(&self, catalog: &Catalog, streams: &[usize]) -> Outcome<Vec<Selected>> {
        let mut all = Vec::new();
        for index in streams {
            let stream = &self.plan.streams[*index].stream;
            match catalog.table_of(stream) {
                Some(table) => {
                    let selected = self.books.lock().select(*index, table)?;
                    table.refusal_to_read(selected.columns(), &self.connector.settings.user).map_or(Ok(()), Err)?;
                    all.push(selected);
                }
                None if self.plan.follow => {}
                None => {
                    return Err(Error::new(format!("{} was dropped or renamed during the sync", stream.label()))
                        .with_hint("run the same command again to go on with the tables that are left")
                        .into());
                }
            }
        }
        Ok(all)
    }

    pub fn warn(&self, warning: &str) {
        self.context.report(Report::Warning(warning));
    }

    pub fn show(&self, activity: &str) {
        self.context.report(Report::Activity(activity));
    }
}
