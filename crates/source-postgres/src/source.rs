//! The source as the pipeline sees it.

use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use chferry_core::source::{Output, ReadPlan, Source, Stream};
use chferry_core::{Context, Error, Report, Result};

use crate::catalog::{Catalog, Table};
use crate::client::{Connection, Connector, Settings};
use crate::fault::{Fault, Halt, Outcome};
use crate::log::{self, Feed, Names};
use crate::session::Session;
use crate::{newcomers, queries};

#[derive(clap::Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[command(next_help_heading = "Postgres", about = None, long_about = None)]
#[serde(default)]
pub struct PostgresOptions {
    /// Read changes through this existing publication [default: one that the sync creates and owns]
    #[arg(long, value_name = "NAME")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub publication: Option<String>,
}

pub struct PostgresSource {
    connector: Connector,
    names: Names,
    /// The connection of discovery, which the read goes on with.
    idle: Option<Connection>,
    /// It outlives the read, so that the slot still hears of the checkpoints that become durable afterwards.
    feed: Option<Feed>,
    has_newcomers: AtomicBool,
}

impl PostgresSource {
    pub fn accepts(url: &str) -> bool {
        Settings::accepts(url)
    }

    /// Makes no connection.
    pub fn new(url: &str, options: PostgresOptions) -> Result<Self> {
        if options.publication.as_deref() == Some("") {
            return Err(Error::usage("--publication cannot be empty").with_hint("leave it out to have one created"));
        }
        let settings = Settings::parse(url, &|name| std::env::var(name).ok())?;
        let names = Names { slot: slot_name(&settings.address()), publication: options.publication };
        Ok(Self {
            connector: Connector::new(settings),
            names,
            idle: None,
            feed: None,
            has_newcomers: AtomicBool::new(false),
        })
    }

    fn tables(&self, context: &Context) -> Outcome<(Connection, Vec<Table>)> {
        let mut connection = self.connector.connect(&Halt::new(&context.stop))?;
        let tables = Catalog::read(&mut connection, None)?.tables;
        Ok((connection, tables))
    }
}

impl Source for PostgresSource {
    fn address(&self) -> String {
        self.connector.settings.address()
    }

    fn identify(&mut self, sync: &str) {
        self.names.slot = slot_name(sync);
    }

    fn recall(&mut self, memory: &Value) {
        if let Ok(earlier) = Names::deserialize(memory) {
            self.names = Names { publication: self.names.publication.take().or(earlier.publication), ..earlier };
        }
    }

    fn memory(&self) -> Value {
        json!(self.names)
    }

    fn discover(&mut self, context: &Context) -> Result<Vec<Stream>> {
        self.feed = None;
        let (is_under_way, mut tables) = (self.has_new_streams(), Vec::new());
        let mut attempt =
            || self.tables(context).map(|(connection, found)| (self.idle, tables) = (Some(connection), found));
        // A first attempt may have a wrong address, but a sync that has been following waits for its server.
        if is_under_way {
            chferry_database::persist(&Halt::new(&context.stop), context, true, || 0, attempt)
        } else {
            attempt()
        }?;
        Ok(tables.iter().map(Table::stream).collect())
    }

    /// What only some syncs need is a warning: a snapshot works without the log, and one table without the others.
    fn check(&mut self, context: &Context) -> Result<()> {
        let (mut connection, mut tables) = self.tables(context)?;
        tables.retain(|table| !table.stream().system);
        let user = &self.connector.settings.user;
        let unreadable: Vec<_> =
            tables.iter().filter_map(|table| table.refusal_to_read(table.columns.iter(), user)).collect();
        if let Some(refusal) = unreadable.first().filter(|_| unreadable.len() == tables.len()) {
            return Err(refusal.clone());
        }
        let obstacles = log::obstacles(&mut connection, &self.connector, &self.names, &tables)?;
        for obstacle in unreadable.iter().chain(&obstacles) {
            context.report(Report::Warning(&format!("{obstacle}; {}", obstacle.hint().unwrap_or_default())));
        }
        Ok(())
    }

    fn read(&mut self, plan: &ReadPlan, output: &dyn Output, context: &Context) -> Result<()> {
        self.feed = None;
        let (logged, queried) = chferry_database::logged_and_queried(plan);
        let session = &Session::new(&self.connector, plan, output, context, self.idle.take())?;
        if logged.is_empty() && session.books.lock().shared.log.is_some() {
            session.warn(&format!(
                "this run does not read the log, so the sync's slot `{}` keeps Postgres's WAL; `chferry drop` frees it",
                self.names.slot
            ));
        }
        let halt = &Halt::new(&context.stop).nested();
        *self.has_newcomers.get_mut() = false;
        let (names, feed, found) = (&self.names, &mut self.feed, &self.has_newcomers);
        let mut sides: Vec<Box<dyn FnOnce() -> Outcome<()> + Send>> = Vec::new();
        if !logged.is_empty() {
            sides.push(Box::new(|| log::read(session, halt, names, &logged, feed)));
            if plan.follow {
                sides.push(Box::new(|| newcomers::watch(session, halt, names, output, found)));
            }
        }
        if !queried.is_empty() {
            sides.push(Box::new(|| queries::read(session, halt, &queried)));
        }
        let outcome = halt.run_all(sides);
        session.show("");
        match outcome {
            Err(Fault::Halted) if plan.follow => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    fn has_new_streams(&self) -> bool {
        self.has_newcomers.load(Ordering::Relaxed)
    }

    fn end_of_exclusive_log(&mut self, context: &Context) -> Result<Option<Value>> {
        Ok(Some(json!(log::present(&mut self.connector.connect(&Halt::new(&context.stop))?)?)))
    }

    fn has_reached(&self, position: &Value, end: &Value) -> bool {
        let place = |place| log::Place::deserialize(place).ok();
        place(&position["log"]).is_none_or(|reached| Some(reached) >= place(end))
    }

    fn stand_down(&mut self, _: &Context) -> Result<()> {
        Ok(self.idle.take().map_or(Ok(()), |mut connection| log::spare_harmed(&mut connection, &self.names))?)
    }

    fn release(&mut self, context: &Context) -> Result<()> {
        self.feed = None;
        Ok(log::release(&self.connector, &self.names, &Halt::new(&context.stop))?)
    }
}

fn slot_name(sync: &str) -> String {
    format!("chferry_{:016x}", xxh3_64(sync.as_bytes()))
}
