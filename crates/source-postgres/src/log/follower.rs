//! The log's messages as they arrive, and the looks at the catalog between them.

use std::sync::atomic::Ordering;

use chferry_core::Operation;
use chferry_database::engine::{Feed, Progress, Rank};

use super::Place;
use super::gather::Gatherer;
use super::link::Link;
use super::pgoutput::{Message, Transaction};
use super::publication::Publication;
use super::review;
use super::slot::{self, Slot};
use super::window::Entry;
use crate::catalog::Selected;
use crate::client::Connection;
use crate::database::{Postgres, Session, select};
use crate::fault::{Fault, Halt, Outcome, code};
use crate::lsn::Lsn;

/// Changes with any table's name, key, rights or publication, and costs far less than reading the catalog.
const DIGEST: &str = "SELECT md5(string_agg(concat_ws(',', oid, relnamespace, relname, relhasindex, relreplident, relacl), \
    ';' ORDER BY oid) || (SELECT count(*) FROM pg_publication_rel)) FROM pg_class WHERE relkind IN ('r', 'p') AND relpersistence <> 't'";

pub(crate) struct Follower<'a, 's> {
    session: &'a Session<'s>,
    all: &'a [Selected],
    control: Connection,
    gatherer: Gatherer<'a, 's>,
    /// All that is before this has been gathered or given.
    place: Place,
    /// The one that is being sent, and how many of its changes have arrived.
    transaction: Option<(Transaction, u64)>,
    last_commit_ms: Option<i64>,
    /// Changes were taken to be given and were not, so the place must get no checkpoint.
    has_dropped_changes: bool,
    present: Lsn,
    end_at_last_review: Lsn,
    digest: Option<String>,
    has_met_stranger: bool,
}

impl<'a, 's> Follower<'a, 's> {
    pub fn open(session: &'a Session<'s>, halt: &Halt, all: &'a [Selected]) -> Outcome<Self> {
        let Postgres { connector, names, tap } = session.database;
        let control = connector.connect(halt)?;
        let place = session.books.lock().shared.log.expect("a snapshot has begun the log, or a stream goes on in it");
        let present = *tap.present.get().expect("the round has begun with it");
        let is_binary = control.version >= 14
            && !tap.needs_text.load(Ordering::Relaxed)
            && all.iter().flat_map(Selected::columns).all(|column| column.kind.has_binary_form());
        *tap.link.lock() = Some(Link::start(tap.take_replication()?, names, place.lsn, is_binary, &tap.receipts)?);
        Ok(Self {
            session,
            all,
            control,
            gatherer: Gatherer::new(session, all, is_binary),
            place,
            transaction: None,
            last_commit_ms: None,
            has_dropped_changes: false,
            present,
            end_at_last_review: present,
            digest: None,
            has_met_stranger: false,
        })
    }

    /// Takes messages up to the next commit, so that a small transaction is given whole.
    fn take_arrived(&mut self, link: &mut Connection) -> Outcome<()> {
        if !link.has_message()? {
            link.receive()?;
        }
        while let Some((tag, body)) = link.buffered_message()? {
            match tag {
                b'd' if self.take(Message::read(body)?)? => break,
                b'c' | b'C' => return Err(Fault::lost("the server is shutting down")),
                _ => {}
            }
        }
        Ok(())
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
                        self.give()?;
                    }
                }
            }
            Message::Truncate(oids) => {
                if let Some((entry, place)) = self.count(Operation::Truncate)? {
                    self.place = place;
                    self.give_and(Some((&oids, entry)))?;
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
                    self.give()?;
                }
                if !self.gatherer.describe(oid, columns)? {
                    self.give()?;
                    self.require_unaltered()?;
                }
            }
            Message::Keepalive { sent, wants_reply } if self.transaction.is_none() => {
                self.place = self.place.max(Place::at(sent));
                // A server that shuts down waits until we confirm all that it has sent.
                self.gatherer.is_due |= wants_reply;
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

    fn give_and(&mut self, truncate: Option<(&[u32], Entry)>) -> Outcome<()> {
        if std::mem::replace(&mut self.has_dropped_changes, true) {
            return Err(Fault::Halted);
        }
        self.gatherer.give(&mut self.control, self.place, truncate).map(|()| self.has_dropped_changes = false)
    }

    /// Ends the round if a table is not as the round knows it. The log does not tell of every such change.
    fn require_unaltered(&mut self) -> Outcome<()> {
        let (session, control) = (self.session, &mut self.control);
        let streams = Vec::from_iter(
            (0..session.plan.streams.len()).filter(|stream| session.books.lock().following(*stream).is_some()),
        );
        let all = select(session, control, &streams)?;
        let publication = Publication::read(control, &session.database.names)?;
        let publication = publication.filter(|found| found.oid == session.books.lock().shared.notes.publication);
        let publication = publication.ok_or(Fault::Altered)?;
        review::refuse_unfit(session, control, Some(&publication), &all)?;
        let has_changed = review::reconcile(session, control, &publication, &all)?;
        let books = session.books.lock();
        let needs_snapshot = all.iter().any(|selected| books.join(selected.stream).needs_snapshot());
        if has_changed || needs_snapshot || all.len() != self.all.len() { Err(Fault::Altered) } else { Ok(()) }
    }

    fn lag(&mut self) -> Outcome<String> {
        let (end, now_ms) = (slot::end_of_log(&mut self.control)?, self.control.now_ms()?);
        let restart = Slot::read(&mut self.control, &self.session.database.names.slot)?.and_then(|slot| slot.restart);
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
        Ok(format!("{lag}; Postgres retains {} MB of WAL", megabytes(restart.unwrap_or(end))))
    }
}

impl Feed<Postgres> for Follower<'_, '_> {
    fn present(&self) -> Rank {
        self.present.into()
    }

    fn advance(&mut self) -> Outcome<Progress> {
        let mut link = self.session.database.tap.link.lock();
        match self.take_arrived(&mut link.as_mut().ok_or(Fault::Altered)?.connection) {
            // An array or a row of a type that has no binary form, in a column or a table that we do not read.
            Err(fault) if self.gatherer.is_binary && fault.has_code(code::NO_FUNCTION) => {
                return Err(self.gatherer.turn_to_text());
            }
            taken => taken?,
        }
        let is_between = self.transaction.is_none();
        Ok(Progress {
            // No stream ends its catching up halfway through a transaction.
            reached: if is_between { self.place.lsn.into() } else { Rank::default() },
            has_changes: is_between && self.gatherer.is_due,
            has_met_stranger: std::mem::take(&mut self.has_met_stranger),
            time_ms: None,
        })
    }

    fn give(&mut self) -> Outcome<()> {
        self.give_and(None)
    }

    fn review(&mut self) -> Outcome<Option<String>> {
        self.require_unaltered()?;
        let digest = self.control.value(DIGEST)?;
        self.has_met_stranger = std::mem::replace(&mut self.digest, digest) != self.digest;
        self.lag().map(Some)
    }
}
