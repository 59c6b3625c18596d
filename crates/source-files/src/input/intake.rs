//! One input's text, with a count and a hash of all that has been taken from it.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use chferry_core::Result;
use encoding_rs::{Encoding, UTF_8};
use xxhash_rust::xxh3::Xxh3Default;

use super::text::Text;
use super::{Bytes, Counted, Origin, Pace, foreign, prepend, read_error, read_head, unpack};
use crate::layout::is_json;
use crate::session::Session;

const SIGNATURE_BYTES: usize = 4 << 10;
const SAMPLE_BYTES: usize = 64 << 10;
const SKIP_BYTES: usize = 256 << 10;
const RECENT_BYTES: u64 = 64 << 10;

pub struct Intake {
    pub name: String,
    pub pace: Pace,
    text: Text,
    /// Read, but not yet taken.
    pending: Vec<u8>,
    has_ended: bool,
    taken: u64,
    hasher: Xxh3Default,
    stored_bytes: Arc<AtomicU64>,
    /// Where the text starts in the file, unless it was unpacked.
    start: Option<u64>,
}

/// Why a read stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Full,
    Paused,
    Ended,
}

/// A place in a plain file from which reading can go on without hashing all that lies before it.
#[derive(Clone)]
pub struct Bookmark {
    start: u64,
    taken: u64,
    hasher: Xxh3Default,
    encoding: Option<&'static Encoding>,
    recent_hash: u64,
}

impl Intake {
    /// Reads a sample, and refuses what is plainly not data. `encoding` is the one that an earlier run read it in.
    pub fn open(
        origin: &Origin,
        name: &str,
        encoding: Option<&'static Encoding>,
        pace: Pace,
        session: &Session<'_>,
    ) -> Result<Self> {
        let stored_bytes = Arc::default();
        let stored = Counted(origin.open(pace).map_err(|error| read_error(error, name))?, Arc::clone(&stored_bytes));
        let (mut bytes, is_unpacked) = unpack(Box::new(stored), name, pace, session)?;
        let has_record = |head: &[u8]| {
            let text = head.trim_ascii_start();
            matches!(pace, Pace::Eager(_))
                && (memchr::memchr2(b'\n', b'\r', text).is_some() || matches!(text.last(), Some(b'}' | b']')))
        };

        let mut head = Vec::new();
        read_head(&mut bytes, &mut head, SIGNATURE_BYTES, has_record, name, session)?;
        let (marked, mark_length) = Encoding::for_bom(&head).unzip();
        let encoding = marked.or(encoding).or(session.options.named_encoding());
        if encoding.is_none_or(Encoding::is_ascii_compatible) {
            foreign::refuse_binary(&head, name)?;
        }
        // JSON is UTF-8 by its standard.
        let encoding = encoding.or(is_json(name, &head, session.options).then_some(UTF_8));
        let start = mark_length.unwrap_or(0);
        let text = Text::new(prepend(head.split_off(start), bytes), encoding, pace);

        let mut intake = Self { stored_bytes, ..Self::new(name, text, (!is_unpacked).then_some(start as u64), pace) };
        intake.look_ahead(SAMPLE_BYTES, has_record, session)?;
        foreign::refuse_markup(&intake.pending, name)?;
        Ok(intake)
    }

    /// `None` if the bytes just before the bookmark have changed.
    pub fn open_at(path: &Path, name: &str, bookmark: Bookmark, pace: Pace) -> Option<Self> {
        let Bookmark { start, taken, hasher, encoding, recent_hash } = bookmark;
        let (file, _) = open_after_recent(path, start + taken).filter(|(_, hash)| *hash == recent_hash)?;
        let stored_bytes = Arc::new(AtomicU64::new(start + taken));
        let bytes: Bytes = Box::new(Counted(Box::new(file), stored_bytes.clone()));
        Some(Self {
            taken,
            hasher,
            stored_bytes,
            ..Self::new(name, Text::new(bytes, encoding, pace), Some(start), pace)
        })
    }

    fn new(name: &str, text: Text, start: Option<u64>, pace: Pace) -> Self {
        let (pending, hasher, stored_bytes) = Default::default();
        Self { name: name.to_owned(), pace, text, pending, has_ended: false, taken: 0, hasher, stored_bytes, start }
    }

