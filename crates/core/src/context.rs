//! What a run shares with whoever started it: a way to stop it, and a way to watch it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

#[derive(Clone)]
pub struct Context {
    pub stop: Stop,
    pub reporter: Arc<dyn Reporter>,
}

impl Context {
    /// A context that nobody watches.
    pub fn silent() -> Self {
        Self { stop: Stop::default(), reporter: Arc::new(|_: Report<'_>| {}) }
    }

    pub fn report(&self, report: Report<'_>) {
        self.reporter.report(report);
    }
}

/// Receives progress from any thread. It must return quickly.
pub trait Reporter: Send + Sync {
    fn report(&self, report: Report<'_>);
}

impl<F: Fn(Report<'_>) + Send + Sync> Reporter for F {
    fn report(&self, report: Report<'_>) {
        self(report);
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Report<'a> {
    /// What is going on now, such as "installing the connector"; it replaces the one before. Empty ends it.
    Activity(&'a str),
    /// Input bytes read so far, of how many if that is known.
    Input { read: u64, total: Option<u64> },
    /// The source expects to give this many rows in all.
    ExpectedRows(u64),
    /// This many more rows were taken from the source.
    Rows(u64),
    /// The destination has stored this many more rows, rescued values and rejected records, with their checkpoint.
    Stored { rows: u64, rescued: u64, rejected: u64 },
    /// A following sync's tables have all that the source had a moment ago.
    CaughtUp,
    /// Something that the user should read.
    Warning(&'a str),
    /// Detail for `--verbose`.
    Detail(&'a str),
}

/// A request to finish early, shared by clones.
#[derive(Clone, Default)]
pub struct Stop(Arc<(Mutex<bool>, Condvar)>);

impl Stop {
    pub fn request(&self) {
        *self.0.0.lock() = true;
        self.0.1.notify_all();
    }

    /// Requests the stop when the result is dropped, which a panic does too.
    pub fn on_drop(&self) -> StopOnDrop {
        StopOnDrop(self.clone())
    }

    pub fn is_requested(&self) -> bool {
        *self.0.0.lock()
    }

    /// Sleeps for `duration` unless a stop comes first, and says whether one was requested.
    pub fn wait(&self, duration: Duration) -> bool {
        let mut requested = self.0.0.lock();
        self.0.1.wait_while_for(&mut requested, |requested| !*requested, duration);
        *requested
    }
}

pub struct StopOnDrop(Stop);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.request();
    }
}
