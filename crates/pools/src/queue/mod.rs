//! A pool's events on disk, from the moment that they are acknowledged until ClickHouse has them.
//!
//! `OFFSET.log` is a segment: records from that offset on. Only the last one grows, and only in the process that began
//! it, so no offset is ever used twice, whatever a crash has left.

mod keys;
mod reader;
mod record;
#[cfg(test)]
mod tests;
mod writer;

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fs_err::{self as fs, File};
use parking_lot::{Condvar, Mutex};

use chferry_core::{Context, Explain, Report, Result};

use keys::Keys;
pub(crate) use reader::Reader;
pub(crate) use record::Record;
pub use record::{Events, Key};
use record::{SEGMENT_HEAD, SegmentHead};

const KIND: &str = "log";
const DEFAULT_LIMIT: u64 = 1 << 30;

pub struct Queue {
    folder: PathBuf,
    /// Drawn when the queue was made. Positions in ClickHouse belong to it, not to the pool's name.
    pub(crate) id: u64,
    keys: Keys,
    state: Mutex<State>,
    has_work: Condvar,
    has_moved: Condvar,
}

/// Why a request's events were not taken.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Declined {
    /// The queue is at its limit.
    Full,
    /// The disk is full, or fails.
    CannotWrite(String),
    /// The key came before, with another request.
    KeyReused,
    Closed,
}

/// A point between two events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Place {
    pub offset: u64,
    /// How many events of the record at the offset lie before.
    pub within: u32,
    /// How many events of the queue do.
    pub events: u64,
}

struct Request {
    events: Events,
    key: Option<Key>,
    reply: Box<dyn FnOnce(Result<(), Declined>) + Send>,
}

struct State {
    /// Never empty.
    segments: VecDeque<Segment>,
    inbox: Vec<Request>,
    /// What lies before is on disk.
    accepted: Place,
    /// What lies before is in ClickHouse.
    delivered: Place,
    /// No later event is received before this time.
    clock: i64,
    limit: u64,
    wants_new_segment: bool,
    is_closed: bool,
    /// The writer is gone, so no request would be answered.
    has_ended: bool,
}

#[derive(Clone, Copy)]
struct Segment {
    start: u64,
    end: u64,
    has_keys: bool,
}

impl Queue {
    /// Nothing is taken until a thread runs [`Self::keep_writing`].
    pub fn open(folder: &Path, context: &Context) -> Result<Self> {
        fs::create_dir_all(folder)?;
        if files_in(folder, KIND)?.is_empty() {
            let head = SegmentHead { queue: fastrand::u64(..), events_before: 0, received_at: 0 };
            write_whole(&path_of(folder, 0, KIND), &head.to_bytes())?;
            folder.ancestors().skip(1).take(2).try_for_each(|parent| File::open(parent)?.sync_all())?;
        }
        let (keys, files) = (Keys::load(folder)?, files_in(folder, KIND)?);
        let (mut segments, mut first, mut events, mut clock) = (VecDeque::new(), None, 0, 0);
        for (index, (start, path)) in files.iter().enumerate() {
            let (mut file, mut bytes) = (File::open(path)?, [0; SEGMENT_HEAD]);
            // After `kill -9` its last records may be in memory only, and they will be taken as on disk.
            file.sync_data()?;
            file.read_exact(&mut bytes)?;
            let head = SegmentHead::read(&bytes).explain(|| format!("cannot read {}", path.display()))?;
            let next_start = files.get(index + 1).map_or(u64::MAX, |(start, _)| *start);
            let end = next_start.min(start + file.metadata()?.len() - SEGMENT_HEAD as u64);
            (events, clock) = (head.events_before, clock.max(head.received_at));
            let (mut reader, mut has_keys) = (Reader::open(path, *start, *start)?, false);
            while let Some(record) = reader.peek(end)? {
                (events, clock) = (record.events_before + u64::from(record.count), record.received_at);
                keys.known.lock().extend(record.key.map(|key| (key.name, key.request)));
                (has_keys, reader.offset) = (has_keys || record.key.is_some(), record.end);
            }
            if reader.skipped > 0 {
                context.report(Report::Warning(&format!(
                    "{} bytes of {} are skipped: a crash cut them off before they were acknowledged, or the disk is damaged",
                    reader.skipped,
                    path.display()
                )));
            }
            first.get_or_insert((head, *start));
            segments.push_back(Segment { start: *start, end, has_keys });
        }
        let (head, start) = first.expect("a queue has a segment");
        let state = State {
            accepted: Place { offset: segments.back().map_or(0, |last| last.end), within: 0, events },
            delivered: Place { offset: start, within: 0, events: head.events_before },
            segments,
            inbox: Vec::new(),
            clock,
            limit: DEFAULT_LIMIT,
            wants_new_segment: false,
            is_closed: false,
            has_ended: false,
        };
        let (has_work, has_moved) = Default::default();
        Ok(Self { folder: folder.into(), id: head.queue, keys, state: Mutex::new(state), has_work, has_moved })
    }

