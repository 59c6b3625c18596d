//! Standard input, in chunks of whole lines.

use std::io;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

use chferry_core::json::Scanner;
use chferry_core::{Error, Result, Stop};
use chferry_source_airbyte::messages::{Arrival, Chunk, Feed, Input, Lines};

pub struct Stdin<'a> {
    pipe: Pipe,
    lines: Lines,
    stop: &'a Stop,
    /// The input ended in the middle of a message, so whoever wrote it has died.
    pub is_cut: bool,
}

struct Pipe {
    last_byte: u8,
    has_ended: bool,
}

impl<'a> Stdin<'a> {
    pub fn new(stop: &'a Stop) -> Self {
        // The most that Linux gives by default. A refusal only costs speed.
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(io::stdin(), 1 << 20);
        Self { pipe: Pipe { last_byte: b'\n', has_ended: false }, lines: Lines::default(), stop, is_cut: false }
    }
}

impl Feed for Stdin<'_> {
    fn next(&mut self, chunk: &mut Chunk, _alive: bool) -> Result<Arrival> {
        if self.stop.is_requested() {
            return Err(Error::new("interrupted"));
        }
        let arrival = self.lines.next(&mut self.pipe, chunk)?;
        if self.pipe.has_ended
            && self.pipe.last_byte != b'\n'
            && let Some(last) = chunk.lines().last()
        {
            let text = chunk.bytes()[last].trim_ascii();
            self.is_cut = !text.is_empty() && Scanner::new(text).value().is_err();
        }
        Ok(arrival)
    }
}

impl Input for Pipe {
    fn read(&mut self, buffer: &mut [u8], wait: Duration) -> io::Result<Arrival> {
        let (stdin, timeout) = (io::stdin(), Timespec::try_from(wait).map_err(io::Error::other)?);
        if retry_on_intr(|| poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&timeout)))? == 0 {
            return Ok(Arrival::Nothing);
        }
        let count = retry_on_intr(|| rustix::io::read(&stdin, &mut *buffer))?;
        self.has_ended = count == 0;
        self.last_byte = buffer[..count].last().copied().unwrap_or(self.last_byte);
        Ok(if self.has_ended { Arrival::End } else { Arrival::Bytes(count) })
    }
}
