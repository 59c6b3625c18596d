//! Syncs, by name. `scheduler` runs them.

mod names;
mod options;
mod routes;
mod tables;
pub mod verify;

use std::sync::Arc;

use serde_json::Value;

use chferry_api::destination::Destination;
use chferry_api::source::Source;
use chferry_api::sync::{Sync, SyncStatus};
use chferry_core::source::Source as Reader;
use chferry_pipeline::SyncSpec;

use crate::resource::{Resource, keep_blank};
use crate::scheduler::{self, Schedule};
use crate::{App, Problem, Reply, destinations, sources};
pub use options::Options;
pub use routes::routes;
use tables::Fate;
pub use tables::leave_destination;

/// For one sync, which shares the process with the others.
const MOST_THREADS: usize = 256;

/// A sync as the pipeline takes it.
pub struct Ends {
    pub source: Box<dyn Reader>,
    /// See [`sources::origin`].
    pub origin: String,
    pub spec: SyncSpec,
    pub destination: chferry_pipeline::Destination,
}

impl App {
    pub(crate) fn ends_of(self: &Arc<Self>, sync: &Sync) -> Reply<Ends> {
        let options = self.options.parse(&sync.options)?;
        let stored: Source = self.find(&sync.source)?;
        let source = self.open_source(&stored, &options.matches).map_err(|error| self.options.reword(error))?;
        let origin = sources::origin(&stored, &*source);
        let destination: Destination = self.find(&sync.destination)?;
        let mut spec = SyncSpec { is_whole: true, follow: follows(sync), ..options.spec };
        spec.id.name = Some(names::identity(self, &sync.name)?);
        spec.choices.cluster = spec.choices.cluster.or(destination.cluster.clone());
        Ok(Ends { source, origin, spec, destination: self.reach(&destination)? })
    }
}

/// Whether its runs go on until they are stopped.
pub fn follows(sync: &Sync) -> bool {
    sync.schedule.as_deref() == Some(Schedule::CONTINUOUS) || sync.options.contains_key("follow")
}

/// A source or a destination that only has another name is the same end.
fn has_same_ends(app: &App, old: &Sync, new: &Sync) -> Reply<bool> {
    let source = |sync: &Sync| app.find(&sync.source).map(|source: Source| (source.url, source.config));
    Ok(old.options.get("into") == new.options.get("into")
        && source(old)? == source(new)?
        && destinations::is_same_place(&app.find(&old.destination)?, &app.find(&new.destination)?))
}

impl Resource for Sync {
    const KIND: &str = "syncs";
    const SECRETS: &[&str] = &["/notify_url"];
    const REFERENCES: &[(&str, &str)] = &[("source", Source::KIND), ("destination", Destination::KIND)];
    type Status = SyncStatus;

    fn validate(&mut self, _: Option<&Self>, app: &App) -> Reply<()> {
        self.schedule.take_if(|schedule| schedule.is_empty());
        self.notify_url.take_if(|url| url.is_empty());
        if self.schedule.as_deref().map(Schedule::parse).transpose()?.is_some_and(|it| it.first().is_none()) {
            return Err(Problem::invalid("schedule", "that time never comes"));
        }
        if self.notify_url.as_deref().is_some_and(|url| !scheduler::can_notify(url)) {
            return Err(Problem::invalid("notify_url", "expected an http:// or https:// URL"));
        }
        let options = app.options.parse(&self.options)?;
        self.options = options.fields;
        if options
            .spec
            .id
            .into
            .as_deref()
            .is_some_and(|into| into.is_empty() || into.starts_with('.') || into.ends_with('.'))
        {
            return Err(Problem::invalid("into", "write DB or DB.TABLE"));
        }
        if options.spec.parallel.is_some_and(|threads| threads.get() > MOST_THREADS) {
            return Err(Problem::invalid("parallel", format_args!("give at most {MOST_THREADS}")));
        }
        if options.spec.memory.is_some_and(|memory| memory > app.settings.memory) {
            return Err(Problem::invalid("memory", "it is more than the server has for all syncs")
                .with_hint("ask for less, or raise the --memory of `chferry serve`"));
        }
        if follows(self) && options.spec.choices.mode == Some(chferry_pipeline::Mode::Overwrite) {
            return Err(Problem::invalid("mode", "an overwrite cannot be continuous")
                .with_hint("give it an interval, or choose another mode"));
        }
        Ok(())
    }

    fn saving(&mut self, old: Option<&Self>, app: &Arc<App>) -> Reply<()> {
        app.ends_of(self).map_err(|mut problem| {
            let blamed = self.options.keys().find(|field| problem.detail.starts_with(&format!("`{field}`")));
            problem.field = blamed.cloned();
            problem
        })?;
        match old {
            None => names::reserve(app, &self.name),
            Some(old) if has_same_ends(app, old, self)? => Ok(()),
            // Its positions are of no use between other ends, and what it holds at the source must not stay behind.
            Some(old) => tables::retire(app, old, Fate::KeepTables),
        }
    }

    fn saved(&self, _: Option<&Self>, app: &Arc<App>) -> Reply<()> {
        scheduler::plan(app, self)
    }

    fn deleting(&self, drop_data: bool, app: &Arc<App>) -> Reply<()> {
        tables::retire(app, self, if drop_data { Fate::DropTables } else { Fate::KeepTables })?;
        scheduler::remove(app, &self.name).and_then(|()| names::forget(app, &self.name))
    }

    fn abandoning(&self, app: &Arc<App>) -> Reply<()> {
        tables::retire(app, self, Fate::Abandon)?;
        scheduler::remove(app, &self.name).and_then(|()| names::forget(app, &self.name))
    }

    fn status(&self, app: &App, _: &str) -> Reply<SyncStatus> {
        Ok(SyncStatus { has_notify_url: self.notify_url.is_some(), ..app.scheduler.status(&self.name) })
    }

    fn keep_secrets(new: &mut Value, old: &Value) {
        if new.get("notify_url") != Some(&Value::Null) {
            keep_blank(Self::SECRETS, new, old);
        }
    }
}
