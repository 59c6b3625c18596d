//! The source as the pipeline sees it: the shared flow of a read, and what a sync holds at Postgres between reads.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use chferry_core::source::{Output, ReadPlan, Source, Stream};
use chferry_core::{Context, Error, Report, Result};
use chferry_database::engine::{DatabaseSource, reads_log};

use crate::client::{Connector, Settings};
use crate::database::Postgres;
use crate::fault::Halt;
use crate::log::{self, Names, Place, Tap};

#[derive(clap::Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[command(next_help_heading = "Postgres", about = None, long_about = None)]
#[serde(default)]
pub struct PostgresOptions {
    /// Read changes through this existing publication [default: one that the sync creates and owns]
    #[arg(long, value_name = "NAME")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub publication: Option<String>,
}

pub struct PostgresSource(DatabaseSource<Postgres>);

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
        Ok(Self(DatabaseSource::new(Postgres { connector: Connector::new(settings), names, tap: Tap::default() })))
    }
}

impl Source for PostgresSource {
    fn address(&self) -> String {
        self.0.address()
    }

    fn identify(&mut self, sync: &str) {
        self.0.database.names.slot = slot_name(sync);
    }

    fn recall(&mut self, memory: &Value) {
        let names = &mut self.0.database.names;
        if let Ok(earlier) = Names::deserialize(memory) {
            *names = Names { publication: names.publication.take().or(earlier.publication), ..earlier };
        }
    }

    fn memory(&self) -> Value {
        json!(self.0.database.names)
    }

    fn discover(&mut self, context: &Context) -> Result<Vec<Stream>> {
        self.0.database.tap.close();
        self.0.discover(context)
    }

    fn check(&mut self, context: &Context) -> Result<()> {
        self.0.check(context)
    }

    fn check_for_log(&mut self, context: &Context) -> Result<Vec<Error>> {
        self.0.check_for_log(context)
    }

    fn read(&mut self, plan: &ReadPlan, output: &dyn Output, context: &Context) -> Result<()> {
        let stored = plan.shared_position.as_ref().and_then(|shared| place(&shared["log"]));
        if stored.is_some() && !(0..plan.streams.len()).any(|stream| reads_log(plan, stream)) {
            context.report(Report::Warning(&format!(
                "this run does not read the log, so the sync's slot `{}` keeps Postgres's WAL; `chferry drop` frees it",
                self.0.database.names.slot
            )));
        }
        self.0.database.tap = Tap::new(stored.map(|place| place.lsn));
        let outcome = self.0.read(plan, output, context);
        if outcome.is_err() && !context.stop.is_requested() {
            self.0.database.tap.close();
        }
        outcome
    }

    fn has_new_streams(&self) -> bool {
        self.0.has_new_streams()
    }

    fn end_of_exclusive_log(&mut self, context: &Context) -> Result<Option<Value>> {
        Ok(Some(json!(self.0.database.connector.with(&Halt::new(&context.stop), log::present)?)))
    }

    fn has_reached(&self, position: &Value, end: &Value) -> bool {
        place(&position["log"]).is_none_or(|reached| Some(reached) >= place(end))
    }

    /// Without the connection of discovery, it was discovery that was refused.
    fn stand_down(&mut self, context: &Context) -> Result<()> {
        let Postgres { connector, names, .. } = &self.0.database;
        let connection = connector.take_idle(&Halt::new(&context.stop));
        Ok(connection.map_or(Ok(()), |mut connection| log::spare_harmed(&mut connection, names))?)
    }

    fn release(&mut self, context: &Context) -> Result<()> {
        let Postgres { connector, names, tap } = &self.0.database;
        tap.close();
        Ok(log::release(connector, names, &Halt::new(&context.stop))?)
    }
}

fn slot_name(sync: &str) -> String {
    format!("chferry_{:016x}", xxh3_64(sync.as_bytes()))
}

fn place(stored: &Value) -> Option<Place> {
    Place::deserialize(stored).ok()
}
