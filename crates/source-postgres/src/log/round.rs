//! One attempt at reading the log: from the catalog to a stream of changes, with the snapshots that are due.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::feed::{Feed, Receipts};
use super::publication::Publication;
use super::reader::Reader;
use super::review;
use super::slot::{self, Slot, Snapshot};
use super::{Names, Place, rules, snapshot_row};
use crate::catalog::{Selected, Types};
use crate::client::Connection;
use crate::fault::{Fault, Halt, Outcome, code};
use crate::lsn::Lsn;
use crate::scan::{self, Job, Order, Sizes};
use crate::session::Session;

/// What lasts from one round to the next.
pub(super) struct Rounds<'a> {
    pub session: &'a Session<'a>,
    pub names: &'a Names,
    pub streams: &'a [usize],
    pub receipts: Arc<Receipts>,
    /// Where the log ended when the run began. A stream has caught up once it is there.
    pub present: Lsn,
    /// The log has held a type that we cannot read in binary.
    pub needs_text: AtomicBool,
    /// The place that the destination had stored when the run began.
    stored: Option<Lsn>,
}

/// The tables as one round knows them.
pub(super) struct Round {
    pub all: Vec<Selected>,
    pub types: Types,
    pub is_binary: bool,
}

impl<'a> Rounds<'a> {
    pub fn new(session: &'a Session<'a>, names: &'a Names, streams: &'a [usize]) -> Outcome<Self> {
        let books = &mut session.books.lock();
        let (last_run, stored) = (books.shared.run, books.shared.log.map(|place| place.lsn));
        books.begin_run(streams, last_run)?;
        books.shared.run += 1;
        let (receipts, needs_text) = Default::default();
        Ok(Self { session, names, streams, receipts, present: Lsn::default(), needs_text, stored })
    }

    pub fn run(&mut self, halt: &Halt, feed: &mut Option<Feed>) -> Outcome<()> {
        let (session, names, halt) = (self.session, self.names, &halt.nested());
        let mut control = session.connection(halt)?;
        rules::Server::read(&mut control)?.refusal().map_or(Ok(()), Err)?;
        // Before the catalog, so that whatever was altered up to here is seen.
        if self.present == Lsn::default() {
            slot::request_restart_point(&mut control, &names.slot)?;
            self.present = slot::present(&mut control)?;
        }
        let mut catalog = session.catalog(&mut control, self.streams)?;
        let mut all = session.select(&catalog, self.streams)?;
        let publication = Publication::read(&mut control, names)?;
        review::refuse_unfit(session, &mut control, names, publication.as_ref(), &all)?;
        let mut replication = slot::connect(session.connector, halt)?;
        let slot = Slot::claim(&mut control, session.connector, &names.slot)?;
        self.refuse_gap(slot.as_ref(), publication.as_ref(), slot::end_of_log(&mut control)?)?;
        let publication = Publication::arrange(&mut control, names, publication, &all)?;
        review::reconcile(session, &mut control, &publication, self.streams, &all)?;

        let mut snapshot = self.open_snapshot(&mut replication, slot, &publication, &all)?;
        if let Some(snapshot) = &mut snapshot {
            catalog = session.catalog(&mut snapshot.holder, self.streams)?;
            all = session.select(&catalog, self.streams)?;
            if all.iter().any(|selected| names.publication.is_none() && publication.entry_of(&selected.table) == 0) {
                return Err(Fault::Altered);
            }
            review::reconcile(session, &mut snapshot.holder, &publication, self.streams, &all)?;
            self.plan_scans(snapshot, &all)?;
        }
        let place = {
            let books = &mut session.books.lock();
            books.checkpoint_all(None)?;
            books.shared.log.expect("a snapshot has begun the log, or a stream goes on in it")
        };
        let is_binary = control.version >= 14
            && !self.needs_text.load(Ordering::Relaxed)
            && all.iter().flat_map(Selected::columns).all(|column| column.kind.has_binary_form());
        let feed = feed.insert(Feed::start(replication, names, place.lsn, is_binary, &self.receipts)?);
        session.show("");

        let (rounds, round) = (&*self, &Round { all, types: catalog.types, is_binary });
        let mut sides: Vec<Box<dyn FnOnce() -> Outcome<()> + Send>> = Vec::new();
        sides.push(Box::new(move || match Reader::new(rounds, round, control, place).read(&mut feed.connection) {
            // An array or a row of a type that has no binary form, in a column or a table that we do not read.
            Err(fault) if is_binary && fault.has_code(code::NO_FUNCTION) => Err(rounds.turn_to_text()),
            outcome => outcome,
        }));
        if let Some(snapshot) = snapshot {
            sides.push(Box::new(move || rounds.scan(halt, snapshot, round)));
        }
        halt.run_all(sides)
    }

