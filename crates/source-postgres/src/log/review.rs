//! Compares the catalog with the streams' positions, to find the tables that need a snapshot.

use super::Names;
use super::publication::{GENERATED_SINCE, Publication};
use super::rules::{self, Generated};
use crate::catalog::{Layout, Selected};
use crate::client::Connection;
use crate::fault::Outcome;
use crate::position::{Following, Position};
use crate::scan::Sizes;
use crate::session::Session;

pub(super) fn generated(connection: &Connection, publication: Option<&Publication>) -> Generated {
    let version = connection.version;
    Generated { version, are_published: publication.map_or(version >= GENERATED_SINCE, |found| found.has_generated) }
}

/// Refuses the first table that cannot be read from the log, after making sure that none is harmed by it.
pub(super) fn refuse_unfit(
    session: &Session<'_>,
    control: &mut Connection,
    names: &Names,
    publication: Option<&Publication>,
    all: &[Selected],
) -> Outcome<()> {
    let (generated, mut first) = (generated(control, publication), None);
    for selected in all {
        let (table, key) = (&selected.table, &session.plan.streams[selected.stream].stream.key);
        let harm = rules::harm(table, key, generated);
        if let Some(publication) = publication.filter(|_| harm.is_some()) {
            publication.let_go(control, names, table)?;
        }
        first = first.or(harm).or_else(|| rules::lack(table, key, |name| selected.wants(name), generated));
    }
    first.map_or(Ok(()), |refusal| Err(refusal.into()))
}

/// Brings the positions of `streams` up to date with their tables, `all`. True if the columns of one have changed.
pub(super) fn reconcile(
    session: &Session<'_>,
    connection: &mut Connection,
    publication: &Publication,
    streams: &[usize],
    all: &[Selected],
) -> Outcome<bool> {
    let new_leaves = |selected: &Selected| {
        let books = session.books.lock();
        books.position(selected.stream).map(|position| position.layout.new_leaves(&selected.table)).unwrap_or_default()
    };
    let grown: Vec<_> = all.iter().filter(|selected| !new_leaves(selected).is_empty()).collect();
    let mut filled = Vec::new();
    if !grown.is_empty() {
        // A partition that is attached brings rows that the log never had, and cannot be told from one that is created.
        let sizes = Sizes::read(connection, grown.iter().map(|selected| &selected.table))?;
        let has_rows = |selected: &&Selected| new_leaves(selected).iter().any(|leaf| sizes.of_leaf(*leaf).pages > 0);
        filled.extend(grown.into_iter().filter(has_rows).map(|selected| selected.stream));
    }
    let books = &mut session.books.lock();
    for stream in streams.iter().filter(|stream| all.iter().all(|selected| selected.stream != **stream)) {
        books.let_vanish(*stream);
    }
    let mut has_changed = false;
    for selected in all {
        let (stream, table, member) = (selected.stream, &selected.table, publication.membership(&selected.table));
        let Some(Position { layout: old, log: Some(following), scan, .. }) = books.position(stream) else {
            let log = Some(Following { run: books.shared.run, member, ..Following::default() });
            *books.position_mut(stream) = Some(Position { log, ..Position::new(Layout::new(selected, None)) });
            continue;
        };
        let layout = Layout::new(selected, Some(old));
        if layout == *old && following.member == member {
            continue;
        }
        has_changed |= !layout.has_columns_of(old);
        let has_gap = old.oid != table.oid || following.member != member;
        let other_reasons = [
            (has_gap, "it was out of the publication, or that was altered"),
            (filled.contains(&stream), "it has a new partition with rows"),
            (scan.is_some() && old.have_rows_moved(table), "it was rewritten while it was read"),
        ];
        let other_reason = other_reasons.into_iter().find_map(|(holds, reason)| holds.then(|| reason.into()));
        let keeps_rows = other_reason.is_none() && books.would_repeat_rows(stream);
        match old.why_stale(selected).or(other_reason) {
            Some(reason) if keeps_rows => books.leave_appended(stream, &reason),
            Some(reason) => books.outdate(stream, has_gap, &reason),
            None => {}
        }
        if let Some(Position { layout: kept, log: Some(following), .. }) = books.position_mut(stream) {
            (*kept, following.member) = (layout, member);
        }
    }
    Ok(has_changed)
}
