//! Work on several threads.

use parking_lot::{Condvar, Mutex};

use chferry_core::Result;

use crate::api::Api;

/// Runs `work` on each item, on up to `threads` threads. The first error cancels all calls to the cluster.
pub(super) fn each<T: Send>(
    api: &Api<'_>,
    threads: usize,
    items: Vec<T>,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let threads = threads.min(items.len());
    let items = Mutex::new(items.into_iter());
    let run = || {
        let next = || items.lock().next();
        std::iter::from_fn(next).try_for_each(&work).map_err(|error| api.give_up(error))
    };
    std::thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(run)).collect();
        let own = run();
        others.into_iter().map(|thread| thread.join().expect("a reader does not panic")).fold(own, Result::and)
    })
}

/// Bounds how many shards are read at once, whichever streams they belong to.
pub(super) struct Slots {
    free: Mutex<usize>,
    freed: Condvar,
}

impl Slots {
    pub fn new(count: usize) -> Self {
        Self { free: Mutex::new(count), freed: Condvar::new() }
    }

    pub fn holding_one<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut free = self.free.lock();
        self.freed.wait_while(&mut free, |free| *free == 0);
        *free -= 1;
        drop(free);
        let result = work();
        *self.free.lock() += 1;
        self.freed.notify_one();
        result
    }
}
