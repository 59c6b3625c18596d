//! The streams that are read by queries alone: whole tables, and what is new by a cursor.

use std::time::Duration;

use chferry_core::{Change, Result};

use super::cursor::{AT_GOAL, Cursor};
use super::scan::{self, Scan, Work};
use super::{Books, Database, Outcome, Place, Position, Purpose, Session, Table};
use crate::{Halt, Ranges, snapshot_row};

/// While following, how often a cursor is asked at most.
const POLL: Duration = Duration::from_secs(1);

pub(super) fn read<D: Database>(session: &Session<'_, D>, halt: &Halt, streams: &[usize]) -> Outcome<(), D> {
    loop {
        session.persist(halt, || read_once(session, &halt.nested(), streams))?;
        if !session.plan.follow {
            return Ok(());
        }
        halt.sleep(POLL.max(session.plan.flush_every))?;
    }
}

fn read_once<D: Database>(session: &Session<'_, D>, halt: &Halt, streams: &[usize]) -> Outcome<(), D> {
    let (first, again): (Vec<_>, Vec<_>) =
        streams.iter().partition(|stream| !session.books.lock().is_completed(**stream));
    let streams = if session.plan.follow { [&first[..], &again].concat() } else { first.clone() };
    if streams.is_empty() {
        return Ok(());
    }
    // Beside rows that came from the log, these must rank by it too: below whatever it has yet to give.
    let log = session.books.lock().shared.log.as_ref().map(Place::rank);
    let mut view = D::view(session, halt, &streams, session.readers_for(&first), Purpose::Queries)?;
    session.missing(&streams, &view.tables)?;
    session.show("");
    for table in &view.tables {
        prepare(session, &mut view.readers[0], table)?;
    }
    let (plan, time_ms) = (session.plan, view.time_ms);
    let change = |stream: usize| {
        let beside_log =
            log.filter(|_| plan.streams[stream].stream.cursor.is_none() && !plan.streams[stream].can_restart);
        beside_log.map(|rank| Change { order: None, ..snapshot_row(rank, time_ms) })
    };
    scan::read(session, halt, &view.tables, view.readers, &Work { change: &change, finish: finish::<D> })
}

/// Puts a scan into the stream's position, or finishes the stream if nothing is new.
fn prepare<D: Database>(session: &Session<'_, D>, reader: &mut D::Reader, table: &D::Table) -> Outcome<(), D> {
    let stream = table.stream();
    let column = session.plan.streams[stream].stream.cursor.as_deref();
    let saved = take_up::<D>(&mut session.books.lock(), table, column)?;
    let mut position = Position::<D> { log: None, ..saved.unwrap_or_else(|| Position::<D>::new(D::Layout::default())) };
    position.cursor = column.map(|column| position.cursor.take().unwrap_or_else(|| Cursor::new(column)));
    D::lay_out(table, &mut position.layout, None);
    if position.scan.is_none() {
        let is_selective = position.cursor.as_ref().is_some_and(|cursor| cursor.has_begun);
        let (below, at_goal) =
            position.cursor.as_mut().map_or(Ok((true, false)), |cursor| cursor.aim(session, reader, table))?;
        let mut scan = Scan::plan::<D>(reader, table, if is_selective { 1 } else { session.range_count(stream) })?;
        if !below {
            scan.ranges = Ranges::default();
        }
        if at_goal {
            scan.ranges.add(AT_GOAL, []);
        }
        position.scan = Some(scan).filter(|scan| !scan.ranges.is_empty());
    }
    let (books, has_rows_to_read) = (&mut session.books.lock(), position.scan.is_some());
    *books.position_mut(stream) = Some(position);
    if has_rows_to_read { Ok(()) } else { Ok(finish::<D>(books, stream)?) }
}

/// As much of the saved position as a new view can go on from.
fn take_up<D: Database>(
    books: &mut Books<'_, D>,
    table: &D::Table,
    cursor: Option<&str>,
) -> Result<Option<Position<D>>> {
    let stream = table.stream();
    let Some(mut saved) = books.position(stream).cloned() else { return Ok(None) };
    let has_other_cursor = saved.cursor.as_ref().map(|cursor| cursor.column.as_str()) != cursor;
    let is_changed = saved.scan.as_ref().is_some_and(|scan| scan.fingerprint != table.fingerprint());
    if books.start_over(stream, is_changed, has_other_cursor, cursor.is_some())? {
        return Ok(None);
    }
    if is_changed {
        saved.scan = None;
        let label = books.label(stream);
        books.ask_attention(format!("{label} was altered halfway through a read, so some of its rows arrive twice"));
    }
    Ok(Some(saved))
}

fn finish<D: Database>(books: &mut Books<'_, D>, stream: usize) -> Result<()> {
    books.end_query(stream, Cursor::reach_goal)
}
