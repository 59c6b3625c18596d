//! The tables that a sync has built. A table that it only adds to is not among them.

use chferry_clickhouse::TableName;
use chferry_core::{Context, Result};

use crate::cluster::{self, Reach};
use crate::layouts::Design;
use crate::plan::Identity;
use crate::server::Server;
use crate::table::{Companion, Mark};
use crate::{Destination, SyncId};

pub struct OwnedTables {
    server: Server,
    /// Each with the condition that finds its rows with rescued values, where its layout has one.
    pub tables: Vec<(TableName, Option<&'static str>)>,
    companions: Vec<(Companion, TableName)>,
}

impl OwnedTables {
    /// Those of the sync that `id.name` names; `None` if the destination does not know that sync.
    pub fn of(id: &SyncId, destination: &Destination, context: &Context) -> Result<Option<Self>> {
        let identity = Identity::new(id, "", destination)?;
        let server = Server::connect(destination, context, false)?;
        let (server, state) = cluster::open(server, &identity.store(), None, destination, Reach::EveryShard)?;
        if !state.is_known() {
            return Ok(None);
        }
        let mut names = Vec::from_iter(state.streams.into_values().map(|record| record.table));
        names.sort();
        names.dedup();
        let mut tables = server.tables(&names)?;
        tables.retain(|table| Mark::of(table).is_some_and(|mark| mark.sync == identity.name));
        let mut companions = Vec::new();
        for companion in Companion::ALL {
            let names = Vec::from_iter(tables.iter().map(|table| table.name.with_suffix(companion.suffix())));
            let found = server.tables(&names)?.into_iter().filter(|table| companion.is(table));
            companions.extend(found.map(|table| (companion, table.name)));
        }
        let tables = tables.into_iter().map(|table| (table.name, Design::of(&table.definition).rescued_where));
        Ok(Some(Self { server, tables: tables.collect(), companions }))
    }

    pub fn rejects(&self) -> impl Iterator<Item = &TableName> {
        self.companions.iter().filter(|(companion, _)| *companion == Companion::Rejects).map(|(_, name)| name)
    }

    /// Companions go first, since they are found through their table.
    pub fn drop_all(&self) -> Result<()> {
        let mut all = self.companions.iter().map(|(_, name)| name).chain(self.tables.iter().map(|(name, _)| name));
        all.try_for_each(|table| self.server.drop_table(table))
    }
}