    pub fn turn_to_text(&self) -> Fault {
        self.needs_text.store(true, Ordering::Relaxed);
        Fault::Altered
    }

    /// Stops if readers have a table whose missed changes are lost. Tables that nobody has seen yet just start over.
    fn refuse_gap(&self, slot: Option<&Slot>, publication: Option<&Publication>, end: Lsn) -> Outcome<()> {
        let books = &mut self.session.books.lock();
        let slot_loss =
            books.shared.log.map_or(Some("has no saved position"), |place| Slot::why_lost(slot, place.lsn, end));
        let loss = match slot_loss {
            Some(loss) => format!("the replication slot `{}` {loss}", self.names.slot),
            None if publication.is_some_and(|found| found.oid == books.shared.publication) => return Ok(()),
            None => format!("the publication `{}` is not the one that the sync has read", self.names.publication()),
        };
        Ok(books.refuse_gap(self.streams, &loss)?)
    }

    /// A snapshot, if any table is due one. When no stream goes on in the log, it comes with a new slot.
    fn open_snapshot(
        &mut self,
        replication: &mut Connection,
        slot: Option<Slot>,
        publication: &Publication,
        all: &[Selected],
    ) -> Outcome<Option<Snapshot>> {
        let (session, name) = (self.session, &self.names.slot);
        let (goes_on, is_due) = {
            let books = &mut session.books.lock();
            for stream in self.streams.iter().copied() {
                let Some(scan) = books.position(stream).and_then(|position| position.scan.as_ref()) else { continue };
                // A later snapshot has rows that the log gives too. Their ranks settle that, except where they are appended.
                if scan.order == Order::Whole || (books.is_appended(stream) && books.can_withdraw(stream)) {
                    books.outdate(stream, false, "its read was interrupted");
                } else if books.is_appended(stream) {
                    books.doubt_resumed([stream]);
                }
            }
            let is_due = |stream| books.join(stream).needs_snapshot() || books.is_scanning(stream);
            let goes_on = self.streams.iter().any(|stream| books.join(*stream).is_unbroken());
            (goes_on, all.iter().any(|selected| is_due(selected.stream)))
        };
        let stored = self.stored.take();
        if goes_on {
            self.receipts.confirm(stored.max(slot.as_ref().and_then(|slot| slot.confirmed)).unwrap_or_default());
            if !is_due {
                return Ok(None);
            }
        } else if slot.is_some() {
            slot::remove(replication, name)?;
        }
        session.show("waiting for Postgres's open transactions to end");
        let snapshot = slot::create(replication, session.connection(&replication.halt)?, name, goes_on)?;
        if !goes_on {
            let shared = &mut session.books.lock().shared;
            (shared.log, shared.publication) = (Some(Place::at(snapshot.at)), publication.oid);
            self.receipts.confirm(snapshot.at);
        }
        Ok(Some(snapshot))
    }

    fn plan_scans(&self, snapshot: &mut Snapshot, all: &[Selected]) -> Outcome<()> {
        let session = self.session;
        let is_new = |selected: &&Selected| session.books.lock().join(selected.stream).needs_snapshot();
        let sizes = Sizes::read(&mut snapshot.holder, all.iter().filter(is_new).map(|selected| &selected.table))?;
        for selected in all {
            let divide = || sizes.divide(&mut snapshot.holder, selected, session.plan.workers.get());
            let new_scan = is_new(&selected).then(divide).transpose()?;
            let books = &mut session.books.lock();
            let is_empty = new_scan.is_some() && books.clear_for_snapshot(selected.stream)?;
            let Some(position) = books.position_mut(selected.stream) else { continue };
            let join = &mut position.log.get_or_insert_default().join;
            if new_scan.is_some() {
                join.begin_snapshot(snapshot.at, snapshot.time_ms, is_empty);
                position.scan = new_scan;
            } else if position.scan.is_some() {
                join.resume_snapshot(snapshot.at);
            }
        }
        Ok(())
    }

    fn scan(&self, halt: &Halt, snapshot: Snapshot, round: &Round) -> Outcome<()> {
        let change = Some(snapshot_row(snapshot.at, snapshot.time_ms));
        let due = round.all.iter().filter(|selected| self.session.books.lock().is_scanning(selected.stream));
        let jobs: Vec<_> = due.map(|selected| Job { selected, filter: None, is_selective: false, change }).collect();
        scan::read(self.session, halt, &snapshot.id, &jobs, &|books, stream| books.checkpoint(stream))?;
        self.session.close_idle();
        Ok(())
    }
}
