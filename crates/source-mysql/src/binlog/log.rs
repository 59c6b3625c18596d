//! The log as transactions: where each begins and ends, and which of its steps have been given before.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use chferry_core::{Change, Operation};
use chferry_database::engine::{Place as _, Rank};
use chferry_database::text::hex;

use super::Place;
use super::events::{Event, Events, kind};
use super::gtid::{self, Gtid};
use super::relation::{RowsEvent, TableMap};
use super::tokens::Query;
use crate::catalog::TableName;
use crate::client::{Connection, Reader};
use crate::fault::{Fault, Outcome};

/// Tables get new numbers as the server opens them again, so the old ones are forgotten now and then.
const KNOWN_MAPS: usize = 10_000;

pub(super) struct Log {
    pub events: Events,
    pub state: State,
}

#[derive(Default)]
pub(super) struct State {
    pub place: Place,
    /// How many transactions have ended since the log was opened.
    pub ended: u64,
    /// Their identifiers, if they are asked for.
    pub ended_gtids: Option<Vec<Gtid>>,
    /// When the latest was committed.
    pub time_ms: i64,
    transaction: Option<Transaction>,
    maps: HashMap<u64, Arc<TableMap>>,
    /// The tables that the transaction has changed.
    touched: Vec<Arc<TableMap>>,
    has_begun_file: bool,
}

struct Transaction {
    gtid: Option<Gtid>,
    rank: Rank,
    steps: u64,
    /// It was given from another server.
    is_repeated: bool,
    /// It has said BEGIN, so it does not end with its first statement.
    is_explicit: bool,
}

pub(super) enum Step<'a> {
    Rows(&'a Arc<TableMap>, RowsEvent<'a>, Change),
    Statement(Query, Change),
    /// Rows of these tables that the log has given were rolled back.
    Undone(BTreeSet<TableName>, Rank),
    /// An XA transaction is committed, whose rows came at an earlier rank; `None` if that was before our time.
    Decided(Option<(Rank, BTreeSet<TableName>)>, Rank),
    Nothing,
}

impl Log {
    /// Returns once the server has shown that it has the place.
    pub fn open(connection: Connection, place: Place) -> Outcome<Self> {
        let mut log = Self { events: Events::open(connection, &place)?, state: State { place, ..State::default() } };
        while !log.state.has_begun_file {
            log.next()?;
        }
        Ok(log)
    }

    #[inline]
    pub fn next(&mut self) -> Outcome<Step<'_>> {
        self.state.take(self.events.next()?)
    }
}

impl State {
    pub fn is_in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    #[inline]
    pub fn take<'a>(&'a mut self, event: Event<'a>) -> Outcome<Step<'a>> {
        match event.kind {
            kind if let Some(rows) = RowsEvent::read(kind, event.body)? => {
                let change = self.count(rows.operation)?;
                let map = self.maps.get(&rows.table).ok_or_else(Fault::malformed)?;
                if !self.touched.iter().any(|known| Arc::ptr_eq(known, map)) {
                    self.touched.push(map.clone());
                }
                return Ok(change.map_or(Step::Nothing, |change| Step::Rows(map, rows, change)));
            }
            kind::TABLE_MAP => {
                let table = Reader(event.body).int(6)?;
                if self.maps.get(&table).is_none_or(|known| known.body != event.body) {
                    self.maps.insert(table, Arc::new(TableMap::read(event.body)?));
                }
            }
            kind::GTID | kind::ANONYMOUS_GTID => self.begin(gtid::read_event(event.body)?),
            kind::TAGGED_GTID => self.begin(gtid::read_tagged_event(event.body)?),
            kind::COMMIT => self.end(&event),
            kind::QUERY | kind::LOAD_QUERY => return self.take_statement(&event),
            kind::XA_PREPARE => self.take_preparation(&event)?,
            kind::ROTATE => {
                let mut body = Reader(event.body);
                let (offset, file) = (body.int(8)?, String::from_utf8_lossy(body.0));
                if file != self.place.file {
                    let place = &mut self.place;
                    (place.file, place.offset, place.created, place.steps) = (file.into(), offset, None, 0);
                    self.transaction = None;
                }
            }
            kind::FORMAT if *self.place.created.get_or_insert(event.seconds) != event.seconds => {
                return Err(Fault::Gap(format!(
                    "the binary log was reset, and {} is another file now",
                    self.place.file
                )));
            }
            kind::INCIDENT => {
                return Err(Fault::Gap("MySQL has noted in its binary log that it failed to log changes".into()));
            }
            kind::HEARTBEAT if event.body != self.place.file.as_bytes() => {}
            other => {
                self.has_begun_file |= other == kind::FORMAT;
                if self.transaction.is_none() {
                    self.move_to(event.end);
                }
            }
        }
        Ok(Step::Nothing)
    }

