//! One worker's part: a chunk of messages into batches and events, in their order.

use std::collections::HashSet;
use std::ops::Range;

use chferry_core::json::{Invalid, Scanner};
use chferry_core::{Error, Result, limits};
use serde_json::Value;

use super::envelope::{Envelope, Text, count_changes, mentions_record, state_outline};
use super::segment::{Page, Segment, Sound};
use super::{Advance, Event, Interpret, Targets};

enum Step {
    Segment(usize),
    Advance(Advance),
    UnreadableState,
    Counted(usize, u64),
    State(Range<usize>),
    Other(Range<usize>),
}

/// What became of a line that has `data`.
enum Data {
    Taken,
    Unwanted,
    Unsound,
}

/// A line's text before its `data`, and what it means. The next line usually starts the same.
#[derive(Clone, Copy)]
struct Head<'a> {
    text: &'a [u8],
    envelope: Envelope<'a>,
    stream: Option<usize>,
}

#[derive(Default)]
struct Lane<'t> {
    /// The stream's segment that takes its next record.
    open: Option<usize>,
    /// Segments of the last chunk, for their buffers.
    spare: Vec<Segment<'t>>,
    /// Relayed records that no step has counted yet.
    uncounted: u64,
}

pub struct Decoder<'t> {
    targets: &'t Targets,
    lanes: Vec<Lane<'t>>,
    segments: Vec<Segment<'t>>,
    steps: Vec<Step>,
    /// The lanes that have uncounted records.
    uncounted: Vec<usize>,
}

impl<'t> Decoder<'t> {
    pub fn new(targets: &'t Targets) -> Self {
        Self { targets, lanes: Vec::new(), segments: Vec::new(), steps: Vec::new(), uncounted: Vec::new() }
    }

    /// Does all that needs no order, and says whether the chunk had a record or a state.
    pub fn decode(&mut self, page: &Page<'_>, interpret: Interpret<'_>) -> Result<bool> {
        let bytes = page.chunk.bytes();
        let is_text = simdutf8::basic::from_utf8(bytes).is_ok();
        let mut advances = self.last_advances(page, interpret);
        let mut head = None;
        let mut alive = false;
        for line in page.chunk.lines() {
            if let Some((_, advance)) = advances.pop_if(|(start, _)| *start == line.start) {
                for (stream, _) in &advance.streams {
                    self.lane(*stream).open = None;
                }
                self.steps.push(Step::Advance(advance));
                self.relay_state(page, line);
                alive = true;
            } else {
                let is_text = is_text || simdutf8::basic::from_utf8(&bytes[line.clone()]).is_ok();
                alive |= self.decode_line(page, line, is_text, &mut head)?;
            }
        }
        self.count_records();
        Ok(alive)
    }

    /// How many batches the decoded chunk will give.
    pub fn batches(&self) -> usize {
        self.segments.len()
    }

