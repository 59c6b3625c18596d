//! Gathers the changes of all tables, follows what statements do to them, and gives batches under one checkpoint.

use std::collections::HashMap;
use std::sync::Arc;

use chferry_core::{Change, Rows, Settled};
use chferry_database::Halt;
use chferry_database::engine::{Feed, Join, Place as _, Progress, Rank, Session, Table};

use super::ddl::{Clause, Effect, effect};
use super::log::{Log, Step};
use super::place::file_number;
use super::relation::{Relation, RowsEvent, TableMap};
use super::tokens::Query;
use super::window::Window;
use super::{Layout, Place};
use crate::MySql;
use crate::catalog::{Selected, TableName};
use crate::client::{Connection, Reader};
use crate::fault::{Fault, Outcome};
use crate::values::{Collations, Row};

/// Larger windows only leave the processor's cache.
const WINDOW_BYTES: usize = 2 << 20;

pub(crate) struct Follower<'a, 's> {
    session: &'a Session<'s, MySql>,
    selected: &'a [Selected],
    log: Log,
    present: Rank,
    /// Made at the first advance, when the round's snapshots have begun.
    tables: Option<HashMap<TableName, Followed<'a>>>,
    collations: Arc<Collations>,
    /// Whether statements can spell a table's name in another case.
    folds_names: bool,
    /// Of the rows that wait.
    bytes: usize,
    /// The rank and the steps of the last checkpoint.
    given: (Rank, u64),
}

struct Followed<'a> {
    selected: &'a Selected,
    join: Join,
    layout: Layout,
    /// With the map and the era that it was made for.
    relation: Option<(Arc<TableMap>, Rank, Arc<Relation>)>,
    window: Window,
}

impl<'a, 's> Follower<'a, 's> {
    pub fn open(session: &'a Session<'s, MySql>, halt: &Halt, selected: &'a [Selected]) -> Outcome<Self> {
        let mut connection = session.database.connector.connect(halt)?;
        let saved = session.books.lock().shared.log.clone();
        let saved = saved.ok_or_else(|| Fault::Gap("the sync has no saved position in the binary log".into()))?;
        let end = Place::end_of_log(&mut connection, saved.epoch)?;
        let place = find(&mut connection, &saved, &end)?;
        let (collations, present) =
            (session.database.collations(&mut connection)?, Place { epoch: place.epoch, ..end }.rank());
        let folds_names = connection.value("SELECT @@lower_case_table_names")?.as_deref() != Some("0");
        let log = Log::open(connection, place)?;
        let books = &mut session.books.lock();
        if log.state.place.epoch != saved.epoch {
            for stream in selected.iter().map(Table::stream) {
                if books.is_scanning(stream) || !books.join(stream).is_met_by(saved.rank()) {
                    books.outdate(stream, true, "the log has moved before it met the last one");
                }
            }
            books.shared.log = Some(log.state.place.clone());
        }
        Ok(Self {
            session,
            selected,
            log,
            present,
            tables: None,
            collations,
            folds_names,
            bytes: 0,
            given: (saved.rank(), saved.steps),
        })
    }

