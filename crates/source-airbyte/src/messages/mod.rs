//! Airbyte messages, from any input, into batches and events: decoded on every core and handed on in order.

mod decoder;
mod envelope;
mod lines;
mod segment;
mod spellings;
mod targets;

use std::num::NonZeroUsize;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use chferry_core::{Batch, Result, parallel};
use parking_lot::Mutex;
use serde_json::Value;

use decoder::Decoder;
pub use envelope::{member, state_outline};
use lines::CHUNK_BYTES;
pub use lines::{Arrival, Chunk, Input, Lines};
use segment::Page;
pub use targets::{Target, Targets};

/// With many streams in each chunk, chunks grow so that a batch still comes from about this much text.
const BYTES_PER_BATCH: usize = 16 << 10;
const LARGEST_CHUNK: usize = 8 << 20;

pub enum Event<'a> {
    Batch(usize, Batch),
    /// It follows every earlier record of its streams, and no later one.
    Advance(Advance),
    UnreadableState,
    /// The source nulled or cut this many values.
    Changed {
        stream: usize,
        values: u64,
    },
    /// These three come only from [relayed](Targets::relayed) messages. This many more records of the stream stand
    /// before the next state.
    Counted {
        stream: usize,
        records: u64,
    },
    /// A whole STATE message, which has an [outline](state_outline). Its advance, or that of a later state, may still
    /// be to come.
    State(&'a [u8]),
    /// Advances have covered every state so far.
    Covered,
    /// A line that is neither a record nor a state.
    Other(&'a [u8]),
}

/// What one state says: new positions of streams, and perhaps one that they share.
pub struct Advance {
    pub streams: Vec<(usize, Value)>,
    pub shared: Option<Value>,
}

/// Turns the body of a STATE message into positions, if it has any. It is called out of order.
pub type Interpret<'a> = &'a (dyn Fn(&Value) -> Option<Advance> + Sync);

pub trait Feed: Send {
    /// As [`Lines::next`]. `alive` says whether a record or a state was seen since the last call.
    fn next(&mut self, chunk: &mut Chunk, alive: bool) -> Result<Arrival>;
}

pub struct Reader<'a> {
    pub targets: &'a Targets,
    pub interpret: Interpret<'a>,
    pub workers: NonZeroUsize,
    pub memory: usize,
}

impl Reader<'_> {
    pub fn read(&self, feed: &mut impl Feed, handle: impl FnMut(Event<'_>) -> Result<()> + Send) -> Result<()> {
        // A worker holds its chunk, the columns made from it with room to grow, and a batch.
        let largest_chunk = (self.memory / self.workers.get() / 8).clamp(CHUNK_BYTES, LARGEST_CHUNK);
        let handle = Mutex::new(handle);
        let (alive, failed) = (AtomicBool::new(false), AtomicBool::new(false));
        parallel::in_order(
            self.workers,
            || (Chunk::default(), Decoder::new(self.targets)),
            |(chunk, _)| {
                // Another worker's failure must not wait for a silent input.
                while !failed.load(Relaxed) {
                    match feed.next(chunk, alive.swap(false, Relaxed))? {
                        Arrival::Bytes(_) => return Ok(true),
                        Arrival::Nothing => {}
                        Arrival::End => break,
                    }
                }
                Ok(false)
            },
            |(chunk, decoder), turn| {
                let page = Page::new(chunk);
                let delivered = decoder.decode(&page, self.interpret).and_then(|has_news| {
                    alive.fetch_or(has_news, Relaxed);
                    let batches = decoder.batches();
                    turn.wait()?;
                    decoder.deliver(&page, &mut *handle.lock()).map(|()| batches)
                });
                let batches = delivered.inspect_err(|_| failed.store(true, Relaxed))?;
                chunk.wanted = (batches * BYTES_PER_BATCH).clamp(CHUNK_BYTES, largest_chunk);
                Ok(())
            },
        )
    }
}
