//! The streams that are read by queries alone: whole tables, and what is new by a cursor. They hold nothing at the
//! source and need no right but SELECT.

use std::time::Duration;

use chferry_core::source::Extent;
use chferry_core::{Change, Result};

use crate::catalog::{Layout, Selected};
use crate::client::Connection;
use crate::cursor::Cursor;
use crate::fault::{Fault, Halt, Outcome};
use crate::log::snapshot_row;
use crate::position::{Books, Position};
use crate::scan::{self, Job, Order, Sizes};
use crate::session::{BEGIN_SNAPSHOT, Session};

/// While following, how often a cursor is asked at most.
const POLL: Duration = Duration::from_secs(1);
/// A larger load goes on with a warning where a smaller one would start over.
const REREAD_BYTES: u64 = 10 << 30;

pub(crate) fn read(session: &Session<'_>, halt: &Halt, streams: &[usize]) -> Outcome<()> {
    loop {
        session.persist(halt, || read_once(session, halt, streams))?;
        if !session.plan.follow {
            return Ok(());
        }
        halt.sleep(POLL.max(session.plan.flush_every))?;
    }
}

fn read_once(session: &Session<'_>, halt: &Halt, streams: &[usize]) -> Outcome<()> {
    let is_due = |stream: &usize| session.plan.follow || !session.books.lock().is_completed(*stream);
    let streams: Vec<_> = streams.iter().copied().filter(is_due).collect();
    if streams.is_empty() {
        return Ok(());
    }
    let mut holder = session.connection(halt)?;
    let snapshot =
        holder.value(&format!("{BEGIN_SNAPSHOT}; SELECT pg_export_snapshot()"))?.ok_or_else(Fault::malformed)?;
    session.show("");
    let all = session.select(&session.catalog(&mut holder, &streams)?, &streams)?;
    let sizes = Sizes::read(&mut holder, all.iter().map(|selected| &selected.table))?;
    let (time_ms, mut jobs) = (holder.now_ms()?, Vec::new());
    for selected in &all {
        let position = prepare(session, &mut holder, selected, &sizes)?;
        let mut books = session.books.lock();
        let plan = &session.plan.streams[selected.stream];
        let cursor = position.cursor.as_ref().filter(|cursor| plan.extent == Extent::New || cursor.has_begun);
        let has_rows_to_read = position.scan.is_some();
        // Beside rows that came from the log, these must rank by it too: below whatever it has yet to give.
        let beside_log = books.shared.log.filter(|_| plan.stream.cursor.is_none() && !plan.can_restart);
        jobs.extend(has_rows_to_read.then(|| Job {
            selected,
            filter: cursor.map(|cursor| cursor.filter(selected)),
            is_selective: cursor.is_some_and(|cursor| cursor.has_begun),
            change: beside_log.map(|place| Change { order: None, ..snapshot_row(place.lsn, time_ms) }),
        }));
        *books.position_mut(selected.stream) = Some(position);
        if !has_rows_to_read {
            finish(&mut books, selected.stream)?;
        }
    }
    if !jobs.is_empty() {
        scan::read(session, halt, &snapshot, &jobs, &finish)?;
    }
    // Every row has been given, so losing this connection now loses nothing.
    if holder.execute("COMMIT").is_ok() {
        session.put_back(holder);
    }
    Ok(())
}

/// The stream's position, with a scan in it unless nothing is new.
fn prepare(session: &Session<'_>, holder: &mut Connection, selected: &Selected, sizes: &Sizes) -> Outcome<Position> {
    let stream = &session.plan.streams[selected.stream].stream;
    let saved = take_up(&mut session.books.lock(), selected, sizes, stream.cursor.as_deref())?;
    let layout = Layout::new(selected, saved.as_ref().map(|saved| &saved.layout));
    let (scan, cursor) = saved.map(|saved| (saved.scan, saved.cursor)).unwrap_or_default();
    let cursor = cursor.or_else(|| stream.cursor.as_deref().map(Cursor::new));
    let mut position = Position { scan, cursor, ..Position::new(layout) };
    if position.scan.is_none() && position.cursor.as_mut().map_or(Ok(true), |cursor| cursor.aim(holder, selected))? {
        let is_selective = position.cursor.as_ref().is_some_and(|cursor| cursor.has_begun);
        position.scan =
            Some(sizes.divide(holder, selected, if is_selective { 0 } else { session.plan.workers.get() })?);
    }
    Ok(position)
}

/// As much of the saved position as a new snapshot can go on from.
fn take_up(
    books: &mut Books<'_>,
    selected: &Selected,
    sizes: &Sizes,
    cursor: Option<&str>,
) -> Result<Option<Position>> {
    let (stream, table, label) = (selected.stream, &selected.table, selected.table.label());
    let Some(mut saved) = books.position(stream).cloned() else { return Ok(None) };
    let order = saved.scan.as_ref().map(|scan| scan.order.clone());
    let has_other_cursor = saved.cursor.as_ref().map(|cursor| cursor.column.as_str()) != cursor;
    let have_pages_moved = order == Some(Order::Pages) && saved.layout.have_rows_moved(table);
    let is_rewritten =
        order.is_some() && (saved.layout.have_rows_moved(table) || saved.layout.why_stale(selected).is_some());
    // An update can move a row between the pages that were read and those that were not. A cursor finds it later.
    let has_drifted = cursor.is_none()
        && saved
            .scan
            .as_ref()
            .is_some_and(|scan| scan.order == Order::Pages && scan.updates != sizes.of(table).updates);
    let is_better_read_again = has_drifted && sizes.of(table).bytes < REREAD_BYTES;
    if books.start_over(stream, is_rewritten || is_better_read_again, has_other_cursor, cursor.is_some())? {
        return Ok(None);
    }
    if let Some(reason) = saved.layout.why_values_differ(selected) {
        books.ask_attention(format!("earlier rows of {label} may differ, since {reason}; --resync reads them again"));
    }
    if have_pages_moved {
        saved.scan = None;
        books.ask_attention(format!("{label} was rewritten halfway through a read, so some of its rows arrive twice"));
    } else if has_drifted {
        books.ask_attention(format!(
            "the read of {label} was interrupted, and rows that were updated meanwhile may be missing or doubled"
        ));
    }
    Ok(Some(saved))
}

fn finish(books: &mut Books<'_>, stream: usize) -> Result<()> {
    books.end_query(stream, Cursor::reach_goal)
}