    /// Gives what waits, and then lets `amend` change the books before the checkpoint.
    fn give_and(&mut self, amend: impl FnOnce(&mut Books<'s>) -> Outcome<()>) -> Outcome<()> {
        let mut written = Vec::new();
        for table in self.tables.iter_mut().flat_map(HashMap::values_mut).filter(|table| !table.window.is_empty()) {
            let (stream, window) = (table.selected.stream(), std::mem::take(&mut table.window));
            let (mut rows, label) =
                (Rows::new(self.session.plan.streams[stream].shape.clone()), table.selected.table.label());
            window.write(&mut rows, &label)?;
            written.push((stream, window, rows, label));
        }
        let books = &mut self.session.books.lock();
        for (stream, window, mut rows, label) in written {
            let batch = loop {
                if let Settled::Batch(batch) = rows.settle()? {
                    break batch;
                }
                rows.begin();
                window.write(&mut rows, &label)?;
            };
            books.give(stream, batch)?;
        }
        amend(books)?;
        let place = &self.log.state.place;
        (books.shared.log, self.given, self.bytes) = (Some(place.clone()), (place.rank(), place.steps), 0);
        Ok(books.checkpoint_all(None)?)
    }

    /// Ends the round if one of the tables for which `is_hit` holds needs a snapshot for what happened at `rank`.
    fn outdate(&mut self, rank: Rank, reason: &str, is_hit: impl Fn(&Followed<'a>) -> bool) -> Outcome<()> {
        let hit = self.taking(rank).filter(|table| !table.join.is_in_snapshot(rank) && is_hit(table));
        let hit = Vec::from_iter(hit.map(|table| table.selected.stream()));
        if hit.is_empty() {
            return Ok(());
        }
        self.give_and(|books| {
            hit.iter().for_each(|stream| books.outdate(*stream, false, reason));
            Ok(())
        })?;
        Err(Fault::Altered)
    }

    fn taking(&self, rank: Rank) -> impl Iterator<Item = &Followed<'a>> {
        self.tables.iter().flat_map(HashMap::values).filter(move |table| table.join.takes(rank))
    }

    /// True if it may have brought a new table.
    fn take_statement(&mut self, query: &Query, change: Change) -> Outcome<bool> {
        let (rank, folds) = (Rank(change.position), self.folds_names);
        let is_same =
            move |one: &str, other: &str| one == other || (folds && one.to_lowercase() == other.to_lowercase());
        let is = move |name: &TableName, (database, table): &TableName| {
            is_same(&name.0, database) && is_same(&name.1, table)
        };
        let effect = effect(query);
        // For each table that it touches: the clauses that stand for it, and whether the name has lost its table.
        let touch = |name: &TableName| match &effect {
            Effect::Alters(altered, clauses, _) if is(name, altered) => Some((&clauses[..], false)),
            Effect::Alters(_, _, Some(partner)) if is(name, partner) => Some((&[Clause::Refill][..], false)),
            Effect::Drops(names) | Effect::Renames(names) if names.iter().any(|other| is(name, other)) => {
                Some((&[Clause::Unknown][..], true))
            }
            Effect::DropsDatabase(database) if is_same(&name.0, database) => Some((&[Clause::Unknown][..], true)),
            _ => None,
        };
        let touched = self.taking(rank).filter_map(|table| Some((table.selected, touch(&table.selected.table.name)?)));
        let touched = Vec::from_iter(touched);
        if !touched.is_empty() {
            self.give_and(|books| {
                for (selected, (clauses, is_replaced)) in touched {
                    let stream = selected.stream();
                    let layout = &mut books.position_mut(stream).as_mut().ok_or(Fault::Altered)?.layout;
                    let reason = layout.alter(rank, clauses, query.is_strict, |name| selected.wants(name));
                    let needs_no_rows = layout.at(rank).is_some() && !clauses.contains(&Clause::Refill);
                    match reason {
                        _ if books.join(stream).is_in_snapshot(rank) => {}
                        // A table that is renamed can come back, or be a copy of the one whose name it takes.
                        _ if matches!(effect, Effect::Renames(_)) => books.let_vanish(stream),
                        _ if is_replaced => books.replace(stream, "it was dropped"),
                        Some(reason) if needs_no_rows && books.would_repeat_rows(stream) => {
                            books.leave_appended(stream, &reason)
                        }
                        Some(reason) => books.outdate(stream, false, &reason),
                        None => {}
                    }
                }
                Ok(())
            })?;
            // The next round has the table as the catalog has it now.
            return Err(Fault::Altered);
        }
        match &effect {
            Effect::Truncates(name) => {
                let emptied = self.taking(rank).find(|table| is(&table.selected.table.name, name));
                if let Some(stream) = emptied.map(|table| table.selected.stream()) {
                    self.give_and(|books| Ok(books.truncate(stream, change)?))?;
                }
            }
            Effect::Writes => {
                let says =
                    |name: &str| query.tokens.iter().filter_map(|token| token.text()).any(|word| is_same(word, name));
                self.outdate(rank, "a session logged a write to it as a statement, not as rows", |table| {
                    let (database, name) = &table.selected.table.name;
                    says(name) && (is_same(database, &query.database) || says(database))
                })?;
            }
            _ => {}
        }
        Ok(matches!(effect, Effect::Creates | Effect::Renames(_) | Effect::Alters(..)))
    }
}

type Books<'s> = chferry_database::engine::Books<'s, MySql>;

impl Feed<MySql> for Follower<'_, '_> {
    fn present(&self) -> Rank {
        self.present
    }

