//! A database as the pipeline sees it.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use chferry_core::source::{Extent, Output, ReadPlan, Source, Stream};
use chferry_core::{Context, Error, Report, Result};

use super::{Books, Database, Obstacles, Outcome, Session, log, queries};
use crate::fault::persist;
use crate::{Fault, Halt};

pub struct DatabaseSource<D> {
    pub database: D,
    has_newcomers: AtomicBool,
}

impl<D> DatabaseSource<D> {
    pub fn new(database: D) -> Self {
        Self { database, has_newcomers: AtomicBool::new(false) }
    }
}

impl<D: Database> Source for DatabaseSource<D> {
    fn address(&self) -> String {
        self.database.address()
    }

    fn discover(&mut self, context: &Context) -> Result<Vec<Stream>> {
        let (halt, mut streams) = (&Halt::new(&context.stop), Vec::new());
        let mut attempt = || self.database.discover(halt).map(|found| streams = found);
        // A first attempt may have a wrong address, but a sync that has been following waits for its server.
        if self.has_new_streams() { persist(halt, context, true, || 0, attempt) } else { attempt() }?;
        Ok(streams)
    }

    /// What only some syncs need is a warning: a snapshot works without the log, and one table without the others.
    fn check(&mut self, context: &Context) -> Result<()> {
        self.check_for_log(context).map(|lacks| warn_of(&lacks, context))
    }

    fn check_for_log(&mut self, context: &Context) -> Result<Vec<Error>> {
        let Obstacles { log_lacks, others } = self.database.obstacles(&Halt::new(&context.stop))?;
        warn_of(&others, context);
        Ok(log_lacks)
    }

    fn read(&mut self, plan: &ReadPlan, output: &dyn Output, context: &Context) -> Result<()> {
        let (logged, queried): (Vec<_>, Vec<_>) = (0..plan.streams.len()).partition(|stream| reads_log(plan, *stream));
        let books = Mutex::new(Books::<D>::open(plan, output, context)?);
        let session = &Session { database: &self.database, plan, context, books, output };
        let halt = &Halt::new(&context.stop).nested();
        self.has_newcomers.store(false, Ordering::Relaxed);
        let mut sides: Vec<Box<dyn FnOnce() -> Outcome<(), D> + Send>> = Vec::new();
        if !logged.is_empty() {
            sides.push(Box::new(|| log::read(session, halt, &logged, &self.has_newcomers)));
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
}

/// Otherwise the stream is read by queries.
pub fn reads_log(plan: &ReadPlan, stream: usize) -> bool {
    let stream = &plan.streams[stream];
    stream.stream.cursor.is_none() && (plan.follow || stream.extent == Extent::New)
}

fn warn_of(obstacles: &[Error], context: &Context) {
    for obstacle in obstacles {
        context.report(Report::Warning(&format!("{obstacle}; {}", obstacle.hint().unwrap_or_default())));
    }
}
