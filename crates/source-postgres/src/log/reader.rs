//! The loop over the log's messages: when changes are given, when streams have caught up, and when to look at the
//! catalog again.

use std::time::{Duration, Instant};

use chferry_core::Operation;

use super::Place;
use super::gather::Gatherer;
use super::pgoutput::{Message, Transaction};
use super::publication::Publication;
use super::review;
use super::round::{Round, Rounds};
use super::slot::{self, Slot};
use super::window::Entry;
use crate::client::Connection;
use crate::fault::{Fault, Outcome};
use crate::lsn::Lsn;

/// How often the catalog and the slot are looked at, and an idle log gets a checkpoint.
const REVIEW_EVERY: Duration = Duration::from_secs(3);
/// How often snapshots are asked whether they have ended.
const MEET_EVERY: Duration = Duration::from_millis(20);

pub(super) struct Reader<'a, 's> {
    rounds: &'a Rounds<'s>,
    round: &'a Round,
    control: Connection,
    gatherer: Gatherer<'a, 's>,
    /// All that is before this has been gathered or given.
    place: Place,
    /// The one that is being sent, and how many of its changes have arrived.
    transaction: Option<(Transaction, u64)>,
    last_commit_ms: Option<i64>,
    /// The streams that have yet to meet their snapshot and the present.
    behind: Vec<usize>,
    last_meeting: Instant,
    last_review: Instant,
    end_at_last_review: Lsn,
}

impl<'a, 's> Reader<'a, 's> {
    pub fn new(rounds: &'a Rounds<'s>, round: &'a Round, control: Connection, place: Place) -> Self {
        Self {
            rounds,
            round,
            control,
            gatherer: Gatherer::new(rounds, round),
            place,
            transaction: None,
            last_commit_ms: None,
            behind: round.all.iter().map(|selected| selected.stream).collect(),
            last_meeting: Instant::now(),
            last_review: Instant::now(),
            end_at_last_review: rounds.present,
        }
    }

    /// While following, this ends only in a fault.
    pub fn read(mut self, feed: &mut Connection) -> Outcome<()> {
        loop {
            while let Some((tag, body)) = feed.buffered_message()? {
                let is_between_transactions = match tag {
                    b'd' => self.take(Message::read(body)?)?,
                    b'c' | b'C' => return Err(Fault::lost("the server is shutting down")),
                    _ => false,
                };
                if is_between_transactions && self.pause()? {
                    return Ok(());
                }
            }
            if self.transaction.is_none() && self.pause()? {
                return Ok(());
            }
            if self.last_review.elapsed() >= REVIEW_EVERY {
                self.give(None)?;
                self.review()?;
                self.show_lag()?;
            }
            match feed.receive() {
                Err(Fault::Halted) => return self.give(None).and(Err(Fault::Halted)),
                received => received?,
            }
        }
    }

    /// True after a commit.
    #[inline]
    fn take(&mut self, message: Message<'_>) -> Outcome<bool> {
        match message {
            Message::Row { oid, operation, tuples } => {
                if let Some((entry, place)) = self.count(operation)? {
                    self.gatherer.add(oid, entry, tuples)?;
                    self.place = place;
                    if self.gatherer.is_full() {
                        self.give(None)?;
                    }
                }
            }
            Message::Truncate(oids) => {
                if let Some((entry, place)) = self.count(Operation::Truncate)? {
                    self.place = place;
                    self.give(Some((&oids, entry)))?;
                }
            }
            Message::Begin(transaction) => self.transaction = Some((transaction, 0)),
            Message::Commit { end } => {
                self.last_commit_ms = self.transaction.take().map(|(transaction, _)| transaction.time_ms);
                self.place = self.place.max(Place::at(end));
                return Ok(true);
            }
            Message::Relation { oid, columns } if self.gatherer.is_news(oid, &columns) => {
                if self.gatherer.has_changes_of(oid) {
                    self.give(None)?;
                }
                if !self.gatherer.describe(oid, columns)? {
                    self.give(None)?;
                    self.review()?;
                }
            }
            Message::Keepalive { sent, wants_reply } if self.transaction.is_none() => {
                self.place = self.place.max(Place::at(sent));
                // A server that shuts down waits until we confirm all that it has sent.
                if wants_reply {
                    self.gatherer.waiting_since.get_or_insert_with(Instant::now);
                }
            }
            Message::Keepalive { .. } | Message::Relation { .. } | Message::Other => {}
        }
        Ok(false)
    }

