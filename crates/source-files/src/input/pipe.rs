//! Input that can be read only once: standard input or a named pipe.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use chferry_core::Stop;
use parking_lot::Mutex;
use tempfile::SpooledTempFile;

use super::Pace;

const BLOCK_BYTES: usize = 256 << 10;
const QUEUED_BLOCKS: usize = 16;
const SPOOL_MEMORY: usize = 4 << 20;
/// The longest that a reader waits before it lets its caller look for a stop.
const PATIENCE: Duration = Duration::from_millis(100);

/// A thread of its own does the blocking reads. What has been read is spooled, so that it can be read again, until
/// [`Pipe::stop_recording`].
pub struct Pipe(Mutex<State>);

struct State {
    blocks: Receiver<io::Result<Vec<u8>>>,
    spool: SpooledTempFile,
    spooled: u64,
    is_recording: bool,
    scratch_dir: PathBuf,
}

impl Pipe {
    /// Without a path, it is standard input.
    pub fn start(path: Option<PathBuf>, scratch_dir: PathBuf, stop: Stop) -> Arc<Self> {
        let (sender, blocks) = sync_channel(QUEUED_BLOCKS);
        std::thread::spawn(move || {
            let pumped = match path {
                Some(path) => File::open(path).and_then(|file| pump(file, &sender, &stop)),
                None => pump(io::stdin(), &sender, &stop),
            };
            if let Err(error) = pumped {
                _ = sender.send(Err(error));
            }
        });
        let spool = tempfile::spooled_tempfile_in(SPOOL_MEMORY, &scratch_dir);
        Arc::new(Self(Mutex::new(State { blocks, spool, spooled: 0, is_recording: true, scratch_dir })))
    }

    pub fn is_recording(&self) -> bool {
        self.0.lock().is_recording
    }

    /// From now on there must be only one reader.
    pub fn stop_recording(&self) {
        self.0.lock().is_recording = false;
    }

    /// Reads from the start. It fails with `WouldBlock` now and then while nothing arrives.
    pub(super) fn reader(self: &Arc<Self>, pace: Pace) -> impl Read + Send + use<> {
        let patience = if let Pace::Eager(wait) = pace { wait.min(PATIENCE) } else { PATIENCE };
        Reader { pipe: self.clone(), offset: 0, block: io::Cursor::default(), patience, pause_at: None }
    }
}

/// After a stop it takes no more, and gives empty blocks so that the stop is not mistaken for the end of the input.
fn pump(mut input: impl Read, sender: &SyncSender<io::Result<Vec<u8>>>, stop: &Stop) -> io::Result<()> {
    let mut buffer = vec![0; BLOCK_BYTES];
    loop {
        let count = match (!stop.is_requested()).then(|| input.read(&mut buffer)) {
            None => 0,
            Some(Ok(0)) => return Ok(()),
            Some(Err(error)) if error.kind() == ErrorKind::Interrupted => continue,
            // The writer left the descriptor non-blocking.
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {
                stop.wait(Duration::from_millis(2));
                continue;
            }
            Some(read) => read?,
        };
        if sender.send(Ok(buffer[..count].to_vec())).is_err() {
            return Ok(());
        }
    }
}

struct Reader {
    pipe: Arc<Pipe>,
    /// Where `block` ends in the input.
    offset: u64,
    block: io::Cursor<Vec<u8>>,
    patience: Duration,
    /// Counted from the last pause and not from the last byte, so that a trickle pauses too.
    pause_at: Option<Instant>,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.block.read(buffer)?;
        if count > 0 || buffer.is_empty() {
            return Ok(count);
        }
        let state = &mut *self.pipe.0.lock();
        if self.offset < state.spooled {
            state.spool.seek(SeekFrom::Start(self.offset))?;
            return state.spool.read(buffer).inspect(|count| self.offset += *count as u64);
        }
        if !state.is_recording && state.spooled > 0 {
            (state.spool, state.spooled) = (SpooledTempFile::new(0), 0);
        }
        let pause_at = *self.pause_at.get_or_insert_with(|| Instant::now() + self.patience);
        let block = match state.blocks.recv_timeout(pause_at.saturating_duration_since(Instant::now())) {
            Ok(block) => block?,
            Err(RecvTimeoutError::Timeout) => Vec::new(),
            Err(RecvTimeoutError::Disconnected) => return Ok(0),
        };
        if block.is_empty() {
            self.pause_at = None;
            return Err(ErrorKind::WouldBlock.into());
        }
        state.record(&block)?;
        self.offset += block.len() as u64;
        self.block = io::Cursor::new(block);
        self.block.read(buffer)
    }
}

impl State {
    fn record(&mut self, block: &[u8]) -> io::Result<()> {
        if !self.is_recording {
            return Ok(());
        }
        self.spooled += block.len() as u64;
        let mut append = || {
            if !self.spool.is_rolled() && self.spooled >= SPOOL_MEMORY as u64 {
                std::fs::create_dir_all(&self.scratch_dir)?;
            }
            self.spool.seek(SeekFrom::End(0))?;
            self.spool.write_all(block)
        };
        append().map_err(|error| {
            io::Error::new(error.kind(), format!("cannot keep a copy in {}: {error}", self.scratch_dir.display()))
        })
    }
}