    fn take_statement(&mut self, event: &Event<'_>) -> Outcome<Step<'static>> {
        let transaction = self.transaction.as_mut().ok_or_else(Fault::malformed)?;
        let (text, rank) = (Query::text_of(event)?, transaction.rank);
        let has = |start: &str| text.starts_with(start.as_bytes());
        if text == b"BEGIN" || has("XA START") {
            transaction.is_explicit = true;
            return Ok(Step::Nothing);
        }
        let ends = !transaction.is_explicit || text == b"COMMIT" || text == b"ROLLBACK";
        let xid = || String::from_utf8_lossy(text.rsplit(|byte| *byte == b' ').next().unwrap_or_default());
        let step = match self.count(Operation::Truncate)? {
            None => Step::Nothing,
            Some(_) if text == b"COMMIT" || has("SAVEPOINT") || has("XA END") => Step::Nothing,
            // The server logs what was rolled back if a table without transactions took part.
            Some(_) if has("ROLLBACK") => Step::Undone(self.touched_names(), rank),
            Some(_) if has("XA COMMIT") => Step::Decided(self.place.prepared.remove(&*xid()), rank),
            Some(_) if has("XA ROLLBACK") => {
                Step::Undone(self.place.prepared.remove(&*xid()).unwrap_or_default().1, rank)
            }
            Some(change) => Step::Statement(Query::read(event)?, change),
        };
        if ends {
            self.end(event);
        }
        Ok(step)
    }

    fn take_preparation(&mut self, event: &Event<'_>) -> Outcome<()> {
        let mut body = Reader(event.body);
        let (is_committed, format, global, branch) = (body.u8()? == 1, body.int(4)?, body.int(4)?, body.int(4)?);
        let xid = format!("X'{}',X'{}',{format}", hex(body.bytes(global as usize)?), hex(body.bytes(branch as usize)?));
        if !is_committed {
            self.place.prepared.insert(xid, (self.place.rank(), self.touched_names()));
        }
        self.end(event);
        Ok(())
    }

    fn touched_names(&self) -> BTreeSet<TableName> {
        self.touched.iter().map(|map| map.name.clone()).collect()
    }

    fn begin(&mut self, (gtid, micros): (Option<Gtid>, u64)) {
        self.place.gtids.take_if(|_| gtid.is_none());
        let is_repeated =
            self.place.gtids.as_ref().zip(gtid.as_ref()).is_some_and(|(given, gtid)| given.contains(gtid));
        self.transaction =
            Some(Transaction { gtid, rank: self.place.rank(), steps: 0, is_repeated, is_explicit: false });
        self.time_ms = (micros / 1000) as i64;
        self.touched.clear();
        if self.maps.len() > KNOWN_MAPS {
            self.maps.clear();
        }
    }

    /// Numbers a step. `None` if it was given before its transaction was sent again.
    fn count(&mut self, operation: Operation) -> Outcome<Option<Change>> {
        let transaction = self.transaction.as_mut().ok_or_else(Fault::malformed)?;
        transaction.steps += 1;
        if transaction.is_repeated || transaction.steps <= self.place.steps {
            return Ok(None);
        }
        self.place.steps = transaction.steps;
        // The low half of the order is left for the rows of the step.
        Ok(Some(Change {
            operation,
            time_ms: self.time_ms,
            position: transaction.rank.0,
            order: Some(transaction.steps << 32),
        }))
    }

    fn end(&mut self, event: &Event<'_>) {
        if let Some(gtid) = self.transaction.take().and_then(|transaction| transaction.gtid) {
            self.ended_gtids.iter_mut().for_each(|ended| ended.push(gtid.clone()));
            if let Some(given) = &mut self.place.gtids {
                given.add(gtid);
            }
        }
        // A transaction can carry its file past four gigabytes, where an event's own number starts again.
        self.place.offset += u64::from(event.end.wrapping_sub(self.place.offset as u32));
        (self.place.steps, self.ended) = (0, self.ended + 1);
    }

    fn move_to(&mut self, end: u32) {
        self.place.offset = self.place.offset.max(end.into());
    }
}