    /// `reply` is called, on another thread, once the events are on disk or declined. A known `key` adds nothing.
    pub fn submit(&self, events: Events, key: Option<Key>, reply: impl FnOnce(Result<(), Declined>) + Send + 'static) {
        let mut state = self.state.lock();
        if state.is_closed || state.has_ended {
            return reply(Err(Declined::Closed));
        }
        state.inbox.push(Request { events, key, reply: Box::new(reply) });
        drop(state);
        self.has_work.notify_one();
    }

    pub fn set_limit(&self, bytes: Option<u64>) {
        self.state.lock().limit = bytes.unwrap_or(DEFAULT_LIMIT);
    }

    /// A closed queue takes nothing, and still gives what it has.
    pub fn set_closed(&self, is_closed: bool) {
        self.state.lock().is_closed = is_closed;
    }

    /// Waits for the requests that were submitted before.
    pub fn settle(&self) {
        let (sender, receiver) = std::sync::mpsc::channel();
        let reply = Box::new(move |_| _ = sender.send(()));
        let mut state = self.state.lock();
        if state.has_ended {
            return;
        }
        state.inbox.push(Request { events: Events::new(false, 0), key: None, reply });
        drop(state);
        self.has_work.notify_one();
        let _ = receiver.recv();
    }

    /// A time, in milliseconds, by which all events so far were received, and no later one will be.
    pub fn cut_off(&self) -> i64 {
        let mut state = self.state.lock();
        state.clock = state.clock.max(writer::now_ms()) + 1;
        state.clock - 1
    }

    /// How far events are on disk, and how far in ClickHouse.
    pub fn progress(&self) -> (Place, Place) {
        let state = self.state.lock();
        (state.accepted, state.delivered)
    }

    /// Waits at most `longest` until `condition` holds for the [progress](Self::progress), and says whether it does.
    pub fn wait_until(&self, longest: Duration, condition: impl Fn(Place, Place) -> bool) -> bool {
        let mut state = self.state.lock();
        self.has_moved.wait_while_for(&mut state, |state| !condition(state.accepted, state.delivered), longest);
        condition(state.accepted, state.delivered)
    }

    /// Points `reader` at the segment that has `offset`, and gives that one's end. `None` if nothing lies there yet.
    pub(crate) fn seek(&self, reader: &mut Option<Reader>, offset: u64) -> Result<Option<u64>> {
        let Some(segment) = self.state.lock().segments.iter().find(|segment| segment.end > offset).copied() else {
            return Ok(None);
        };
        if reader.as_ref().is_none_or(|reader| reader.segment_start != segment.start) {
            *reader = Some(Reader::open(
                &path_of(&self.folder, segment.start, KIND),
                segment.start,
                offset.max(segment.start),
            )?);
        }
        Ok(Some(segment.end))
    }

    pub(crate) fn mark_delivered(&self, place: Place) {
        self.state.lock().delivered = place;
        self.has_moved.notify_all();
    }

    /// Ends the segment that is being written, so that it can be removed once it is delivered.
    pub(crate) fn end_segment(&self) {
        self.state.lock().wants_new_segment = true;
        self.settle();
    }

    /// Removes the segments that are delivered, but for their keys.
    pub(crate) fn tidy(&self) -> Result<()> {
        loop {
            let state = self.state.lock();
            let oldest = state.segments[0];
            if state.segments.len() == 1 || oldest.end > state.delivered.offset {
                drop(state);
                return self.keys.forget_old();
            }
            drop(state);
            let path = path_of(&self.folder, oldest.start, KIND);
            if oldest.has_keys {
                let (mut reader, mut keys) = (Reader::open(&path, oldest.start, oldest.start)?, Vec::new());
                while let Some(record) = reader.peek(oldest.end)? {
                    keys.extend(record.key);
                    reader.offset = record.end;
                }
                self.keys.keep(&self.folder, oldest.start, &keys)?;
            }
            fs::remove_file(path)?;
            self.state.lock().segments.pop_front();
        }
    }
}

fn path_of(folder: &Path, offset: u64, kind: &str) -> PathBuf {
    folder.join(format!("{offset:020}.{kind}"))
}

/// In the order of their offsets.
fn files_in(folder: &Path, kind: &str) -> Result<Vec<(u64, PathBuf)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let offset = path.file_stem().and_then(|stem| stem.to_str()?.parse::<u64>().ok());
        files.extend(offset.filter(|_| path.extension().is_some_and(|found| found == kind)).zip(Some(path)));
    }
    files.sort();
    Ok(files)
}

/// The file appears whole or not at all, also after a power cut.
fn write_whole(path: &Path, bytes: &[u8]) -> std::io::Result<File> {
    let draft = path.with_extension("draft");
    let mut file = File::create(&draft)?;
    file.write_all(bytes)?;
    file.sync_data()?;
    fs::rename(&draft, path)?;
    File::open(path.parent().expect("it is in a queue's folder"))?.sync_all()?;
    Ok(file)
}
