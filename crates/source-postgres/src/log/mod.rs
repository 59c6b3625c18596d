//! The streams that are read from the log: a snapshot, and then every change.
//!
//! The work goes in rounds. Each looks at the catalog, arranges the publication and the slot, and reads the log beside
//! whatever snapshots are due. A lost connection or an altered table ends the round, and the next one goes on from the
//! positions in the books, exactly as a new run would.

mod feed;
mod fetch;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzzing;
mod gather;
mod pgoutput;
mod publication;
mod reader;
mod relation;
mod review;
mod round;
mod rules;
mod slot;
mod window;

use serde::{Deserialize, Serialize};

use chferry_core::Error;
pub(crate) use chferry_database::snapshot_row;

use crate::catalog::{Catalog, Table};
use crate::client::{Connection, Connector, name};
use crate::fault::{Fault, Halt, Outcome};
use crate::lsn::Lsn;
use crate::session::Session;
pub(crate) use feed::Feed;
use publication::Publication;
use slot::Slot;

type Join = chferry_database::Join<Lsn>;

/// What a sync holds at the source.
#[derive(Serialize, Deserialize)]
pub(crate) struct Names {
    pub slot: String,
    /// The user's. Without one, the sync has its own under the slot's name.
    pub publication: Option<String>,
}

/// Every transaction that commits below `lsn` has been given, and so many changes of one that commits at it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Place {
    pub lsn: Lsn,
    pub changes: u64,
}

impl Names {
    fn publication(&self) -> &str {
        self.publication.as_deref().unwrap_or(&self.slot)
    }
}

impl Place {
    fn at(lsn: Lsn) -> Self {
        Self { lsn, changes: 0 }
    }
}

/// Leaves the stream of changes in `feed`, for the caller to keep while checkpoints are on their way.
pub(crate) fn read<'a>(
    session: &'a Session<'a>,
    halt: &Halt,
    names: &'a Names,
    streams: &'a [usize],
    feed: &mut Option<Feed>,
) -> Outcome<()> {
    let mut rounds = round::Rounds::new(session, names, streams)?;
    session.persist(halt, || {
        *feed = None;
        let outcome = rounds.run(halt, feed);
        // A server that shuts down waits for its readers.
        feed.take_if(|_| !matches!(outcome, Ok(()) | Err(Fault::Halted)));
        outcome
    })
}

pub(crate) fn release(connector: &Connector, names: &Names, halt: &Halt) -> Outcome<()> {
    let mut control = connector.connect(halt)?;
    if Slot::claim(&mut control, connector, &names.slot)?.is_some() {
        slot::remove(&mut slot::connect(connector, halt)?, &names.slot)?;
    }
    // The sync may have had its own before it was given another.
    let own = Names { slot: names.slot.clone(), publication: None };
    if names.publication() == own.slot && names.publication.is_some()
        || Publication::read(&mut control, &own)?.is_none()
    {
        return Ok(());
    }
    control.execute(&format!("DROP PUBLICATION {}", name(&own.slot)))
}

/// A place that a running sync is sure to reach soon.
pub(crate) fn present(control: &mut Connection) -> Outcome<Place> {
    slot::present(control).map(Place::at)
}

/// Takes the tables whose writes it would make fail out of the sync's own publication.
pub(crate) fn spare_harmed(control: &mut Connection, names: &Names) -> Outcome<()> {
    let Some(publication) = Publication::read(control, names)? else { return Ok(()) };
    let generated = review::generated(control, Some(&publication));
    let tables = Catalog::read(control, None)?.tables;
    let mut harmed = tables.iter().filter(|table| rules::harm(table, &[], generated).is_some());
    harmed.try_for_each(|table| publication.let_go(control, names, table))
}

/// All that would stop these tables from being read from the log, or make that a risk.
pub(crate) fn obstacles(
    control: &mut Connection,
    connector: &Connector,
    names: &Names,
    tables: &[Table],
) -> Outcome<Vec<Error>> {
    let server = rules::Server::read(control)?;
    let mut obstacles: Vec<_> = [server.refusal(), server.risk()].into_iter().flatten().collect();
    match slot::connect(connector, &control.halt) {
        Err(Fault::Halted) => return Err(Fault::Halted),
        connected => obstacles.extend(connected.err().map(Error::from)),
    }
    obstacles.extend(refusals(control, names, tables)?);
    Ok(obstacles)
}

/// What stops each of these tables from being read from the log.
pub(crate) fn refusals(control: &mut Connection, names: &Names, tables: &[Table]) -> Outcome<Vec<Error>> {
    let mut obstacles = Vec::new();
    let publication = Publication::read(control, names)?;
    if let Some(missing) = names.publication.as_ref().filter(|_| publication.is_none()) {
        return Err(Error::new(format!("there is no publication {}", name(missing)))
            .with_hint("create it with CREATE PUBLICATION, or leave out --publication")
            .into());
    }
    if names.publication.is_none() {
        obstacles.extend(publication::lack_of_rights(control, tables)?);
    } else {
        let published = publication::published(control, names)?;
        obstacles.extend(tables.iter().filter(|table| !published.iter().any(|entry| entry.is(table))).map(|table| {
            let publication = name(names.publication());
            Error::new(format!("the publication {publication} lacks {}", table.label()))
                .with_hint(format!("run in Postgres: ALTER PUBLICATION {publication} ADD TABLE {};", table.only_sql()))
        }));
    }
    let generated = review::generated(control, publication.as_ref());
    for table in tables {
        let key = table.stream().key;
        let refusal = rules::harm(table, &key, generated).or_else(|| rules::lack(table, &key, |_| true, generated));
        obstacles.extend(refusal.map(|refusal| refusal.while_doing("cannot be followed")));
    }
    Ok(obstacles)
}
