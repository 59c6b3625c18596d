//! The streams that are read from the log: a snapshot, and then every change.
//!
//! The work goes in rounds. Each looks at the catalog, and reads the log beside whatever snapshots are due. A lost
//! connection or an altered table ends the round, and the next one goes on from the positions in the books, exactly as
//! a new run would.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use chferry_core::source::{Stream, Updates};

use super::scan::{self, Scan, Work};
use super::{Database, Feed, Outcome, Place, Position, Purpose, Rank, Session, Table, View};
use crate::position::Following;
use crate::{Fault, Halt, snapshot_row};

/// How often an idle log gets a checkpoint, and new tables are looked for at most.
const REVIEW_EVERY: Duration = Duration::from_secs(3);

struct Round<'a, D: Database> {
    session: &'a Session<'a, D>,
    halt: Halt,
    streams: &'a [usize],
    has_newcomers: &'a AtomicBool,
}

/// Sets `has_newcomers` and halts when the sync should start again from discovery.
pub(super) fn read<'a, D: Database>(
    session: &'a Session<'a, D>,
    halt: &Halt,
    streams: &'a [usize],
    has_newcomers: &'a AtomicBool,
) -> Outcome<(), D> {
    {
        let books = &mut session.books.lock();
        let last_run = books.shared.run;
        books.begin_run(streams, last_run)?;
        books.shared.run += 1;
    }
    session.persist(halt, || match (Round { session, halt: halt.nested(), streams, has_newcomers }).run() {
        Err(Fault::Gap(loss)) => {
            session.books.lock().refuse_gap(streams, &loss)?;
            Err(Fault::Altered)
        }
        outcome => outcome,
    })
}

