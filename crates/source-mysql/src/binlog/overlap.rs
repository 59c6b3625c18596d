//! The stretch of the log during which a snapshot began.
//!
//! Whether the snapshot has a commit of that stretch cannot be told without a lock. So it leaves out the rows that such
//! commits changed, and the log, which is read from before them, gives each once.

use std::collections::HashMap;

use chferry_database::engine::{KEYS_LEFT_TO_LOG, Place as _, Purpose, Rank, Session, Table};

use super::Place;
use super::ddl::{Effect, effect};
use super::layout::Known;
use super::log::{Log, Step};
use super::relation::Relation;
use crate::MySql;
use crate::catalog::Selected;
use crate::client::{Connection, Reader};
use crate::fault::{Fault, Outcome};
use crate::values::{Collations, Row, key_hash};

pub(crate) struct Overlap {
    start: Place,
}

/// How many commits are in the log, but may not show yet. They come to show in the log's order.
pub(crate) fn commits_under_way(connection: &mut Connection) -> Outcome<u64> {
    let owned = connection.value("SELECT @@GLOBAL.gtid_owned")?.unwrap_or_default();
    Ok(owned.matches('#').count() as u64 + connection.status("Ongoing_anonymous_transaction_count")?)
}

impl Overlap {
    /// Returns once every commit before the stretch shows.
    pub fn begin(session: &Session<'_, MySql>, connection: &mut Connection, purpose: Purpose) -> Outcome<Self> {
        let epoch = session.books.lock().shared.log.as_ref().map_or(0, |place| place.epoch);
        let start = Place::end_of_log(connection, epoch + u32::from(purpose == Purpose::BeginLog))?;
        let mut log: Option<Log> = None;
        // The latest commits are those under way, so there must be as many behind the start.
        while log.as_ref().map_or(0, |log| log.state.ended) < commits_under_way(connection)? {
            let log = match &mut log {
                Some(log) => log,
                None => log.insert(open(session, connection, &start)?),
            };
            log.events.receive()?;
            while log.events.is_ready() {
                log.next()?;
            }
        }
        Ok(Self { start })
    }

    /// Tells the tables which keys to leave out. Gives the stretch's start, and the rank of its end.
    pub fn end(
        mut self,
        session: &Session<'_, MySql>,
        connection: &mut Connection,
        tables: &mut [Selected],
    ) -> Outcome<(Place, Rank)> {
        let end = Place::end_of_log(connection, self.start.epoch)?;
        let (collations, mut log) = (session.database.collations(connection)?, open(session, connection, &self.start)?);
        (self.start.created, log.state.ended_gtids) = (log.state.place.created, Some(Vec::new()));
        let rank = end.rank();
        leave_changed(session, &mut log, &collations, &mut Vec::from_iter(tables), rank)?;
        self.start.gtids = end.gtids.map(|mut before| {
            log.state.ended_gtids.iter().flatten().for_each(|gtid| before.remove(gtid));
            before
        });
        Ok((self.start, rank))
    }
}

/// For snapshots that began at `since`, and go on under a view that has nothing from `until` on.
pub(crate) fn leave_since(
    session: &Session<'_, MySql>,
    connection: &mut Connection,
    tables: &mut [&mut Selected],
    since: Rank,
    until: Rank,
) -> Outcome<()> {
    let start = session.books.lock().shared.log.as_ref().ok_or(Fault::Altered)?.at(since);
    let collations = session.database.collations(connection)?;
    leave_changed(session, &mut open(session, connection, &start)?, &collations, tables, until)
}

/// Has the tables leave out each key that the log changes below `until`.
fn leave_changed(
    session: &Session<'_, MySql>,
    log: &mut Log,
    collations: &Collations,
    tables: &mut [&mut Selected],
    until: Rank,
) -> Outcome<()> {
    let places: HashMap<_, _> = tables.iter().enumerate().map(|(index, one)| (one.table.name.clone(), index)).collect();
    let is_named = |word: &str| places.keys().any(|(_, name)| name.eq_ignore_ascii_case(word));
    let mut keys = 0;
    while log.state.place.rank() < until {
        match log.next()? {
            Step::Rows(map, event, _)
                if let Some(selected) = places.get(&map.name).map(|index| &mut *tables[*index]) =>
            {
                event.require_full(selected)?;
                let key = &session.plan.streams[selected.stream()].stream.key;
                // The table may have been altered further on in the stretch.
                let relation = Relation::new(map, &Known::all_of(selected), selected, key, collations);
                let relation = relation.ok().flatten().ok_or(Fault::Altered)?;
                let (mut images, mut row) = (Reader(event.images), Row::new());
                while !images.0.is_empty() {
                    relation.split(&mut images, &mut row)?;
                    keys += usize::from(selected.left_to_log.insert(key_hash(&relation.cells, &relation.key, &row)?));
                }
            }
            Step::Statement(query, _)
                if !matches!(effect(&query), Effect::Nothing)
                    && query.tokens.iter().filter_map(|token| token.text()).any(is_named) =>
            {
                return Err(Fault::Altered);
            }
            _ => {}
        }
        if keys > KEYS_LEFT_TO_LOG {
            return Err(Fault::Altered);
        }
    }
    Ok(())
}

fn open(session: &Session<'_, MySql>, connection: &Connection, start: &Place) -> Outcome<Log> {
    let opened = Log::open(session.database.connector.connect(&connection.halt)?, start.clone());
    // Nothing is lost if the file was purged this very moment.
    opened.map_err(|fault| if matches!(fault, Fault::Gap(_)) { Fault::Altered } else { fault })
}
