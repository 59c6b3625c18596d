//! The streams that are read from the log: a snapshot, and then every change.
//!
//! The work goes in rounds. Each looks at the catalog, and reads the log beside whatever snapshots are due. A lost
//! connection or an altered table ends the round, and the next one goes on from the positions in the books, exactly as
//! a new run would.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use chferry_core::Error;
use chferry_core::source::{Stream, Updates};

use super::join::snapshot_row;
use super::position::Following;
use super::scan::{self, Work};
use super::{Database, Feed, Order, Outcome, Place, Position, Purpose, Rank, Reader, Session, Table, View};
use crate::{Fault, Halt};

/// How often an idle log gets a checkpoint, and new tables are looked for at most.
const REVIEW_EVERY: Duration = Duration::from_secs(3);
/// How often snapshots are asked whether they have ended.
const MEET_EVERY: Duration = Duration::from_millis(20);

struct Round<'a, 's, D: Database> {
    session: &'a Session<'s, D>,
    halt: Halt,
    streams: &'a [usize],
    has_newcomers: &'a AtomicBool,
    /// The streams whose snapshots could not go on in this run.
    restarted: &'a Mutex<HashSet<usize>>,
}

/// Sets `has_newcomers` and halts when the sync should start again from discovery.
pub(super) fn read<D: Database>(
    session: &Session<'_, D>,
    halt: &Halt,
    streams: &[usize],
    has_newcomers: &AtomicBool,
) -> Outcome<(), D> {
    session.books.lock().begin_run(streams)?;
    let restarted = &Mutex::default();
    session.persist(halt, || match (Round { session, halt: halt.nested(), streams, has_newcomers, restarted }).run() {
        Err(Fault::Gap(loss)) => {
            session.books.lock().refuse_gap(streams, &loss)?;
            Err(Fault::Altered)
        }
        outcome => outcome,
    })
}

