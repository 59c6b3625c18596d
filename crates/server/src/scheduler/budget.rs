//! One memory budget, from which each run takes a share for as long as it lasts.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use chferry_core::Stop;

/// The least that a sync works with.
const SMALLEST_SHARE: usize = 16 << 20;
/// How many runs with an end fit beside the continuous ones.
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

impl Budget {
    /// Waits until `bytes` of `total` are free, and calls `waiting` meanwhile. It gives up on `stop`.
    pub fn take(&self, run: i64, bytes: usize, total: usize, stop: &Stop, waiting: impl Fn()) -> Option<Share<'_>> {
        let bytes = bytes.min(total);
        let mut state = self.state.lock();
        state.queue.push_back(run);
        let is_served = loop {
            let fits = state.queue.front() == Some(&run) && state.taken + bytes <= total;
            if fits || stop.is_requested() {
                break fits;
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
