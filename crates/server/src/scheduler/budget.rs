//! One memory budget, from which each run takes a share for as long as it lasts.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use chferry_core::Stop;

/// The least that a sync works with.
const SMALLEST_SHARE: usize = 16 << 20;
/// How many full shares are left beside the continuous runs.
const PASSING_RUNS: usize = 4;

#[derive(Default)]
pub struct Budget {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    taken: usize,
    /// The runs that wait, by id. The first is served first, so that a large share is not passed over for ever.
    queue: VecDeque<i64>,
}

pub struct Share<'a> {
    budget: &'a Budget,
    pub bytes: usize,
}

/// What a run gets unless its sync names a size. A continuous one never gives its share back, so each is counted.
pub fn fair_share(total: usize, continuous: usize) -> usize {
    (total / (continuous + PASSING_RUNS)).max(SMALLEST_SHARE)
}

#[derive(Clone, Copy)]
pub enum Need {
    Exactly(usize),
    /// It makes do with less as the budget fills, so that a few slow runs do not keep the others waiting.
    UpTo(usize),
}

impl Need {
    fn bytes(self, free: usize) -> usize {
        match self {
            Self::Exactly(bytes) => bytes,
            Self::UpTo(bytes) => bytes.min(free / PASSING_RUNS).max(SMALLEST_SHARE),
        }
    }
}

impl Budget {
    /// Waits until enough of `total` is free, and calls `waiting` meanwhile. It gives up on `stop`.
    pub fn take(&self, run: i64, need: Need, total: usize, stop: &Stop, waiting: impl Fn()) -> Option<Share<'_>> {
        let mut state = self.state.lock();
        state.queue.push_back(run);
        let (is_served, bytes) = loop {
            let bytes = need.bytes(total - state.taken).min(total);
            let fits = state.queue.front() == Some(&run) && state.taken + bytes <= total;
            if fits || stop.is_requested() {
                break (fits, bytes);
            }
            waiting();
            self.changed.wait_for(&mut state, Duration::from_millis(200));
        };
        state.queue.retain(|waiting| *waiting != run);
        state.taken += if is_served { bytes } else { 0 };
        self.changed.notify_all();
        is_served.then(|| Share { budget: self, bytes })
    }

    pub fn waiting_runs(&self) -> usize {
        self.state.lock().queue.len()
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.budget.state.lock().taken -= self.bytes;
        self.budget.changed.notify_all();
    }
}
