//! What a server has sent and a client has yet to take, in one large buffer.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::socket::attempt;
use crate::{Fault, Halt, Outcome, Refusal};

/// The least room that a read gets while much data is coming.
const READ_BYTES: usize = 256 << 10;
/// Servers send in small pieces, and each one that finds us waiting costs both sides a wake-up. After a read that
/// brings less than this, a short nap lets many gather.
const TRICKLE_BYTES: usize = 64 << 10;
pub const NAP: Duration = Duration::from_micros(500);

#[derive(Default)]
pub struct Inbox {
    pub buffer: Vec<u8>,
    pub unread: Range<usize>,
    /// Set while much data is coming, so that speed counts for more than latency.
    pub nap: Option<Duration>,
    trickles: bool,
}

impl Inbox {
    /// Reads once, which may bring nothing.
    pub fn receive<R: Refusal>(
        &mut self,
        halt: &Halt,
        deadline: Option<Instant>,
        read: impl FnOnce(&mut [u8]) -> std::io::Result<usize>,
    ) -> Outcome<(), R> {
        let kept = self.unread.len();
        if self.unread.start > 0 {
            self.buffer.copy_within(std::mem::replace(&mut self.unread, 0..kept), 0);
            // The room that one huge row needed is given back.
            if self.buffer.len() > kept + 64 * READ_BYTES {
                self.buffer = self.buffer[..kept].to_vec();
            }
        }
        let room = kept + if self.nap.is_some() { READ_BYTES } else { READ_BYTES / 8 };
        self.buffer.resize(room.max(self.buffer.len()), 0);
        if let Some(nap) = self.nap.filter(|_| self.trickles) {
            std::thread::sleep(nap);
        }
        let count = match attempt(halt, deadline, || read(&mut self.buffer[kept..room]))? {
            Some(0) => return Err(Fault::lost("the server closed it")),
            count => count.unwrap_or(0),
        };
        (self.unread.end, self.trickles) = (kept + count, self.nap.is_some() && (1..TRICKLE_BYTES).contains(&count));
        Ok(())
    }
}
