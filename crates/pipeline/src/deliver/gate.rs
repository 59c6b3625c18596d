//! The commit gate's brake: it slows inserts as a table's active parts rise, long before the server would refuse them.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;

use chferry_clickhouse::sql::literal;
use chferry_clickhouse::{TableDefinition, TableName, code};
use chferry_core::{Report, Result};

use crate::server::Server;

const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Gate(Mutex<HashMap<TableName, Watch>>);

struct Watch {
    /// The active parts in one partition at which the server starts to delay or refuse.
    limit: u64,
    blocks_until_look: u64,
    latest_part: Option<u64>,
}

#[derive(Clone, Copy, serde::Deserialize)]
pub(super) struct Parts {
    /// In the fullest partition.
    active: u64,
    /// The highest number given to a part.
    pub latest: u64,
}

impl Gate {
    /// Starts watching a table. `look_now` learns its latest part at once, for [`Self::latest_part`].
    pub fn watch(
        &self,
        server: &Server,
        table: &TableName,
        definition: &TableDefinition,
        look_now: bool,
    ) -> Result<()> {
        let limits = ["parts_to_delay_insert", "parts_to_throw_insert"]
            .map(|setting| definition.setting(setting).filter(|limit| *limit > 0));
        let limit = limits.into_iter().flatten().chain([1000]).min().unwrap_or_default();
        let latest_part = if look_now { count_parts(server, table)?.map(|parts| parts.latest) } else { None };
        self.0.lock().insert(table.clone(), Watch { limit, blocks_until_look: 2, latest_part });
        Ok(())
    }

    pub fn latest_part(&self, table: &TableName) -> Option<u64> {
        self.0.lock().get(table)?.latest_part
    }

    /// Waits as long as the table needs before its next block. Meanwhile rows gather, so that block is a larger one.
    pub fn pass(&self, server: &Server, table: &TableName) -> Result<()> {
        let limit = match self.0.lock().get_mut(table) {
            Some(watch) if watch.blocks_until_look == 0 => watch.limit,
            Some(watch) => {
                watch.blocks_until_look -= 1;
                return Ok(());
            }
            None => return Ok(()),
        };
        let parts = count_parts(server, table)?;
        let active = parts.map_or(0, |parts| parts.active);
        let (pause, blocks_until_look) = brake(active, limit);
        self.0
            .lock()
            .insert(table.clone(), Watch { limit, blocks_until_look, latest_part: parts.map(|parts| parts.latest) });
        if !pause.is_zero() && !server.context.stop.is_requested() {
            server
                .context
                .report(Report::Activity(&format!("slowing down: {table} has {active} parts that wait for merges")));
            server.abandon.wait(pause);
            server.context.report(Report::Activity(""));
        }
        Ok(())
    }
}

/// How long to wait, and how many blocks may pass before the next look.
fn brake(active: u64, limit: u64) -> (Duration, u64) {
    let free = limit / 4;
    match active.checked_sub(free) {
        None => (Duration::ZERO, ((free - active) / 2).min(50)),
        Some(excess) => (LONGEST_PAUSE.mul_f64((excess as f64 / (limit - free) as f64).min(1.0)), 0),
    }
}

/// `None` if the user may not see parts. Then the server's own refusal is the only brake.
pub(super) fn count_parts(server: &Server, table: &TableName) -> Result<Option<Parts>> {
    let counts = server.shares(table)?.into_iter().map(|(node, table)| count_own_parts(node, &table));
    Ok(counts.collect::<Result<Vec<_>>>()?.into_iter().flatten().max_by_key(|parts| parts.active))
}

fn count_own_parts(server: &Server, table: &TableName) -> Result<Option<Parts>> {
    let sql = format!(
        "SELECT max(parts) AS active, toUInt64(max(highest)) AS latest FROM (SELECT count() AS parts, max(max_block_number) AS highest \
         FROM system.parts WHERE database = {} AND table = {} AND system.parts.active GROUP BY partition_id)",
        literal(&table.database),
        literal(&table.name)
    );
    server.persist(|| match server.client.select(&sql, &server.query_id()) {
        Err(error) if error.code() == Some(code::ACCESS_DENIED) => Ok(None),
        rows => Ok(rows?.pop()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_brake_rises_with_the_parts_and_looks_again_in_time() {
        for limit in [1, 20, 1000] {
            let mut last_pause = Duration::ZERO;
            for active in 0..2 * limit {
                let (pause, unwatched) = brake(active, limit);
                assert!(pause >= last_pause && pause <= LONGEST_PAUSE);
                assert!(unwatched == 0 || active + unwatched < limit / 2, "{active} of {limit}");
                last_pause = pause;
            }
            assert_eq!((brake(0, limit).0, last_pause), (Duration::ZERO, LONGEST_PAUSE));
        }
    }
}
