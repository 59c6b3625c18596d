//! Chunks into batches on every core, and batches and checkpoints to the output in order.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use chferry_core::parallel::{Turn, in_order};
use chferry_core::source::{Checkpoint, Output, ReadPlan, StreamPlan};
use chferry_core::{Result, Rows};
use parking_lot::{Mutex, MutexGuard};

use crate::chunk::{Chunk, Decoded};
use crate::chunker::CHUNK_BYTES;
use crate::progress::{Ledger, Mark, MarkId};
use crate::session::Session;

/// The only stream.
const STREAM: usize = 0;
/// A chunk, its index, its columns and their copy, when the records are at their sparsest.
const WORKER_BYTES: usize = 16 << 20;
/// A position holds every file, so it is given only after about as much input as it costs to write.
const BYTES_PER_MARK: usize = 16 << 10;
const FREE_MARKS: usize = 16;
/// With nothing new, a checkpoint this often shows that the source is alive.
const SIGN_OF_LIFE: Duration = Duration::from_secs(2);

/// Gives chunks, one at a time.
pub trait Supply: Send {
    /// `None` when there are no more.
    fn next(&mut self, chunk: &mut Chunk) -> Result<Option<Cover>>;
}

/// What can be promised once a chunk has been handed on.
#[derive(Default)]
pub enum Cover {
    #[default]
    Nothing,
    /// The rows stand, but there is no place to go on from.
    Rows,
    Mark(MarkId, Mark),
}

pub struct Delivery<'a> {
    stream: &'a StreamPlan,
    output: &'a dyn Output,
    session: &'a Session<'a>,
    workers: NonZeroUsize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    ledger: Ledger,
    may_restart: bool,
    /// The input will be read again, so the rest is only decoded for its types.
    is_rehearsing: bool,
    /// The ledger has changed since the last checkpoint.
    is_dirty: bool,
    /// Rows were handed on that the ledger does not cover.
    is_ahead: bool,
    bytes_since_checkpoint: usize,
    last_sign_of_life: Option<Instant>,
}

struct Worker<'a> {
    chunk: Chunk,
    cover: Cover,
    rows: Rows,
    /// Held while the chunk is far larger than usual: only one may be.
    oversize: Option<MutexGuard<'a, ()>>,
}

impl<'a> Delivery<'a> {
    pub fn new(plan: &'a ReadPlan, ledger: Ledger, output: &'a dyn Output, session: &'a Session<'a>) -> Self {
        let stream = &plan.streams[STREAM];
        let workers = plan.workers.min(NonZeroUsize::new(plan.memory / WORKER_BYTES).unwrap_or(NonZeroUsize::MIN));
        let state = State { ledger, may_restart: stream.can_restart, ..State::default() };
        Self { stream, output, session, workers, state: Mutex::new(state) }
    }

    pub fn ledger(&mut self) -> &mut Ledger {
        &mut self.state.get_mut().ledger
    }

    /// Hands on all that `supply` has.
    pub fn drain(&self, supply: &mut impl Supply) -> Result<()> {
        let gate = Mutex::new(());
        let new_rows = || Rows::new(self.stream.shape.clone());
        in_order(
            self.workers,
            || Worker { chunk: Chunk::default(), cover: Cover::Nothing, rows: new_rows(), oversize: None },
            |worker| {
                drop(gate.lock());
                let Some(cover) = supply.next(&mut worker.chunk)? else { return Ok(false) };
                worker.cover = cover;
                worker.oversize = (worker.chunk.buffer.len() > 2 * CHUNK_BYTES).then(|| gate.lock());
                Ok(true)
            },
            |worker, turn| {
                let oversize = worker.oversize.take();
                let handed_on = self.hand_on(worker, turn);
                if oversize.is_some() {
                    (worker.chunk, worker.rows) = (Chunk::default(), new_rows());
                }
                handed_on
            },
        )
    }

    fn hand_on(&self, worker: &mut Worker<'_>, turn: &Turn<'_>) -> Result<()> {
        worker.chunk.decode(&mut worker.rows, Some(turn), self.session, |decoded| {
            let mut state = self.state.lock();
            state.is_rehearsing |= state.may_restart && self.stream.shape.is_spelling_lost();
            if state.is_rehearsing {
                return Ok(());
            }
            state.is_ahead = true;
            match decoded {
                Decoded::Batch(batch) => self.output.batch(STREAM, batch),
                Decoded::Truncate(change) => self.output.truncate(STREAM, change),
            }
        })?;
        turn.wait()?;
        self.session.attention.lock().drain(..).for_each(|message| self.output.ask_attention(message));
        let state = &mut *self.state.lock();
        state.bytes_since_checkpoint += if worker.chunk.document.is_some() { worker.chunk.length } else { 0 };
        match std::mem::take(&mut worker.cover) {
            _ if state.is_rehearsing => Ok(()),
            Cover::Rows if std::mem::take(&mut state.is_ahead) => self.output.checkpoint(Checkpoint::of(STREAM, None)),
            Cover::Rows => self.give_sign_of_life(state),
            Cover::Nothing => Ok(()),
            Cover::Mark(id, mark) => {
                state.is_dirty |= state.ledger.marks.get(&id) != Some(&mark);
                state.ledger.marks.insert(id, mark);
                state.is_ahead = false;
                let cost = state.ledger.marks.len().saturating_sub(FREE_MARKS) * BYTES_PER_MARK;
                if state.bytes_since_checkpoint >= cost { self.give_position(state) } else { Ok(()) }
            }
        }
    }

    /// Gives the position, if it is new and covers exactly the rows so far.
    pub fn checkpoint(&self) -> Result<()> {
        let state = &mut self.state.lock();
        if state.is_dirty { self.give_position(state) } else { self.give_sign_of_life(state) }
    }

    fn give_sign_of_life(&self, state: &mut State) -> Result<()> {
        let last = state.last_sign_of_life.get_or_insert_with(Instant::now);
        if last.elapsed() < SIGN_OF_LIFE || state.is_ahead || state.is_rehearsing {
            return Ok(());
        }
        *last = Instant::now();
        self.output.checkpoint(Checkpoint::of(STREAM, None))
    }

    fn give_position(&self, state: &mut State) -> Result<()> {
        if !state.is_dirty || state.is_ahead || state.is_rehearsing {
            return Ok(());
        }
        (state.is_dirty, state.bytes_since_checkpoint) = (false, 0);
        self.output.checkpoint(Checkpoint::of(STREAM, Some(state.ledger.position(self.session))))
    }

    /// Withdraws everything, because the input has changed.
    pub fn restart(&mut self) -> Result<()> {
        let state = self.state.get_mut();
        *state = State { may_restart: state.may_restart, ..State::default() };
        *self.session.past.lock() = Default::default();
        self.output.restart(STREAM)
    }

    /// Withdraws everything if a column has become text after it had given values; true if so. All types are known
    /// by then, so this happens only once.
    pub fn restart_for_spelling(&mut self) -> Result<bool> {
        let state = self.state.get_mut();
        if !std::mem::take(&mut state.may_restart) || !self.stream.shape.is_spelling_lost() {
            return Ok(false);
        }
        self.restart().map(|()| true)
    }

    pub fn complete(&mut self, keeps_position: bool) -> Result<()> {
        let state = self.state.get_mut();
        (state.is_dirty, state.is_ahead) = (false, false);
        self.session.past.lock().warn_if_all_were_skipped(self.session);
        self.output.complete(STREAM, keeps_position.then(|| state.ledger.position(self.session)))
    }
}
