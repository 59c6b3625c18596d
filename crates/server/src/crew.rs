//! What pools, views and jobs share: threads that end with their resource, and the way to their destination.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use chferry_api::destination::Destination;
use chferry_core::{Context, Error, Result, Stop};
use chferry_pipeline::Session;
use chferry_pools::Refusal;

use crate::{App, Problem, Reply};

/// One resource's threads. Whoever keeps it must tell it to stop when the server does.
#[derive(Default)]
pub struct Crew {
    pub stop: Stop,
    ended: Mutex<Vec<Stop>>,
}

impl Crew {
    pub fn spawn(
        &self,
        app: &Arc<App>,
        name: &str,
        work: impl FnOnce(&Arc<App>, &Context) + Send + 'static,
    ) -> Result<()> {
        let (context, ended) = (Context { stop: self.stop.clone(), ..app.context() }, Stop::default());
        let tell = ended.clone();
        app.spawn_worker(name, move |app| {
            work(app, &context);
            tell.request();
        })?;
        self.ended.lock().push(ended);
        Ok(())
    }

    /// Returns once its threads have ended.
    pub fn dismiss(&self) {
        self.stop.request();
        for ended in self.ended.lock().iter() {
            while !ended.wait(Duration::from_hours(1)) {}
        }
    }
}

impl App {
    /// Runs `farewell` when the server stops, which waits for it.
    pub(crate) fn at_stop(self: &Arc<Self>, farewell: impl FnOnce(&Arc<Self>) + Send + 'static) -> Result<()> {
        self.spawn_worker("farewell", |app| {
            while !app.stop.wait(Duration::from_hours(1)) {}
            farewell(app);
        })
    }

    /// The database of a destination that is one server.
    pub(crate) fn database_of(&self, destination: &str) -> Reply<String> {
        self.destination(destination)?;
        let found: Destination = self.find(destination)?;
        if found.cluster.is_some() {
            return Err(Problem::invalid(
                "destination",
                "pools, views and jobs do not work on a destination with `cluster`",
            )
            .with_hint("add a destination for one of its nodes, without `cluster`"));
        }
        Ok(found.database)
    }

    /// For a request, which does not wait for ClickHouse to come back.
    pub(crate) fn session(&self, destination: &str) -> Reply<Session> {
        Ok(Session::open(&self.destination(destination)?, &self.context(), false)?)
    }

    /// For a worker, which does. `complain` hears of each failure to log in. `None` once a stop is requested.
    pub(crate) fn patient_session(
        &self,
        destination: &str,
        context: &Context,
        complain: impl Fn(Error),
    ) -> Option<Session> {
        loop {
            match self.destination(destination).map_err(Error::from).and_then(|it| Session::open(&it, context, true)) {
                Ok(session) => return Some(session),
                Err(error) => complain(error),
            }
            if context.stop.wait(Duration::from_secs(1)) {
                return None;
            }
        }
    }
}

impl From<Refusal> for Problem {
    fn from(Refusal { field, error }: Refusal) -> Self {
        field.iter().fold(error.into(), |problem: Self, field| problem.in_field(field))
    }
}
