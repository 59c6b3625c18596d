//! Gathers the changes of all tables, and gives them as batches under one checkpoint.

use std::collections::HashMap;
use std::sync::atomic::Ordering;

use chferry_database::engine::{Join, Rank};

use super::fetch::Fetched;
use super::pgoutput::SentColumn;
use super::relation::Relation;
use super::window::{Entry, Window};
use super::{Place, slot};
use crate::catalog::Selected;
use crate::client::Connection;
use crate::database::{Books, Session};
use crate::fault::{Fault, Outcome};
use crate::values::RowWriter;

/// Larger windows only leave the processor's cache.
const WINDOW_BYTES: usize = 2 << 20;
/// How many rows' long values one window fetches: at first, and at most.
const FETCHES: (usize, usize) = (16, 2048);

pub(super) struct Gatherer<'a, 's> {
    session: &'a Session<'s>,
    pub is_binary: bool,
    tables: HashMap<u32, Followed<'a>>,
    /// Something waits for `give`.
    pub is_due: bool,
    bytes: usize,
    fetches: usize,
    fetch_limit: usize,
}

struct Followed<'a> {
    selected: &'a Selected,
    relation: Option<Relation>,
    window: Window,
    /// Copies from the books. A snapshot that has ended since only causes a needless fetch.
    join: Join,
    is_scanning: bool,
}

impl<'a, 's> Gatherer<'a, 's> {
    pub fn new(session: &'a Session<'s>, all: &'a [Selected], is_binary: bool) -> Self {
        let follow = |selected| Followed {
            selected,
            relation: None,
            window: Window::default(),
            join: Join::default(),
            is_scanning: true,
        };
        let tables = all.iter().map(|selected| (selected.table.oid, follow(selected))).collect();
        let mut gatherer =
            Self { session, is_binary, tables, is_due: false, bytes: 0, fetches: 0, fetch_limit: FETCHES.0 };
        gatherer.refresh(&session.books.lock());
        gatherer
    }

    /// The next round asks for the log as text.
    pub fn turn_to_text(&self) -> Fault {
        self.session.database.tap.needs_text.store(true, Ordering::Relaxed);
        Fault::Altered
    }

    fn refresh(&mut self, books: &Books<'_>) {
        for table in self.tables.values_mut() {
            (table.join, table.is_scanning) =
                (books.join(table.selected.stream), books.is_scanning(table.selected.stream));
        }
    }

    /// Whether the log's description of a table is news. If so, what has gathered must be given before `describe`.
    pub fn is_news(&self, oid: u32, sent: &[SentColumn]) -> bool {
        self.tables.get(&oid).is_some_and(|table| table.relation.as_ref().is_none_or(|known| known.sent != sent))
    }

    pub fn has_changes_of(&self, oid: u32) -> bool {
        self.tables.get(&oid).is_some_and(|table| !table.window.is_empty())
    }

    /// False if the description is not the catalog's, which may be older or newer.
    pub fn describe(&mut self, oid: u32, sent: Vec<SentColumn>) -> Outcome<bool> {
        let Some(table) = self.tables.get_mut(&oid) else { return Ok(true) };
        let (session, stream) = (self.session, table.selected.stream);
        let books = session.books.lock();
        let layout = &books.position(stream).ok_or(Fault::Altered)?.layout;
        let relation = Relation::new(sent, table.selected, layout, &session.plan.streams[stream].stream.key);
        if self.is_binary && !relation.kinds.iter().flatten().all(|kind| kind.has_binary_form()) {
            return Err(self.turn_to_text());
        }
        Ok(table.relation.insert(relation).is_current)
    }

    pub fn add(&mut self, oid: u32, mut entry: Entry, tuples: &[u8]) -> Outcome<()> {
        let commit = entry.transaction.commit.into();
        let Some(table) = self.tables.get_mut(&oid).filter(|table| table.join.takes(commit)) else { return Ok(()) };
        let relation = table.relation.as_ref().ok_or_else(Fault::malformed)?;
        if relation.is_strange {
            if table.join.is_in_snapshot(commit) {
                return Ok(());
            }
            let (session, reason) = (self.session, "its columns or its replica identity were different for a while");
            session.books.lock().outdate(table.selected.stream, false, reason);
            return Err(Fault::Altered);
        }
        entry.choose_origin(tuples, relation, &table.join, table.is_scanning)?;
        if entry.is_fetched {
            // This fetch is yet to come, so it is later than all else in the window.
            table.join.note_fetch(Rank(u128::MAX));
            self.fetches += 1;
        }
        // A null is one byte here, and takes its full width in a column.
        self.bytes += tuples.len() + size_of::<Entry>() + 8 * relation.sent.len();
        self.is_due = true;
        table.window.push(entry, tuples);
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= WINDOW_BYTES.min(self.session.plan.memory / 8) || self.fetches >= self.fetch_limit
    }

    /// Gives what has gathered, then the truncate of some tables, and a checkpoint that says the log is read to `place`.
    pub fn give(&mut self, control: &mut Connection, place: Place, truncate: Option<(&[u32], Entry)>) -> Outcome<()> {
        let session = self.session;
        let mut written = Vec::new();
        for table in self.tables.values_mut().filter(|table| !table.window.is_empty()) {
            let (window, selected) = (std::mem::take(&mut table.window), table.selected);
            let relation = table.relation.as_ref().ok_or_else(Fault::malformed)?;
            let fetched = Fetched::read(control, &selected.table, relation, &table.join, &window)?;
            let mut writer = RowWriter::new(&session.plan.streams[selected.stream].shape);
            window.write(&mut writer, relation, &fetched, &selected.table.label())?;
            written.push((selected, relation, window, fetched, writer));
        }
        let fetched_at = (self.fetches > 0).then(|| slot::end_of_log(control)).transpose()?;
        let fetched_bytes: usize = written.iter().map(|(.., fetched, _)| fetched.bytes()).sum();
        if let Some(row_bytes) = fetched_bytes.checked_div(self.fetches) {
            let fitting = session.plan.memory / 8 / row_bytes.max(1);
            self.fetch_limit = fitting.min(4 * self.fetches.max(FETCHES.0)).clamp(1, FETCHES.1);
        }
        let books = &mut session.books.lock();
        for (selected, relation, window, fetched, mut writer) in written {
            let batch = loop {
                match writer.settle()? {
                    Some(batch) => break batch,
                    None => window.write(&mut writer, relation, &fetched, &selected.table.label())?,
                }
            };
            books.give(selected.stream, batch)?;
            if let Some(at) = fetched_at.filter(|_| fetched.keys > 0) {
                books
                    .following_mut(selected.stream)
                    .into_iter()
                    .for_each(|following| following.join.note_fetch(at.into()));
            }
        }
        if let Some((oids, entry)) = truncate {
            let tables = oids.iter().filter_map(|oid| self.tables.get(oid));
            for table in tables.filter(|table| table.join.takes(entry.transaction.commit.into())) {
                books.truncate(table.selected.stream, entry.change())?;
            }
        }
        (self.is_due, self.bytes, self.fetches) = (false, 0, 0);
        self.refresh(books);
        let has_moved = books.shared.log.replace(place).is_none_or(|before| before.lsn < place.lsn);
        let receipts = session.database.tap.receipts.clone();
        Ok(books.checkpoint_all(has_moved.then(|| Box::new(move || receipts.confirm(place.lsn)) as _))?)
    }
}
