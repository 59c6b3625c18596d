//! Changes, through a publication and a replication slot.

mod fetch;
mod follower;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzzing;
mod gather;
mod link;
mod pgoutput;
mod publication;
mod relation;
mod review;
mod rules;
mod setup;
mod slot;
mod window;

use serde::{Deserialize, Serialize};

use chferry_core::Error;
use chferry_database::engine::{self, Obstacles, Rank};

use crate::catalog::{self, Table};
use crate::client::{Connection, Connector, name};
use crate::database::Postgres;
use crate::fault::{Fault, Halt, Outcome};
use crate::lsn::Lsn;
pub(crate) use follower::Follower;
use publication::Publication;
pub(crate) use setup::{Tap, begin_snapshot, set_up};
use slot::Slot;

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
    pub fn at(lsn: Lsn) -> Self {
        Self { lsn, changes: 0 }
    }
}

impl engine::Place for Place {
    fn rank(&self) -> Rank {
        self.lsn.into()
    }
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
    let tables = catalog::read(control, None)?;
    let mut harmed = tables.iter().filter(|table| rules::harm(table, &[], generated).is_some());
    harmed.try_for_each(|table| publication.let_go(control, names, table))
}

/// All that would stop these tables from being read from the log, or make that a risk.
pub(crate) fn obstacles(control: &mut Connection, postgres: &Postgres, tables: &[Table]) -> Outcome<Obstacles> {
    let server = rules::Server::read(control)?;
    let denial = match slot::connect(&postgres.connector, &control.halt) {
        Err(Fault::Halted) => return Err(Fault::Halted),
        connected => connected.err().map(Error::from),
    };
    let mut obstacles = obstacles_of_tables(control, &postgres.names, tables)?;
    obstacles.log_lacks.splice(..0, server.refusal().into_iter().chain(denial));
    obstacles.others.extend(server.risk());
    Ok(obstacles)
}

/// What stops these tables from being read from the log of a server that has one.
pub(crate) fn obstacles_of_tables(control: &mut Connection, names: &Names, tables: &[Table]) -> Outcome<Obstacles> {
    let (publication, mut obstacles) = (Publication::read(control, names)?, Obstacles::default());
    let named = name(names.publication());
    if names.publication.is_none() {
        let unfit = publication::unpublishable(control, tables)?;
        let list = if unfit == tables.len() { &mut obstacles.log_lacks } else { &mut obstacles.others };
        list.extend((unfit > 0).then(|| publication::lack_of_rights(tables, control.version)));
    } else if publication.is_none() {
        let lack = Error::new(format!("there is no publication {named}"));
        obstacles.log_lacks.push(lack.with_hint("create it with CREATE PUBLICATION, or leave out --publication"));
    } else {
        let published = publication::published(control, names)?;
        let unpublished = tables.iter().filter(|table| !published.iter().any(|entry| entry.is(table)));
        obstacles.others.extend(unpublished.map(|table| {
            Error::new(format!("the publication {named} lacks {}", table.label()))
                .with_hint(format!("run in Postgres: ALTER PUBLICATION {named} ADD TABLE {};", table.only_sql()))
        }));
    }
    let generated = review::generated(control, publication.as_ref());
    for table in tables {
        let key = table.stream().key;
        let refusal = rules::harm(table, &key, generated).or_else(|| rules::lack(table, &key, |_| true, generated));
        obstacles.others.extend(refusal.map(|refusal| refusal.while_doing("cannot be followed")));
    }
    Ok(obstacles)
}