impl<D: Database> Round<'_, D> {
    fn run(&self) -> Outcome<(), D> {
        let (session, halt) = (self.session, &self.halt);
        let tables = D::tables(session, halt, self.streams)?;
        let missing = session.missing(self.streams, &tables)?;
        let present = Vec::from_iter(tables.iter().map(Table::stream));
        self.enrol(&tables, &missing);
        D::review(session, halt, &tables)?;
        // Before any snapshot, so that a gap is found while nothing has been changed.
        let goes_on = present.iter().any(|stream| session.books.lock().join(*stream).is_unbroken());
        let feed = goes_on.then(|| D::feed(session, halt, &tables)).transpose()?;

        let is_due = |stream: &usize| {
            let books = session.books.lock();
            books.join(*stream).needs_snapshot() || books.is_scanning(*stream)
        };
        let due = Vec::from_iter(present.iter().copied().filter(is_due));
        let purpose = if goes_on { Purpose::JoinLog } else { Purpose::BeginLog };
        let view = (!due.is_empty() || !goes_on).then(|| self.open_snapshot(&due, purpose)).transpose()?;
        session.books.lock().checkpoint_all(None)?;
        let feed = feed.map_or_else(|| D::feed(session, halt, &tables), Ok)?;
        session.show("");

        let mut sides: Vec<Box<dyn FnOnce() -> Outcome<(), D> + Send>> = Vec::new();
        sides.push(Box::new(|| self.follow(feed, present, &missing)));
        if let Some(View { tables, readers, time_ms, joint }) = view {
            let change = joint.map(|(place, _)| snapshot_row(place.rank(), time_ms));
            sides.push(Box::new(move || {
                let work = Work { change: &|_| change, finish: |books, stream| books.checkpoint(stream) };
                scan::read(session, halt, &tables, readers, &work)
            }));
        }
        halt.run_all(sides)
    }

    /// Gives each table a place in the books.
    fn enrol(&self, tables: &[D::Table], missing: &[usize]) {
        let books = &mut self.session.books.lock();
        missing.iter().for_each(|stream| books.let_vanish(*stream));
        for table in tables {
            let stream = table.stream();
            match books.position(stream).filter(|position| position.log.is_some()).map(|position| &position.scan) {
                Some(Some(scan)) if !scan.is_ordered || scan.fingerprint != table.fingerprint() => {
                    books.outdate(stream, false, "its read was interrupted and cannot go on");
                }
                Some(_) => {}
                None => {
                    let log = Some(Following { run: books.shared.run, ..Following::default() });
                    *books.position_mut(stream) =
                        Some(Position::<D> { log, ..Position::<D>::new(D::Layout::default()) });
                }
            }
        }
    }

    fn open_snapshot(&self, due: &[usize], purpose: Purpose) -> Outcome<View<D>, D> {
        let session = self.session;
        let mut view = D::view(session, &self.halt, due, session.readers_for(due), purpose)?;
        let (place, through) = view.joint.clone().filter(|_| view.tables.len() == due.len()).ok_or(Fault::Altered)?;
        let (at, time_ms) = (place.rank(), view.time_ms);
        if purpose == Purpose::BeginLog {
            session.books.lock().shared.log = Some(place);
        }
        self.leave_changed_rows(&mut view.tables, through)?;
        for table in &view.tables {
            let stream = table.stream();
            let is_new = session.books.lock().join(stream).needs_snapshot();
            let plan = || Scan::plan::<D>(&mut view.readers[0], table, session.range_count(stream));
            let new_scan = is_new.then(plan).transpose()?;
            let books = &mut session.books.lock();
            let is_empty = is_new && books.clear_for_snapshot(stream)?;
            let Some(Position::<D> { layout, scan, log: Some(following), .. }) = books.position_mut(stream) else {
                continue;
            };
            if is_new {
                following.join.begin_snapshot(at, time_ms, is_empty);
                D::lay_out(table, layout, Some(at));
                *scan = new_scan;
            } else if scan.as_ref().is_none_or(|scan| scan.fingerprint != table.fingerprint()) {
                return Err(Fault::Altered);
            }
            following.join.resume_snapshot(through);
        }
        Ok(view)
    }

    /// A snapshot that goes on under a later view would have rows that the log has given since it began. Their ranks
    /// settle that in every table but an appended one.
    fn leave_changed_rows(&self, tables: &mut [D::Table], until: Rank) -> Outcome<(), D> {
        let (session, mut resumed) = (self.session, BTreeMap::<_, Vec<_>>::new());
        for table in tables {
            let (books, stream) = (session.books.lock(), table.stream());
            if let Some(since) = books.join(stream).snapshot().filter(|_| books.is_appended(stream)) {
                resumed.entry(since).or_default().push(table);
            }
        }
        for (since, mut tables) in resumed {
            match D::leave_to_log(session, &self.halt, &mut tables, since, until) {
                Err(Fault::Gap(_) | Fault::Altered) => {
                    session.books.lock().doubt_resumed(tables.iter().map(|table| table.stream()));
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// While following, this ends only in a fault.
    fn follow(&self, mut feed: Box<dyn Feed<D> + '_>, mut behind: Vec<usize>, missing: &[usize]) -> Outcome<(), D> {
        let (session, plan) = (self.session, self.session.plan);
        let (mut waiting_since, mut last_review, mut told) = (None, Instant::now(), HashSet::new());
        // A table may have come between discovery and the place where the log is read from.
        let mut has_met_stranger = true;
        loop {
            let progress = match feed.advance() {
                Err(Fault::Halted) => return feed.give().and(Err(Fault::Halted)),
                progress => progress?,
            };
            has_met_stranger |= progress.has_met_stranger;
            let is_due = progress.has_changes
                && waiting_since.get_or_insert_with(Instant::now).elapsed() >= plan.flush_every / 5;
            let is_present = progress.reached >= feed.present();
            let can_meet = is_present && !behind.is_empty();
            let met = if can_meet { session.books.lock().take_met(&mut behind, progress.reached) } else { Vec::new() };
            let is_review = last_review.elapsed() >= REVIEW_EVERY;
            if is_due || is_review || !met.is_empty() {
                feed.give()?;
                waiting_since = None;
            }
            if !met.is_empty() {
                session.books.lock().complete_met(&met)?;
            }
            if behind.is_empty() && !plan.follow {
                return Ok(());
            }
            if is_review {
                last_review = Instant::now();
                self.show_lag(progress.time_ms);
                if behind.is_empty() && std::mem::take(&mut has_met_stranger) {
                    self.look_for_tables(missing, &mut told)?;
                }
            }
        }
    }

    fn show_lag(&self, time_ms: Option<i64>) {
        let now_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        match time_ms.map(|time_ms| (now_ms - time_ms) / 1000) {
            Some(seconds @ 2..) => self.session.show(&format!("the log is {seconds} s behind")),
            _ => self.session.show("the log is up to date"),
        }
    }

    /// A new table that would be refused must not end a sync that works, so it holds the others back, with a warning.
    fn look_for_tables(&self, missing: &[usize], told: &mut HashSet<String>) -> Outcome<(), D> {
        let Session { database, plan, output, .. } = self.session;
        let mut found = database.discover(&self.halt)?;
        let labels: HashSet<_> = found.iter().map(Stream::label).collect();
        if missing.iter().any(|stream| labels.contains(&plan.streams[*stream].stream.label())) {
            return Err(Fault::Altered);
        }
        let known: HashSet<_> = plan.streams.iter().map(|plan| plan.stream.label()).collect();
        found.retain(|stream| {
            stream.updates == Updates::FromLog && !known.contains(&stream.label()) && output.would_select(stream)
        });
        let keyless = Vec::from_iter(found.iter().filter(|stream| stream.key.is_empty()).map(Stream::label));
        for label in keyless.iter().filter(|label| told.insert((*label).clone())) {
            self.session
                .warn(&format!("new tables wait: {label} has no key; give it one, or add --skip-stream '{label}'"));
        }
        if found.is_empty() || !keyless.is_empty() {
            return Ok(());
        }
        self.has_newcomers.store(true, Ordering::Relaxed);
        Err(Fault::Halted)
    }
}
