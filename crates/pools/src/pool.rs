//! A pool at work: its queue, and the sync that runs whenever that has events.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

use chferry_core::{Context, Error, Report, Result};
use chferry_pipeline::{Destination, Session};

use crate::Blueprint;
use crate::delivery::QueueSource;
use crate::queue::{Place, Queue};

const LOOK_INTERVAL: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct OpenPool {
    pub queue: Queue,
    blueprint: RwLock<Arc<Blueprint>>,
    trouble: Mutex<Option<String>>,
}

impl OpenPool {
    /// It needs a thread for [`Queue::keep_writing`], and one for [`Self::keep_delivering`].
    pub fn open(folder: &Path, blueprint: Blueprint, context: &Context) -> Result<Self> {
        Ok(Self {
            queue: Queue::open(folder, context)?,
            blueprint: RwLock::new(Arc::new(blueprint)),
            trouble: Mutex::default(),
        })
    }

    pub fn blueprint(&self) -> Arc<Blueprint> {
        self.blueprint.read().clone()
    }

    /// Every event that is received from now on fills the columns of `blueprint`.
    pub fn redraw(&self, blueprint: Blueprint) {
        *self.blueprint.write() = Arc::new(blueprint);
    }

    /// Why events are not being delivered.
    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }

    /// Waits until the events that are on disk now are in the table. False if `gives_up` comes first.
    pub fn drain(&self, gives_up: impl Fn() -> bool) -> bool {
        let end = self.queue.progress().0.offset;
        loop {
            let is_drained = self.queue.wait_until(LOOK_INTERVAL, |_, delivered| delivered.offset >= end);
            if is_drained || gives_up() {
                return is_drained;
            }
        }
    }

    /// Delivers until a stop is requested. `destination` is asked anew for each run, since it can be edited.
    /// `memory` is the whole process's budget.
    pub fn keep_delivering(
        self: &Arc<Self>,
        destination: impl Fn() -> Result<Destination>,
        memory: usize,
        context: &Context,
    ) {
        let (context, mut pause) = (self.watching(context), Duration::ZERO);
        let has_events = |accepted: Place, delivered: Place| accepted.offset > delivered.offset;
        while !context.stop.wait(pause) {
            if !self.queue.wait_until(LOOK_INTERVAL, has_events) {
                continue;
            }
            let started = Instant::now();
            pause = match destination().and_then(|destination| self.deliver(&destination, memory, &context)) {
                Ok(()) => Duration::ZERO,
                Err(error) => {
                    let hint = error.hint().map(|hint| format!("; {hint}")).unwrap_or_default();
                    if !context.stop.is_requested() {
                        context.report(Report::Warning(&format!("{error}{hint}")));
                    }
                    let earlier = if started.elapsed() > LONGEST_PAUSE { Duration::ZERO } else { pause };
                    (earlier * 2).clamp(LOOK_INTERVAL / 2, LONGEST_PAUSE)
                }
            };
        }
    }

    /// Removes the pool's position from ClickHouse, once it delivers no more.
    pub fn forget(self: &Arc<Self>, destination: &Destination, context: &Context) -> Result<()> {
        let mut source = QueueSource { pool: self, blueprint: self.blueprint(), memory: 0 };
        let id = source.spec().id;
        chferry_pipeline::forget(&mut source, &id, destination, context).map(drop)
    }

    pub(crate) fn mark_delivered(&self, place: Place) {
        *self.trouble.lock() = None;
        self.queue.mark_delivered(place);
    }

    fn deliver(self: &Arc<Self>, destination: &Destination, memory: usize, context: &Context) -> Result<()> {
        let mut source = QueueSource { pool: self, blueprint: self.blueprint(), memory };
        let session = Session::open(destination, context, true)?;
        source.blueprint.ensure_table(&session).map_err(|refusal| -> Error { refusal.error })?;
        let spec = source.spec();
        chferry_pipeline::sync(&mut source, &spec, destination, context)?;
        // So that delivered events do not linger on this disk.
        self.queue.end_segment();
        self.queue.tidy()
    }

    /// Keeps the latest warning as the pool's trouble, and passes it on unless it is a repeat.
    fn watching(self: &Arc<Self>, context: &Context) -> Context {
        let (pool, reporter) = (self.clone(), context.reporter.clone());
        let watch = move |report: Report<'_>| match report {
            // The door lets in no value that would have to be rescued.
            Report::Warning(message) if message.contains("ADD COLUMN `__rescued`") => {}
            Report::Warning(message) => {
                if pool.trouble.lock().replace(message.into()).is_none_or(|earlier| earlier != message) {
                    reporter.report(Report::Warning(&format!("pool {}: {message}", pool.blueprint().table)));
                }
            }
            report => reporter.report(report),
        };
        Context { stop: context.stop.clone(), reporter: Arc::new(watch) }
    }
}
