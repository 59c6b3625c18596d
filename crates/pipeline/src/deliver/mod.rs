//! Gets sealed blocks into ClickHouse once each, and stores a checkpoint when all that it covers is there.

mod courier;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod gate;
mod outbox;
mod ship;

use serde::{Deserialize, Serialize};

use chferry_clickhouse::{Block, TableDefinition, TableInfo, TableName};
use chferry_core::Result;

use crate::cluster::{Route, route};
use crate::server::Server;
use crate::state::{BatchId, Writer};
pub(crate) use courier::{Courier, Delivery};
pub(crate) use outbox::{Commit, Outbox};
pub(crate) use ship::{Undelivered, ship};

/// All that is needed to send a block, or to find out later whether it arrived.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Waybill {
    pub table: TableName,
    pub batch: BatchId,
    pub columns: Vec<String>,
    pub rows: u64,
    pub size: u64,
    pub partitioned: bool,
    /// As in [`chferry_clickhouse::Insert`].
    #[serde(default)]
    pub null_is_default: bool,
    /// It goes through the server's queue. So must a repeat, since the queue may keep its tokens apart.
    #[serde(default)]
    pub queued: bool,
    /// In a dedup table a repeat does no harm, and a count proves nothing.
    pub repeatable: bool,
    /// Unless a dedup table ranks by `__version`, rows can tie. The later part then wins, so blocks must land in order.
    #[serde(default)]
    pub in_order: bool,
    /// The number of the table's latest part before this block, if known: it tells whether the token has expired.
    pub parts_before: Option<u64>,
    /// By our clock, in milliseconds since 1970.
    pub sealed_at: i64,
    /// On a cluster, the block is one for each of several shards.
    #[serde(default)]
    pub route: Option<Route>,
}

impl Waybill {
    /// For a block that is sent at once and counted when in doubt. Gives the block's shares too.
    pub fn routed(
        server: &Server,
        table: &TableName,
        definition: &TableDefinition,
        block: Block,
        batch: BatchId,
    ) -> Result<(Self, Vec<Block>)> {
        let (columns, rows) = (block.columns().to_vec(), block.rows() as u64);
        let (route, shares) = route(server, table, definition, block, batch.number)?;
        let waybill = Self {
            table: table.clone(),
            batch,
            columns,
            rows,
            size: shares.iter().map(Block::size).sum(),
            partitioned: definition.is_partitioned(),
            null_is_default: false,
            queued: false,
            repeatable: false,
            in_order: false,
            parts_before: None,
            sealed_at: now_ms(),
            route,
        };
        Ok((waybill, shares))
    }

    /// Whether `table` is still the one that the block was made for.
    pub fn fits(&self, table: &TableInfo) -> bool {
        let local = table.spread.as_ref().map(|spread| &spread.local);
        self.route.as_ref().is_none_or(|route| local == Some(&route.local))
    }
}

/// Rows to delete once the blocks before are in. Doing it twice, or after later blocks, changes nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Removal {
    pub table: TableName,
    pub condition: String,
}

impl Removal {
    pub fn apply(&self, writer: &Writer) -> Result<()> {
        writer.server.delete_where(&self.table, &self.condition).map(drop)
    }
}

pub(crate) fn now_ms() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
}
