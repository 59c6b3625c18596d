//! What all the threads of one read share.

use parking_lot::Mutex;

use chferry_core::source::{Output, ReadPlan};
use chferry_core::{Context, Report, Result};

use crate::catalog::{Catalog, Selected, Table};
use crate::client::{Connection, Connector};
use crate::fault::{Halt, Outcome};
use crate::position::Books;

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
        let books = Mutex::new(Books::open(plan, output, context)?);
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
        chferry_database::persist(halt, self.context, self.plan.follow, || self.books.lock().progress, attempt)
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
                    let selected = self.select_one(*index, table)?;
                    table.refusal_to_read(selected.columns(), &self.connector.settings.user).map_or(Ok(()), Err)?;
                    all.push(selected);
                }
                None if self.plan.follow => {}
                None => return Err(self.books.lock().vanished(*index).into()),
            }
        }
        Ok(all)
    }

    fn select_one(&self, stream: usize, table: &Table) -> Result<Selected> {
        let books = &mut self.books.lock();
        books.refuse_new_key(stream, table.key.as_ref().map_or(&[], |key| &key.columns))?;
        let known = books.shared.exclusions.clone();
        let selected = Selected::new(stream, &self.plan.streams[stream], table.clone(), &mut books.shared.exclusions)?;
        if known != books.shared.exclusions {
            books.checkpoint_all(None)?;
        }
        Ok(selected)
    }

    pub fn warn(&self, warning: &str) {
        self.context.report(Report::Warning(warning));
    }

    pub fn show(&self, activity: &str) {
        self.context.report(Report::Activity(activity));
    }
}