    /// Numbers a change, and gives the place after it. `None` if it was given before the transaction was sent again.
    fn count(&mut self, operation: Operation) -> Outcome<Option<(Entry, Place)>> {
        let (transaction, count) = self.transaction.as_mut().ok_or_else(Fault::malformed)?;
        *count += 1;
        let after = Place { lsn: transaction.commit, changes: *count };
        Ok((after > self.place).then(|| (Entry::new(*transaction, operation, *count), after)))
    }

    fn give(&mut self, truncate: Option<(&[u32], Entry)>) -> Outcome<()> {
        self.gatherer.give(&mut self.control, self.place, truncate)
    }

    /// What is done only between transactions, so that a small one arrives whole. True when the read is over.
    fn pause(&mut self) -> Outcome<bool> {
        let (now, plan) = (Instant::now(), self.rounds.session.plan);
        if self.gatherer.waiting_since.is_some_and(|since| now - since >= plan.flush_every / 5) {
            self.give(None)?;
        }
        if !self.behind.is_empty() && self.place.lsn >= self.rounds.present && now - self.last_meeting >= MEET_EVERY {
            self.last_meeting = now;
            self.meet()?;
        }
        Ok(self.behind.is_empty() && !plan.follow)
    }

    /// Completes the streams that have caught up.
    fn meet(&mut self) -> Outcome<()> {
        let books = &self.rounds.session.books;
        let met = books.lock().take_met(&mut self.behind, self.place.lsn);
        if !met.is_empty() {
            self.give(None)?;
            books.lock().complete_met(&met)?;
        }
        Ok(())
    }

    /// Ends the round if a table is not as the round knows it. The log does not tell of every such change.
    fn review(&mut self) -> Outcome<()> {
        let Rounds { session, names, streams, .. } = *self.rounds;
        let control = &mut self.control;
        let all = session.select(&session.catalog(control, streams)?, streams)?;
        let publication = Publication::read(control, names)?;
        let publication = publication.filter(|found| found.oid == session.books.lock().shared.publication);
        let publication = publication.ok_or(Fault::Altered)?;
        review::refuse_unfit(session, control, names, Some(&publication), &all)?;
        let has_changed = review::reconcile(session, control, &publication, streams, &all)?;
        let books = session.books.lock();
        let needs_snapshot = all.iter().any(|selected| books.join(selected.stream).needs_snapshot());
        self.last_review = Instant::now();
        if has_changed || needs_snapshot || all.len() != self.round.all.len() { Err(Fault::Altered) } else { Ok(()) }
    }

    fn show_lag(&mut self) -> Outcome<()> {
        let (end, now_ms) = (slot::end_of_log(&mut self.control)?, self.control.now_ms()?);
        let restart = Slot::read(&mut self.control, &self.rounds.names.slot)?.and_then(|slot| slot.restart);
        let megabytes = |from: Lsn| end.0.saturating_sub(from.0) >> 20;
        // Within one review of the end is as near as can be told. So is the log's unwritten tail, which is not sent.
        let is_near =
            self.place.lsn >= std::mem::replace(&mut self.end_at_last_review, end) || megabytes(self.place.lsn) == 0;
        let reading_ms = self.transaction.map(|(transaction, _)| transaction.time_ms).or(self.last_commit_ms);
        let lag = match reading_ms.map(|time_ms| (now_ms - time_ms).max(0) / 1000) {
            _ if is_near => "up to date".into(),
            Some(seconds) => format!("{seconds} s and {} MB behind", megabytes(self.place.lsn)),
            None => format!("{} MB behind", megabytes(self.place.lsn)),
        };
        let retained = megabytes(restart.unwrap_or(end));
        self.rounds.session.show(&format!("the log is {lag}; Postgres retains {retained} MB of WAL"));
        Ok(())
    }
}