    fn advance(&mut self) -> Outcome<Progress> {
        let (session, ended_before, mut has_met_stranger) = (self.session, self.log.state.ended, false);
        if !self.log.events.is_ready() && (self.tables.is_some() || self.log.state.place.rank() < self.present) {
            self.log.events.receive()?;
        }
        self.tables.get_or_insert_with(|| {
            let books = session.books.lock();
            let follow = |selected| {
                let stream = Table::stream(selected);
                let layout = books.position(stream).map(|position| position.layout.clone()).unwrap_or_default();
                Followed { selected, join: books.join(stream), layout, relation: None, window: Window::default() }
            };
            self.selected.iter().map(|selected| (selected.table.name.clone(), follow(selected))).collect()
        });
        while self.log.events.is_ready() {
            match self.log.next()? {
                Step::Rows(map, event, change) => {
                    let table = self.tables.as_mut().and_then(|tables| tables.get_mut(&map.name));
                    let Some(table) = table.filter(|table| table.join.takes(Rank(change.position))) else { continue };
                    let (key, stream) =
                        (&session.plan.streams[table.selected.stream()].stream.key, table.selected.stream());
                    match table.take(map, event, change, key, &self.collations)? {
                        Some(bytes) => self.bytes += bytes,
                        None => {
                            self.outdate(Rank(change.position), "its columns were different for a while", |table| {
                                table.selected.stream() == stream
                            })?
                        }
                    }
                    if self.bytes >= WINDOW_BYTES.min(session.plan.memory / 8) {
                        self.give()?;
                    }
                }
                Step::Statement(query, change) => has_met_stranger |= self.take_statement(&query, change)?,
                Step::Undone(names, rank) => {
                    self.outdate(rank, "changes that the log had given were rolled back", |table| {
                        names.contains(&table.selected.table.name)
                    })?
                }
                Step::Decided(prepared, rank) => {
                    self.outdate(rank, "an XA transaction was open during the last one", |table| {
                        let is_missed = |(at, names): &(Rank, std::collections::BTreeSet<_>)| {
                            names.contains(&table.selected.table.name) && !table.join.is_met_by(*at)
                        };
                        prepared.as_ref().is_none_or(is_missed)
                    })?
                }
                Step::Nothing => {}
            }
        }
        let state = &self.log.state;
        let is_busy = state.ended > ended_before || state.is_in_transaction();
        // A small transaction arrives whole, unless the log never pauses between two.
        let has_changes = self.bytes > 0 && (!state.is_in_transaction() || state.ended > ended_before);
        Ok(Progress {
            reached: state.place.rank(),
            has_changes,
            has_met_stranger,
            time_ms: is_busy.then_some(state.time_ms),
        })
    }

    fn give(&mut self) -> Outcome<()> {
        let place = &self.log.state.place;
        if self.given == (place.rank(), place.steps) { Ok(()) } else { self.give_and(|_| Ok(())) }
    }
}

impl Followed<'_> {
    /// Gives about the room that the rows will take; `None` if their columns cannot be told.
    fn take(
        &mut self,
        map: &Arc<TableMap>,
        event: RowsEvent<'_>,
        change: Change,
        key: &[String],
        collations: &Collations,
    ) -> Outcome<Option<usize>> {
        let rank = Rank(change.position);
        let Some((era, columns)) = self.layout.at(rank) else { return Ok(None) };
        event.require_full(self.selected)?;
        if self.relation.as_ref().is_none_or(|(known, known_era, _)| !Arc::ptr_eq(known, map) || *known_era != era) {
            let relation = Relation::new(map, columns, self.selected, key, collations)?;
            self.relation = relation.map(|relation| (map.clone(), era, Arc::new(relation)));
        }
        let Some((.., relation)) = &self.relation else { return Ok(None) };
        self.window.push(relation, change, event.images);
        // A null is one bit here, and takes its full width in a column. The first row stands for the others.
        let mut rest = Reader(event.images);
        relation.split(&mut rest, &mut Row::with_capacity(relation.cells.len()))?;
        let rows = event.images.len() / (event.images.len() - rest.0.len()).max(1);
        Ok(Some(event.images.len() + rows * (4 * relation.cells.len() + size_of::<Change>())))
    }
}

/// Where this server has the saved place: in the same file, or else wherever the transactions that it lacks begin.
fn find(connection: &mut Connection, saved: &Place, end: &Place) -> Outcome<Place> {
    let is_same_server = saved.server == end.server;
    let oldest = connection.value("SHOW BINARY LOGS")?.unwrap_or_default();
    let is_kept = file_number(&oldest) <= file_number(&saved.file) && u32::try_from(saved.offset).is_ok();
    if is_same_server && is_kept {
        return Ok(saved.clone());
    }
    match saved.gtids.as_ref().zip(end.gtids.as_ref()) {
        Some((given, all)) if given.is_within(all) && (is_same_server || !given.is_empty()) => Ok(Place {
            epoch: saved.epoch + 1,
            server: end.server.clone(),
            gtids: saved.gtids.clone(),
            prepared: saved.prepared.clone(),
            ..Place::default()
        }),
        _ if is_same_server => Err(Fault::Gap(format!("the binary log {} has been purged", saved.file))),
        Some(_) => Err(Fault::Gap("this is another MySQL server, which lacks transactions that were synced".into())),
        None => Err(Fault::Gap("this is another MySQL server, and without GTIDs its log cannot be matched".into())),
    }
}
