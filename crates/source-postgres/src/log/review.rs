//! Compares the catalog with the streams' positions, to find the tables that need a snapshot.

use chferry_database::engine::Position;

use super::publication::{GENERATED_SINCE, Publication};
use super::rules::{self, Generated};
use crate::catalog::{self, Layout, Selected};
use crate::client::Connection;
use crate::database::Session;
use crate::fault::Outcome;

pub(super) fn generated(connection: &Connection, publication: Option<&Publication>) -> Generated {
    let version = connection.version;
    Generated { version, are_published: publication.map_or(version >= GENERATED_SINCE, |found| found.has_generated) }
}

/// Refuses the first table that cannot be read from the log, after making sure that none is harmed by it.
pub(super) fn refuse_unfit(
    session: &Session<'_>,
    control: &mut Connection,
    publication: Option<&Publication>,
    all: &[Selected],
) -> Outcome<()> {
    let (generated, mut first) = (generated(control, publication), None);
    for selected in all {
        let (table, key) = (&selected.table, &session.plan.streams[selected.stream].stream.key);
        let harm = rules::harm(table, key, generated);
        if let Some(publication) = publication.filter(|_| harm.is_some()) {
            publication.let_go(control, &session.database.names, table)?;
        }
        first = first.or(harm).or_else(|| rules::lack(table, key, |name| selected.wants(name), generated));
    }
    first.map_or(Ok(()), |refusal| Err(refusal.into()))
}

/// Brings positions up to date with their tables. True if one is another table now, or has other columns.
pub(super) fn reconcile(
    session: &Session<'_>,
    connection: &mut Connection,
    publication: &Publication,
    all: &[Selected],
) -> Outcome<bool> {
    let mut attached = Vec::new();
    for selected in all {
        let books = session.books.lock();
        let known = books.position(selected.stream).filter(|known| known.layout.oid == selected.table.oid);
        attached.extend(known.into_iter().flat_map(|known| known.layout.attached_leaves(&selected.table)));
    }
    // Whether such a partition brought its rows or got them later cannot be told.
    let sizes = (!attached.is_empty()).then(|| catalog::sizes(connection, attached.into_iter())).transpose()?;
    let is_filled = |leaf: &u32| sizes.as_ref().and_then(|sizes| sizes.get(leaf)).is_some_and(|size| size.pages > 0);
    let (books, mut has_changed) = (&mut session.books.lock(), false);
    for selected in all {
        let (stream, table) = (selected.stream, &selected.table);
        let Some(Position { layout: old, log: Some(following), scan, .. }) = books.position(stream) else { continue };
        let (mut layout, member) = (Layout::new(selected, Some(old)), Some(publication.membership(table)));
        layout.standing = publication.standing(table);
        if layout == *old && following.member == member {
            continue;
        }
        let is_replaced = old.oid != table.oid;
        has_changed |= is_replaced || !layout.has_columns_of(old);
        let (was_out, may_have_been_unlogged) = (following.member != member, layout.may_have_been_unlogged_since(old));
        let keeps_rows = books.would_repeat_rows(stream);
        if may_have_been_unlogged && keeps_rows && !is_replaced {
            books.doubt(stream, "was emptied, rewritten or unlogged; rows written while it was unlogged are missing");
        }
        let other_reasons = [
            (was_out, "it was out of the publication, or that was altered"),
            (layout.has_moved_since(old), "it was moved, and its publication may have left it out"),
            (may_have_been_unlogged && !keeps_rows, "it was rewritten, and may have been unlogged for a while"),
            (table.leaves.iter().any(|leaf| is_filled(&leaf.oid)), "it has a new partition with rows"),
            (scan.is_some() && old.have_rows_moved(table), "it was rewritten while it was read"),
        ];
        let other_reason = other_reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason));
        match (other_reason, old.why_stale(selected)) {
            _ if is_replaced => books.replace(stream, "it was created anew"),
            (Some(reason), _) => books.outdate(stream, was_out, reason),
            (None, Some(reason)) if keeps_rows => books.leave_appended(stream, &reason),
            (None, Some(reason)) => books.outdate(stream, false, &reason),
            (None, None) => {}
        }
        if let Some(Position { layout: kept, log: Some(following), .. }) = books.position_mut(stream) {
            (*kept, following.member) = (layout, member);
        }
    }
    Ok(has_changed)
}