impl<D: Database> Round<'_, '_, D> {
    fn run(&self) -> Outcome<(), D> {
        let (session, halt) = (self.session, &self.halt);
        let tables = D::tables(session, halt, self.streams)?;
        let missing = session.missing(self.streams, &tables)?;
        let present = Vec::from_iter(tables.iter().map(Table::stream));
        self.enrol(&tables, &missing);
        D::review(session, halt, &tables)?;
        // Before any snapshot, so that a gap is found while nothing has been changed.
        let goes_on = present.iter().any(|stream| session.books.lock().join(*stream).is_unbroken());
        let feed = (goes_on && !D::REVIEW_FINDS_GAPS).then(|| D::feed(session, halt, &tables)).transpose()?;

        let is_due = |stream: &usize| {
            let books = session.books.lock();
            books.join(*stream).needs_snapshot() || books.is_scanning(*stream)
        };
        let due = Vec::from_iter(present.iter().copied().filter(is_due));
        due.iter().try_for_each(|stream| session.books.lock().refuse_repeated_snapshot(*stream))?;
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
                Some(Some(scan)) if !scan.order.is_ordered() => {
                    books.outdate(stream, false, "its read was interrupted and cannot go on");
                }
                Some(_) => {}
                None => {
                    let log = Some(Following { run: books.shared.run, ..Following::default() });
                    *books.position_mut(stream) = Some(Position { log, ..Position::default() });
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
        self.resume(&mut view.tables, through)?;
        for table in &view.tables {
            let stream = table.stream();
            let is_new = session.books.lock().join(stream).needs_snapshot();
            let new_scan = is_new.then(|| view.readers[0].plan(session, table, false)).transpose()?;
            let books = &mut session.books.lock();
            books.refuse_repeated_snapshot(stream)?;
            books.doubt_replacement(stream);
            let is_empty = is_new && books.withdraw(stream)?;
            let Some(Position { layout, scan, log: Some(following), .. }) = books.position_mut(stream) else {
                continue;
            };
            if is_new {
                following.join.begin_snapshot(at, time_ms, is_empty);
                D::lay_out(table, layout, Some(at));
                (*scan, following.outdated) = (new_scan, None);
            }
            following.join.resume_snapshot(through);
        }
        Ok(view)
    }

    /// Readies the snapshots that go on under a later view, which has rows that the log has given since they began.
    /// Their ranks settle that in every table but an appended one. A snapshot that cannot go on is outdated.
    fn resume(&self, tables: &mut [D::Table], until: Rank) -> Outcome<(), D> {
        let (session, mut appended) = (self.session, BTreeMap::<_, Vec<_>>::new());
        for table in tables {
            let (mut books, stream) = (session.books.lock(), table.stream());
            if let Some(reason) = books.position(stream).and_then(|saved| D::drift(table, saved).order) {
                books.outdate(stream, false, reason);
            }
            if let Some(since) = books.join(stream).snapshot().filter(|_| books.is_appended(stream)) {
                appended.entry(since).or_default().push(table);
            }
        }
        for (since, mut tables) in appended {
            match D::leave_to_log(session, &self.halt, &mut tables, since, until) {
                Err(Fault::Gap(_) | Fault::Altered) => {
                    tables.iter().try_for_each(|table| self.start_over(table.stream()))?;
                    return Err(Fault::Altered);
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// A source that interrupts every long snapshot would otherwise be read for ever.
    fn start_over(&self, stream: usize) -> Outcome<(), D> {
        let (books, loss) = (&mut self.session.books.lock(), "and not all that has changed since can be told");
        if !self.restarted.lock().insert(stream) {
            return Err(Error::new(format!("the snapshot of {} was interrupted again, {loss}", books.label(stream)))
                .with_hint("run again when less is written, or use --mode dedup or history, which can always go on")
                .into());
        }
        books.outdate(stream, false, &format!("its read was interrupted, {loss}"));
        Ok(())
    }

    /// While following, this ends only in a fault.
    fn follow(&self, mut feed: Box<dyn Feed<D> + '_>, mut behind: Vec<usize>, missing: &[usize]) -> Outcome<(), D> {
        let (session, plan) = (self.session, self.session.plan);
        let (mut waiting_since, mut told) = (None, HashSet::new());
        let (mut next_meeting, mut last_review) = (Instant::now(), Instant::now());
        // A table may have come between discovery and the place where the log is read from.
        let mut has_met_stranger = true;
        loop {
            let progress = match feed.advance() {
                Err(Fault::Halted) => return feed.give().and(Err(Fault::Halted)),
                progress => progress?,
            };
            has_met_stranger |= progress.has_met_stranger;
            let now = Instant::now();
            let is_due = progress.has_changes && now - *waiting_since.get_or_insert(now) >= plan.flush_every / 5;
            let mut met = Vec::new();
            if !behind.is_empty() && progress.reached >= feed.present() && now >= next_meeting {
                (met, next_meeting) = (session.books.lock().take_met(&mut behind, progress.reached), now + MEET_EVERY);
            }
            let is_review = now - last_review >= REVIEW_EVERY;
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
                session.show(&format!("the log is {}", feed.review()?.unwrap_or_else(|| lag(progress.time_ms))));
                last_review = Instant::now();
                let is_settled = |stream| missing.contains(&stream) || session.books.lock().is_completed(stream);
                if behind.is_empty() && (0..plan.streams.len()).all(is_settled) && std::mem::take(&mut has_met_stranger)
                {
                    self.look_for_tables(missing, &mut told)?;
                }
            }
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
        if found.is_empty() {
            return Ok(());
        }
        let refusals = database.refusals(&self.halt, &found)?;
        for refusal in refusals.iter().filter(|refusal| told.insert(refusal.to_string())) {
            self.session.warn(&format!("new tables wait: {refusal}; {}", refusal.hint().unwrap_or_default()));
        }
        if !refusals.is_empty() {
            return Ok(());
        }
        self.has_newcomers.store(true, Ordering::Relaxed);
        Err(Fault::Halted)
    }
}

fn lag(time_ms: Option<i64>) -> String {
    let now_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
    match time_ms.map(|time_ms| (now_ms - time_ms) / 1000) {
        Some(seconds @ 2..) => format!("{seconds} s behind"),
        _ => "up to date".into(),
    }
}
