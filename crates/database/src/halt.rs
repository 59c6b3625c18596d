//! Stopping threads that work together.

use std::time::{Duration, Instant};

use chferry_core::Stop;

use crate::{Fault, Outcome, Refusal};

pub struct Halted;

/// Ends work when any of several stops is requested.
#[derive(Clone)]
pub struct Halt(Vec<Stop>);

impl Halt {
    pub fn new(stop: &Stop) -> Self {
        Self(vec![stop.clone()])
    }

    /// A halt that follows this one, and can also be requested without touching it.
    pub fn nested(&self) -> Self {
        Self(self.0.iter().cloned().chain([Stop::default()]).collect())
    }

    pub fn request(&self) {
        self.0.last().into_iter().for_each(Stop::request);
    }

    pub fn check(&self) -> Result<(), Halted> {
        if self.0.iter().any(Stop::is_requested) { Err(Halted) } else { Ok(()) }
    }

    pub fn sleep(&self, duration: Duration) -> Result<(), Halted> {
        let end = Instant::now() + duration;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.check()?;
            std::thread::sleep(left.min(Duration::from_millis(25)));
        }
        self.check()
    }

    /// Runs `jobs` side by side. The first to fail halts the others, and its fault is the result.
    pub fn run_all<R: Refusal, J: FnOnce() -> Outcome<(), R> + Send>(
        &self,
        jobs: impl IntoIterator<Item = J>,
    ) -> Outcome<(), R> {
        let faults = parking_lot::Mutex::new(Vec::new());
        std::thread::scope(|scope| {
            for job in jobs {
                scope.spawn(|| {
                    if let Err(fault) = job() {
                        faults.lock().push(fault);
                        self.request();
                    }
                });
            }
        });
        let gravity = |fault: &Fault<R>| (matches!(fault, Fault::Halted), fault.may_pass());
        faults.into_inner().into_iter().min_by_key(gravity).map_or(Ok(()), Err)
    }
}