    /// `None` unless the text is the file's own bytes.
    pub fn bookmark(&self, path: &Path) -> Option<Bookmark> {
        let start = self.start.filter(|_| !self.text.is_transcoded())?;
        let (_, recent_hash) = open_after_recent(path, start + self.taken)?;
        Some(Bookmark { start, taken: self.taken, hasher: self.hasher.clone(), encoding: self.encoding(), recent_hash })
    }

    pub fn pending(&self) -> &[u8] {
        &self.pending
    }

    /// Whether `pending` is all that is left.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub fn is_unpacked(&self) -> bool {
        self.start.is_none()
    }

    pub fn encoding(&self) -> Option<&'static Encoding> {
        self.text.encoding()
    }

    /// The length and hash of the text taken so far.
    pub fn taken(&self) -> (u64, u64) {
        (self.taken, self.hasher.digest())
    }

    pub fn stored_bytes(&self) -> u64 {
        self.stored_bytes.load(Ordering::Relaxed)
    }

    /// Makes `pending` `wanted` bytes long, unless the input ends, or pauses when there is `enough`.
    pub fn look_ahead(&mut self, wanted: usize, enough: impl Fn(&[u8]) -> bool, session: &Session<'_>) -> Result<()> {
        if !self.has_ended && self.pending.len() < wanted {
            self.has_ended = read_head(&mut self.text, &mut self.pending, wanted, enough, &self.name, session)?;
        }
        Ok(())
    }

    /// Takes `length` bytes without giving them out, or as many as there are.
    pub fn skip(&mut self, length: u64, session: &Session<'_>) -> Result<()> {
        let end = self.taken + length;
        while self.taken < end && !(self.has_ended && self.pending.is_empty()) {
            if self.pending.is_empty() {
                session.check_stop()?;
                let mut buffer = vec![0; SKIP_BYTES];
                while end - self.taken >= SKIP_BYTES as u64 && !self.has_ended {
                    let (filled, _) = self.fill(&mut buffer, 0, session)?;
                    self.take(&buffer[..filled], &[]);
                    session.check_stop()?;
                }
                self.look_ahead(SKIP_BYTES, |_| false, session)?;
            }
            let count = (end - self.taken).min(self.pending.len() as u64) as usize;
            let pending = std::mem::take(&mut self.pending);
            self.take(&pending[..count], &pending[count..]);
        }
        Ok(())
    }

    /// Fills `buffer` from `filled` on, and gives the new count. The caller then hands back what it has read with
    /// [`Self::take`].
    pub fn fill(&mut self, buffer: &mut [u8], mut filled: usize, session: &Session<'_>) -> Result<(usize, Flow)> {
        let count = self.pending.len().min(buffer.len() - filled);
        buffer[filled..][..count].copy_from_slice(&self.pending[..count]);
        self.pending.drain(..count);
        filled += count;
        let mut flow = Flow::Full;
        while filled < buffer.len() && flow == Flow::Full {
            match if self.has_ended { Ok(0) } else { self.text.read(&mut buffer[filled..]) } {
                Ok(0) => (self.has_ended, flow) = (true, Flow::Ended),
                Ok(count) => filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(read_error(error, &self.name)),
                Err(_) if matches!(self.pace, Pace::Eager(_)) => flow = Flow::Paused,
                Err(_) => session.check_stop()?,
            }
        }
        if let Some(encoding) = self.text.take_guess() {
            let (name, encoding) = (&self.name, encoding.name());
            let message = format!("{name} is not UTF-8 and was read as {encoding}; if that is wrong, give --encoding");
            session.warn("files that are not UTF-8", message);
        }
        Ok((filled, flow))
    }

    /// Counts `text` as taken, and keeps `rest`, which followed it, for the next read.
    pub fn take(&mut self, text: &[u8], rest: &[u8]) {
        self.hasher.update(text);
        self.taken += text.len() as u64;
        let kept = self.pending.len();
        self.pending.extend_from_slice(rest);
        self.pending.rotate_left(kept);
    }
}

/// The file at `offset`, and the hash of the bytes just before it.
fn open_after_recent(path: &Path, offset: u64) -> Option<(File, u64)> {
    let mut file = File::open(path).ok()?;
    let mut recent = vec![0; offset.min(RECENT_BYTES) as usize];
    file.seek(SeekFrom::Start(offset - recent.len() as u64)).ok()?;
    file.read_exact(&mut recent).ok()?;
    Some((file, xxhash_rust::xxh3::xxh3_64(&recent)))
}
