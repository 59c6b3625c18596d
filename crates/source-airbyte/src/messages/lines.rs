//! Cuts a flow of bytes into chunks of whole lines, without keeping a slow writer's lines waiting.

use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use chferry_core::{Result, limits};
use memchr::{memchr, memmem, memrchr};

/// Small enough to stay in a core's cache.
pub const CHUNK_BYTES: usize = 512 << 10;
/// The longest that a chunk takes to fill.
const LINGER: Duration = Duration::from_millis(20);

pub trait Input {
    /// Returns within `wait`.
    fn read(&mut self, buffer: &mut [u8], wait: Duration) -> io::Result<Arrival>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    Bytes(usize),
    /// Nothing yet.
    Nothing,
    End,
}

pub struct Chunk {
    buffer: Vec<u8>,
    length: usize,
    /// Where it starts in the whole input.
    pub offset: u64,
    /// How large the next one should be.
    pub wanted: usize,
}

impl Default for Chunk {
    fn default() -> Self {
        Self { buffer: Vec::new(), length: 0, offset: 0, wanted: CHUNK_BYTES }
    }
}

impl Chunk {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.length]
    }

    pub fn lines(&self) -> impl Iterator<Item = Range<usize>> {
        let mut start = 0;
        memchr::memchr_iter(b'\n', self.bytes()).map(move |end| std::mem::replace(&mut start, end + 1)..end)
    }

    /// The lines that hold `word`, found without looking at each line.
    pub fn lines_with(&self, word: &'static str) -> impl Iterator<Item = Range<usize>> {
        let (bytes, finder) = (self.bytes(), memmem::Finder::new(word));
        let mut from = 0;
        std::iter::from_fn(move || {
            let found = from + finder.find(&bytes[from..])?;
            from = found + memchr(b'\n', &bytes[found..])?;
            Some(memrchr(b'\n', &bytes[..found]).map_or(0, |newline| newline + 1)..from)
        })
    }
}

/// How errors and rejects name a place in the input.
pub fn position(offset: u64) -> String {
    format!("byte {} of the connector's output", offset + 1)
}

#[derive(Default)]
pub struct Lines {
    buffer: Vec<u8>,
    filled: usize,
    offset: u64,
    ended: bool,
}

impl Lines {
    /// Gives `chunk` the whole lines that arrive within a moment. Each ends with a newline, even the input's last.
    pub fn next(&mut self, input: &mut impl Input, chunk: &mut Chunk) -> Result<Arrival> {
        let deadline = Instant::now() + LINGER;
        let mut whole = 0;
        while !self.ended && (whole == 0 || self.filled < chunk.wanted) {
            let Some(wait) = deadline.checked_duration_since(Instant::now()) else { break };
            let end = if self.filled < chunk.wanted { chunk.wanted } else { self.filled + CHUNK_BYTES };
            self.buffer.resize(end.max(self.buffer.len()), 0);
            let count = match input.read(&mut self.buffer[self.filled..end], wait)? {
                Arrival::Bytes(count) => count,
                Arrival::Nothing => continue,
                Arrival::End => {
                    self.ended = true;
                    self.buffer[self.filled] = b'\n';
                    usize::from(self.filled > whole)
                }
            };
            let new = &self.buffer[self.filled..self.filled + count];
            // Only a chunk's first line can be longer than the chunk was meant to be.
            if whole == 0 && self.filled + memchr(b'\n', new).unwrap_or(count) > limits::RECORD_BYTES {
                return Err(limits::record_too_large(&position(self.offset)));
            }
            whole = memrchr(b'\n', new).map_or(whole, |newline| self.filled + newline + 1);
            self.filled += count;
        }
        chunk.length = whole;
        if whole == 0 {
            return Ok(if self.ended { Arrival::End } else { Arrival::Nothing });
        }
        self.hand_over(chunk);
        Ok(Arrival::Bytes(whole))
    }

    /// Trades buffers with `chunk`, so that only the unfinished last line is copied.
    fn hand_over(&mut self, chunk: &mut Chunk) {
        std::mem::swap(&mut self.buffer, &mut chunk.buffer);
        let rest = &chunk.buffer[chunk.length..self.filled];
        if self.buffer.len() < rest.len() || self.buffer.len() > 4 * chunk.wanted {
            self.buffer = vec![0; rest.len().max(chunk.wanted)];
        }
        self.buffer[..rest.len()].copy_from_slice(rest);
        self.filled = rest.len();
        chunk.offset = self.offset;
        self.offset += chunk.length as u64;
    }
}
