//! The streams that are read by queries alone: whole tables, and what is new by a cursor. They hold nothing at the
//! source.

use std::time::Duration;

use chferry_core::{Change, Error, Result};

use super::join::snapshot_row;
use super::scan::{self, Work};
use super::ties::AT_GOAL;
use super::{Books, Cursor, Database, Outcome, Parts, Place, Position, Purpose, Reader, Session, Table};
use crate::{Halt, Ranges};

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
    let saved = take_up(&mut session.books.lock(), table, column)?;
    let mut position = Position { log: None, ..saved.unwrap_or_default() };
    position.cursor = column.map(|column| position.cursor.take().unwrap_or_else(|| Cursor::new(column)));
    D::lay_out(table, &mut position.layout, None);
    if position.scan.is_none() {
        let is_selective = position.cursor.as_ref().is_some_and(|cursor| cursor.has_begun);
        let aimed = position.cursor.as_mut().map(|cursor| reader.aim(session, table, cursor)).transpose()?;
        let parts = aimed.unwrap_or(Parts { has_ranges: true, has_ties: false });
        let mut scan = reader.plan(session, table, is_selective)?;
        if !parts.has_ranges {
            scan.ranges = Ranges::default();
        }
        if parts.has_ties {
            scan.ranges.add(AT_GOAL, []);
        }
        position.scan = Some(scan).filter(|scan| !scan.ranges.is_empty());
    }
    let (books, has_rows_to_read) = (&mut session.books.lock(), position.scan.is_some());
    *books.position_mut(stream) = Some(position);
    if has_rows_to_read { Ok(()) } else { Ok(finish(books, stream)?) }
}

/// As much of the saved position as a new view can go on from.
fn take_up<D: Database>(
    books: &mut Books<'_, D>,
    table: &D::Table,
    cursor: Option<&str>,
) -> Result<Option<Position<D>>> {
    let (stream, label) = (table.stream(), books.label(table.stream()));
    let Some(mut saved) = books.position(stream).cloned() else { return Ok(None) };
    let (drift, is_cut) = (D::drift(table, &saved), books.has_uncovered_rows(stream));
    let has_other_cursor = saved.cursor.as_ref().map(|cursor| cursor.column.as_str()) != cursor;
    let has_drifted = drift.order.is_some() || drift.values.is_some() || drift.is_rewritten;
    if (has_drifted || has_other_cursor || is_cut) && books.withdraw(stream)? {
        *books.position_mut(stream) = None;
        return Ok(None);
    }
    if is_cut {
        return Err(Error::new(format!("the read of {label} was cut short, and cannot go on from the middle"))
            .with_hint("run the same command again"));
    }
    if has_other_cursor && cursor.is_some() {
        return Err(Error::usage(format!("{label} has been synced by its log, in full or by another cursor"))
            .with_hint("add --resync to rebuild it by this cursor"));
    }
    if let Some(reason) = drift.order {
        books.refuse_repeat(stream, reason)?;
        saved.scan = None;
    }
    match drift.values {
        Some(reason) if books.is_appended(stream) => books.leave_appended(stream, &reason),
        Some(reason) => {
            books.refuse_repeat(stream, &reason)?;
            books.warn(&format!("{label} is read again, since {reason}"));
            return Ok(None);
        }
        None => {}
    }
    Ok(Some(saved))
}

/// Only a cursor leaves a position behind.
fn finish<D: Database>(books: &mut Books<'_, D>, stream: usize) -> Result<()> {
    let position = books.position_mut(stream);
    match position.as_mut().and_then(|position| position.cursor.as_mut()) {
        Some(cursor) => cursor.reach_goal(),
        None => *position = None,
    }
    if books.is_completed(stream) { books.checkpoint(stream) } else { books.complete(stream) }
}
