//! Chunks of one input, worked on by every core and handed on in order.

use std::num::NonZeroUsize;

use parking_lot::{Condvar, Mutex};

use crate::{Error, Result};

/// Runs `workers` threads. Each makes its own state with `start`; then, until `next` returns false, fills that state
/// with the next chunk (one thread at a time) and runs `work` on it (all threads at once). What `work` does after
/// [`Turn::wait`] happens in the order of the chunks, one at a time.
///
/// A chunk stays with one thread from reading to handing on, so it is never copied and stays in that core's cache.
/// Errors count in order too: every chunk before a failed one is handed on, and none after it.
pub fn in_order<W>(
    workers: NonZeroUsize,
    start: impl Fn() -> W + Sync,
    next: impl FnMut(&mut W) -> Result<bool> + Send,
    work: impl Fn(&mut W, &Turn<'_>) -> Result<()> + Sync,
) -> Result<()> {
    let reader = Mutex::new((Some(next), 0));
    let queue = Queue::default();
    let run = || {
        let mut state = start();
        loop {
            let (number, filled) = {
                let (next, count) = &mut *reader.lock();
                let Some(fill) = next.as_mut().filter(|_| queue.state.lock().failure.is_none()) else { return };
                let filled = fill(&mut state);
                if !matches!(filled, Ok(true)) {
                    *next = None;
                }
                *count += 1;
                (*count - 1, filled)
            };
            let turn = Turn { queue: &queue, number };
            turn.finish(filled.and_then(|filled| if filled { work(&mut state, &turn) } else { Ok(()) }));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..workers.get() {
            scope.spawn(run);
        }
        run();
    });
    queue.state.into_inner().failure.map_or(Ok(()), Err)
}

/// A chunk's place in the order.
pub struct Turn<'a> {
    queue: &'a Queue,
    number: u64,
}

#[derive(Default)]
struct Queue {
    state: Mutex<QueueState>,
    moved: Condvar,
}

#[derive(Default)]
struct QueueState {
    serving: u64,
    failure: Option<Error>,
}

impl Turn<'_> {
    /// Returns once every earlier chunk is done, with an error if one of them failed. The turn then lasts until
    /// `work` returns, so calling this again is cheap.
    pub fn wait(&self) -> Result<()> {
        let mut state = self.queue.state.lock();
        self.queue.moved.wait_while(&mut state, |state| state.serving != self.number && state.failure.is_none());
        state.failure.clone().map_or(Ok(()), Err)
    }

    fn finish(&self, outcome: Result<()>) {
        if self.wait().is_ok() {
            let mut state = self.queue.state.lock();
            state.serving += 1;
            state.failure = outcome.err();
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.queue.state.lock().failure = Some(Error::new("a worker thread failed"));
        }
        self.queue.moved.notify_all();
    }
}