    /// Hands on what `decode` has found. It must be called in the order of the chunks.
    pub fn deliver(&mut self, page: &Page<'_>, handle: &mut impl FnMut(Event<'_>) -> Result<()>) -> Result<()> {
        for step in self.steps.drain(..) {
            match step {
                Step::Segment(index) => {
                    let segment = &mut self.segments[index];
                    let stream = segment.target.id;
                    segment.deliver(page, |batch| handle(Event::Batch(stream, batch)))?;
                    if segment.changes > 0 {
                        handle(Event::Changed { stream, values: segment.changes })?;
                    }
                }
                Step::Advance(advance) => handle(Event::Advance(advance))?,
                Step::UnreadableState => handle(Event::UnreadableState)?,
                Step::Counted(stream, records) => handle(Event::Counted { stream, records })?,
                Step::State(line) => handle(Event::State(&page.chunk.bytes()[line]))?,
                Step::Other(line) => handle(Event::Other(&page.chunk.bytes()[line]))?,
            }
        }
        if self.targets.is_relayed {
            handle(Event::Covered)?;
        }
        for lane in &mut self.lanes {
            lane.open = None;
            lane.spare.clear();
        }
        for segment in self.segments.drain(..).rev().filter(Segment::is_worth_keeping) {
            self.lanes[segment.target.id].spare.push(segment);
        }
        Ok(())
    }

    /// The states that no later one in the chunk replaces, last first, each with the start of its line. Leaving out
    /// the others keeps batches large, however often the connector gives a state.
    fn last_advances(&mut self, page: &Page<'_>, interpret: Interpret<'_>) -> Vec<(usize, Advance)> {
        let candidates: Vec<_> = page.chunk.lines_with("\"STATE\"").collect();
        let mut covered = HashSet::new();
        let mut advances = Vec::new();
        for line in candidates.into_iter().rev() {
            let text = &page.chunk.bytes()[line.clone()];
            let mut envelope = Envelope::default();
            let has_data = envelope.read_head(&mut Scanner::new(text));
            if has_data == Ok(true) || !envelope.is_state() {
                continue;
            }
            let state = if self.targets.is_relayed {
                state_outline(text).filter(|_| has_data.is_ok())
            } else {
                serde_json::from_slice(text).ok().map(|mut message: Value| message["state"].take())
            };
            let Some(state) = state else {
                self.steps.extend((!self.targets.is_relayed).then_some(Step::UnreadableState));
                continue;
            };
            let Some(advance) = interpret(&state) else { continue };
            let covered_before = covered.len();
            covered.extend(advance.streams.iter().map(|(stream, _)| *stream));
            if covered.len() > covered_before {
                advances.push((line.start, advance));
            }
            if covered.len() == self.targets.count() {
                break;
            }
        }
        advances
    }

    fn relay_state(&mut self, page: &Page<'_>, line: Range<usize>) {
        if self.targets.is_relayed {
            self.count_records();
            let text = &page.chunk.bytes()[line.clone()];
            let is_sound = str::from_utf8(text).is_ok() && state_outline(text).is_some();
            self.steps.push(if is_sound { Step::State(line) } else { Step::UnreadableState });
        }
    }

    #[inline]
    fn count_record(&mut self, stream: usize) {
        if self.targets.is_relayed {
            self.uncounted.extend((self.lanes[stream].uncounted == 0).then_some(stream));
            self.lanes[stream].uncounted += 1;
        }
    }

    fn count_records(&mut self) {
        let counts = self
            .uncounted
            .drain(..)
            .map(|stream| Step::Counted(stream, std::mem::take(&mut self.lanes[stream].uncounted)));
        self.steps.extend(counts);
    }

    /// Says whether the line was a record or a state.
    #[inline]
    fn decode_line<'a>(
        &mut self,
        page: &Page<'a>,
        line: Range<usize>,
        is_text: bool,
        head: &mut Option<Head<'a>>,
    ) -> Result<bool> {
        let text = &page.chunk.bytes()[line.clone()];
        let mut scanner = Scanner::new(text);
        let mut envelope = Envelope::default();
        let has_data = match head {
            Some(known) if text.starts_with(known.text) => {
                scanner.advance(known.text.len());
                envelope = known.envelope;
                Ok(true)
            }
            _ => envelope.read_head(&mut scanner).inspect(|has_data| {
                if *has_data {
                    *head = Some(Head { text: scanner.since(0), envelope, stream: self.stream_of(&envelope) });
                }
            }),
        };
        let problem = match (has_data, &head) {
            (Ok(true), Some(head)) => {
                match self.decode_data(page, line.start, is_text, head, &mut scanner, &mut envelope) {
                    Ok(Data::Unwanted) if self.targets.is_relayed => return Err(unknown_stream(&envelope)),
                    Ok(Data::Taken | Data::Unwanted) => return Ok(true),
                    Ok(Data::Unsound) if is_text => Ok("the message names no stream"),
                    Ok(Data::Unsound) => Ok("the message is not valid UTF-8"),
                    Err(invalid) => Err(invalid),
                }
            }
            (has_data, _) => has_data.map(|_| "the message has no `data`"),
        };
        let is_relayed = self.targets.is_relayed;
        let is_broken = problem.is_err() && (mentions_record(text) || (is_relayed && !text.trim_ascii().is_empty()));
        if !envelope.is_record() && !is_broken {
            if envelope.is_state() && !(is_relayed && has_data == Ok(true)) {
                self.relay_state(page, line);
            } else {
                self.steps.push(Step::Other(line));
            }
            return Ok(envelope.is_state());
        }
        let stream = match envelope.stream {
            Some(_) => self.stream_of(&envelope),
            None => head.and_then(|head| head.stream).or(Some(self.targets.first)),
        };
        // The platform has counted any record that it could read.
        let is_counted = problem.is_ok() && envelope.stream.is_some() && stream.is_some();
        let Some(stream) = stream.or(is_relayed.then_some(self.targets.first)) else { return Ok(true) };
        let reason = match problem {
            Ok(reason) => reason.to_owned(),
            Err(Invalid::TooDeep) => return Err(limits::record_too_deep(&page.position(line.start))),
            Err(invalid) => format!("{invalid} at byte {}", scanner.position() + 1),
        };
        let is_withheld = self.targets.any_excludes;
        self.segment(stream).add_broken(page, line, reason, is_withheld);
        if is_counted {
            self.count_record(stream);
        }
        Ok(true)
    }

    /// Reads from `data` to the end of the line. If the head names a wanted
    /// stream, the values go straight into its columns; the rest of the line seldom proves that wrong.
    #[inline]
    fn decode_data<'a>(
        &mut self,
        page: &Page<'a>,
        line_start: usize,
        is_text: bool,
        head: &Head<'a>,
        scanner: &mut Scanner<'a>,
        envelope: &mut Envelope<'a>,
    ) -> Result<Data, Invalid> {
        let is_object = scanner.peek() == Some(b'{');
        let start = line_start + scanner.position();
        let likely = head.stream.filter(|_| is_text && is_object);
        let tried = likely.and_then(|stream| self.segment(stream).try_data(scanner));
        let filled = likely.filter(|_| tried.is_some());
        let passed = tried.unwrap_or_else(|| scanner.value().map(drop));
        let data = start..line_start + scanner.position();
        let read = passed.and_then(|()| envelope.read_tail(scanner));
        let is_sound = read.is_ok() && is_text && envelope.is_record() && envelope.stream.is_some();

        let is_as_head = envelope.stream == head.envelope.stream && envelope.namespace == head.envelope.namespace;
        let stream = if is_as_head { head.stream } else { self.stream_of(envelope) }.filter(|_| is_sound);
        if let Some(wrong) = filled.filter(|_| filled != stream) {
            self.segment(wrong).abandon();
        }
        if let Some(stream) = stream {
            let (segment, record) = (self.segment(stream), Sound::new(page, data, envelope));
            if filled == Some(stream) {
                segment.confirm(page, record);
            } else {
                segment.add_data(page, record);
            }
            segment.changes += envelope.meta.map_or(0, count_changes);
            self.count_record(stream);
        }
        read.map(|()| match stream {
            Some(_) => Data::Taken,
            None if is_sound => Data::Unwanted,
            None => Data::Unsound,
        })
    }

    fn stream_of(&self, envelope: &Envelope<'_>) -> Option<usize> {
        self.targets.find(&envelope.stream?.bytes(), envelope.namespace.map(Text::bytes).as_deref())
    }

    fn lane(&mut self, stream: usize) -> &mut Lane<'t> {
        if self.lanes.len() <= stream {
            self.lanes.resize_with(stream + 1, Lane::default);
        }
        &mut self.lanes[stream]
    }

    #[inline]
    fn segment(&mut self, stream: usize) -> &mut Segment<'t> {
        let index = self.lanes.get(stream).and_then(|lane| lane.open).unwrap_or_else(|| self.open_segment(stream));
        &mut self.segments[index]
    }

    fn open_segment(&mut self, stream: usize) -> usize {
        let index = self.segments.len();
        let lane = self.lane(stream);
        lane.open = Some(index);
        let mut segment = lane.spare.pop().unwrap_or_else(|| Segment::new(self.targets.get(stream)));
        segment.reset();
        self.segments.push(segment);
        self.steps.push(Step::Segment(index));
        index
    }
}

#[cold]
fn unknown_stream(envelope: &Envelope<'_>) -> Error {
    let parts = [envelope.namespace, envelope.stream].into_iter().flatten().map(Text::bytes);
    let label: String = String::from_utf8_lossy(&Vec::from_iter(parts).join(&b'.')).chars().take(200).collect();
    Error::new(format!("a record is of the stream `{label}`, which the catalog does not have"))
        .with_hint("give the source and the destination the same catalog")
}
