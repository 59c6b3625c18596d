//! From a file or a pipe to UTF-8 text: unpacking, decoding, and counting what has been taken.

mod foreign;
mod intake;
mod pipe;
mod text;

use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use chferry_core::{Error, Result};

use crate::session::Session;
pub use intake::{Bookmark, Flow, Intake};
pub use pipe::Pipe;

type Bytes = Box<dyn Read + Send>;

#[derive(Clone)]
pub enum Origin {
    File(PathBuf),
    Pipe(Arc<Pipe>),
}

/// How the end of the bytes at hand is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// Waits for the end, which ends the last record too.
    Whole,
    /// A file that may still be written: whatever is incomplete at its end is left for later.
    Growing,
    /// A pipe whose records are handed on once they have waited this long.
    Eager(Duration),
}

impl Origin {
    fn open(&self, pace: Pace) -> io::Result<Bytes> {
        Ok(match self {
            Self::File(path) => Box::new(File::open(path)?),
            Self::Pipe(pipe) => Box::new(pipe.reader(pace)),
        })
    }
}

/// Counts the bytes as they are stored, which is what progress is measured in.
struct Counted(Bytes, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| _ = self.1.fetch_add(*count as u64, Ordering::Relaxed))
    }
}

/// An archive's content. It ends early, rather than failing, if the archive may still be written.
struct Unpacked(Bytes, Pace);

impl Read for Unpacked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof && self.1 == Pace::Growing => Ok(0),
            read => read,
        }
    }
}

/// Goes by the first bytes, since names lie and a pipe has none. Also says whether there was anything to unpack.
fn unpack(mut bytes: Bytes, name: &str, pace: Pace, session: &Session<'_>) -> Result<(Bytes, bool)> {
    let mut magic = Vec::new();
    read_head(&mut bytes, &mut magic, 4, |head| head.contains(&b'\n'), name, session)?;
    let bytes = prepend(magic.clone(), bytes);
    let content: Bytes = match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(bytes)),
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Box::new(zstd::Decoder::new(bytes)?),
        _ => return Ok((bytes, false)),
    };
    Ok((Box::new(Unpacked(content, pace)), true))
}

/// Reads until `head` has `wanted` bytes, the input ends (true), or it pauses when `head` is `enough`.
fn read_head(
    bytes: &mut impl Read,
    head: &mut Vec<u8>,
    wanted: usize,
    enough: impl Fn(&[u8]) -> bool,
    name: &str,
    session: &Session<'_>,
) -> Result<bool> {
    loop {
        match bytes.take(wanted.saturating_sub(head.len()) as u64).read_to_end(head) {
            Ok(_) => return Ok(head.len() < wanted),
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(read_error(error, name)),
            Err(_) if enough(head) => return Ok(false),
            Err(_) => session.check_stop()?,
        }
    }
}

fn prepend(head: Vec<u8>, rest: Bytes) -> Bytes {
    Box::new(Cursor::new(head).chain(rest))
}

fn read_error(error: io::Error, name: &str) -> Error {
    match error.kind() {
        ErrorKind::UnexpectedEof => Error::new(format!("the archive {name} is cut short"))
            .with_hint("copy or download it again, or wait until it is written"),
        _ => Error::from(error).while_doing(format!("cannot read {name}")),
    }
}
