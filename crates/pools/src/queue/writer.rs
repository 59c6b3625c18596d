//! Group commit: all requests that came during one sync to disk share the next.

use std::collections::hash_map::Entry;
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use fs_err::File;

use chferry_core::Stop;

use super::record::{SEGMENT_HEAD, SegmentHead};
use super::{Declined, KIND, Place, Queue, Request, Segment, path_of, write_whole};

const SEGMENT_BYTES: u64 = 16 << 20;
/// Delivery needs room on the same disk, so a queue that took all of it could never empty.
const RESERVED_BYTES: u64 = 128 << 20;

impl Queue {
    /// Serves [`Self::submit`] until a stop is requested.
    pub fn keep_writing(&self, stop: &Stop) {
        let (mut segment, mut group) = (None, Vec::new());
        loop {
            let mut state = self.state.lock();
            self.has_work.wait_while_for(&mut state, |state| state.inbox.is_empty(), Duration::from_millis(200));
            let is_stopped = stop.is_requested();
            state.has_ended = is_stopped;
            std::mem::swap(&mut state.inbox, &mut group);
            drop(state);
            if !group.is_empty() {
                self.commit(&mut segment, &mut group);
            }
            if is_stopped {
                return;
            }
        }
    }

    fn commit(&self, segment: &mut Option<File>, group: &mut Vec<Request>) {
        let mut state = self.state.lock();
        state.clock = state.clock.max(now_ms());
        let (before, received_at, last) = (state.accepted, state.clock, state.segments[state.segments.len() - 1]);
        let (waiting, limit) = (before.offset.saturating_sub(state.delivered.offset), state.limit);
        let is_ended = std::mem::take(&mut state.wants_new_segment) && last.end > last.start;
        drop(state);

        let outcomes = self.admit(group, waiting, limit);
        let is_new = |outcome: &Result<bool, Declined>| *outcome == Ok(true);
        let mut write = || {
            let has_news = outcomes.iter().any(is_new);
            if is_ended || (has_news && (segment.is_none() || last.end - last.start >= SEGMENT_BYTES.min(limit / 4))) {
                *segment = None;
                *segment = Some(self.begin_segment(before, received_at)?);
            }
            let Some(file) = segment.as_mut().filter(|_| has_news) else { return Ok(before) };
            let news = group.iter_mut().zip(&outcomes).filter(|(_, outcome)| is_new(outcome));
            append(file, news.map(|(request, _)| request), before, received_at)
        };
        let written = write().map_err(|error: io::Error| Declined::CannotWrite(error.kind().to_string()));
        let new_keys =
            group.iter().zip(&outcomes).filter(|(_, outcome)| is_new(outcome)).filter_map(|(request, _)| request.key);
        match &written {
            Ok(after) => self.publish(*after, new_keys.count() > 0),
            Err(_) => {
                new_keys.for_each(|key| _ = self.keys.known.lock().remove(&key.name));
                self.take_back(segment.take());
            }
        }
        for (request, outcome) in group.drain(..).zip(outcomes) {
            // A retry may have met its original in this very group, so it fails with that.
            (request.reply)(outcome.and(written.clone()).map(drop));
        }
    }

    /// For each request, whether it has anything to write.
    fn admit(&self, group: &[Request], mut waiting: u64, limit: u64) -> Vec<Result<bool, Declined>> {
        let (mut room, mut known) = (self.room_on_disk(), self.keys.known.lock());
        let admit = |request: &Request| {
            let place = match request.key.map(|key| (known.entry(key.name), key.request)) {
                Some((Entry::Occupied(first), again)) if *first.get() == again => return Ok(false),
                Some((Entry::Occupied(_), _)) => return Err(Declined::KeyReused),
                _ if request.events.count() == 0 => return Ok(false),
                place => place,
            };
            let size = request.events.size();
            if waiting > 0 && waiting + size > limit {
                return Err(Declined::Full);
            }
            room = room.checked_sub(size).ok_or_else(|| Declined::CannotWrite("the disk is almost full".into()))?;
            waiting += size;
            place.map(|(entry, request)| entry.or_insert(request));
            Ok(true)
        };
        group.iter().map(admit).collect()
    }

    fn room_on_disk(&self) -> u64 {
        rustix::fs::statvfs(&self.folder).map_or(u64::MAX, |disk| {
            (disk.f_bavail * disk.f_frsize).saturating_sub(RESERVED_BYTES.min(disk.f_blocks * disk.f_frsize / 4))
        })
    }

    fn begin_segment(&self, place: Place, received_at: i64) -> io::Result<File> {
        let head = SegmentHead { queue: self.id, events_before: place.events, received_at };
        let file = write_whole(&path_of(&self.folder, place.offset, KIND), &head.to_bytes())?;
        let segments = &mut self.state.lock().segments;
        // An empty segment has just been replaced under its own name.
        if segments.back().is_none_or(|last| last.start < place.offset) {
            segments.push_back(Segment { start: place.offset, end: place.offset, has_keys: false });
        }
        Ok(file)
    }

    fn publish(&self, accepted: Place, has_keys: bool) {
        let mut state = self.state.lock();
        let last = state.segments.back_mut().expect("a queue has a segment");
        (last.end, last.has_keys) = (accepted.offset, last.has_keys || has_keys);
        state.accepted = accepted;
        drop(state);
        self.has_moved.notify_all();
    }

    /// Cuts off what a failed write has left. If that fails too, the next segment's offset still disowns it.
    fn take_back(&self, file: Option<File>) {
        let length = self.state.lock().segments.back().map_or(0, |last| last.end - last.start);
        let _ = file.map(|file| file.set_len(SEGMENT_HEAD as u64 + length).and_then(|()| file.sync_data()));
    }
}

fn append<'a>(
    file: &mut File,
    news: impl Iterator<Item = &'a mut Request>,
    mut place: Place,
    received_at: i64,
) -> io::Result<Place> {
    let mut out = BufWriter::with_capacity(64 << 10, &mut *file);
    for Request { events, key, .. } in news {
        out.write_all(events.seal(place.offset, place.events, received_at, *key))?;
        (place.offset, place.events) = (place.offset + events.size(), place.events + u64::from(events.count()));
    }
    out.into_inner()?.sync_data()?;
    Ok(place)
}

pub(super) fn now_ms() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
}
