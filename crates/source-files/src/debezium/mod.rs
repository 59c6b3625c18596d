//! Debezium's change events, one on each line.
//!
//! `event` finds the parts of a line, and `origin` its table and its place in the source's order. `schema` reads
//! declared types, `encoding` undoes Debezium's spellings, and `columns` pushes a row's members. `reader` makes rows
//! of events on any core; `past` holds what must pass from one batch to the next.

mod columns;
mod encoding;
mod event;
mod origin;
mod past;
mod placeholder;
mod reader;
mod schema;

use chferry_core::parallel::Turn;
use chferry_core::{Error, Result, Rows};

use crate::chunk::{Decoded, Records};
use crate::layout::Sample;
use crate::session::Session;
use event::{Body, Event};
pub use past::Past;
use reader::Reader;

/// So many lines without an event show that the input holds something else.
const TELLING_LINES: usize = 32;

/// Gives the events to `emit`, in batches that end at each truncate.
pub fn decode(
    records: &Records<'_>,
    rows: &mut Rows,
    turn: Option<&Turn<'_>>,
    session: &Session<'_>,
    mut emit: impl FnMut(Decoded) -> Result<()>,
) -> Result<()> {
    let mut next = Some(0);
    while let Some(from) = next {
        let (batch, stretch) = rows.decode(turn, |rows| Reader::new(records, rows, turn, session).read(from))?;
        next = stretch.next;
        let mut truncate = session.past.lock().take_in(stretch, records)?;
        // Known ahead of the rows that it removes, it excuses their unchanged values. Only arrival needs it behind.
        if let Some(truncate) = truncate.take_if(|truncate| truncate.order.is_some()) {
            emit(Decoded::Truncate(truncate))?;
        }
        if batch.rows > 0 || !batch.rejects.is_empty() {
            emit(Decoded::Batch(batch))?;
        }
        if let Some(truncate) = truncate {
            emit(Decoded::Truncate(truncate))?;
        }
    }
    Ok(())
}

/// Whether the input holds events; false if that takes more of it to tell.
pub fn sniff(sample: Sample<'_>, newline: u8) -> Result<bool> {
    let lines = || sample.text.split(|byte| *byte == newline).filter(|line| !line.trim_ascii().is_empty());
    // A table's rows of two cells would pass for keys with tombstones.
    let is_event = |line| {
        Event::parse(line, &[]).is_ok_and(|event| !matches!(event.body, Body::Tombstone) || !event.has_bare_key())
    };
    let is_cut_in_first_line = !sample.is_whole && !sample.text.contains(&newline) && sample.text.starts_with(b"{");
    if is_cut_in_first_line || lines().any(is_event) {
        return Ok(true);
    }
    if !sample.is_whole && lines().count() < TELLING_LINES {
        return Ok(false);
    }
    // The text is not shown, since it may hold an excluded column.
    let flaw = lines().find_map(|line| Event::parse(line, &[]).err()).unwrap_or(event::NO_EVENT);
    Err(Error::new(format!("{} does not hold Debezium's change events", sample.name))
        .with_cause(format!("its first line is {flaw}"))
        .with_hint("give one event on each line (jq -c does that); for plain records, give another --format"))
}

/// Nothing that is appended can make such a line mean something else.
pub fn is_whole_event(line: &[u8]) -> bool {
    line.ends_with(b"}") && Event::parse(line, &[]).is_ok_and(|event| !matches!(event.body, Body::Tombstone))
}

/// The length of whole lines without a last delete, which may be the first half of a key's move. Never 0.
pub fn length_before_open_move(lines: &[u8], newline: u8) -> usize {
    let mut start = lines.len();
    // Its tombstone may follow it.
    for line in lines[..start - 1].rsplit(|byte| *byte == newline).take(2) {
        start -= line.len() + 1;
        match Event::parse(line, &[]).map(|event| event.body) {
            Ok(Body::Delete(_)) if start > 0 => return start,
            Ok(Body::Tombstone) => {}
            _ => break,
        }
    }
    lines.len()
}
