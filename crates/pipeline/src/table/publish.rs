//! Swapping a finished build in, and what stands beside a published table.

use std::time::Duration;

use chferry_clickhouse::sql::{list, literal};
use chferry_clickhouse::{TableInfo, TableName, Verdict, Wait, code};
use chferry_core::{Error, Report, Result};

use super::{Companion, Mark, staging};
use crate::Mode;
use crate::failpoint::Failpoint;
use crate::server::Server;
use crate::state::Writer;

/// For a query that has read the old front, and has yet to ask the shards for the old table.
const READERS_GRACE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub(crate) struct Permits {
    pub replace: bool,
    pub allow_empty: bool,
    pub ignore_views: bool,
}

/// Makes `staging` the table that readers see, in one step, and gets rid of the one before. The lease must
/// have been verified since `staging` was made.
pub(crate) fn publish(
    writer: &Writer,
    mut staging: TableName,
    table: &TableName,
    mark: &Mark,
    permits: Permits,
) -> Result<()> {
    let server = &writer.server;
    let taken = || Error::new(format!("someone else created {table} during this run")).with_hint("run again").into();
    Failpoint::BeforeSwap.pass();
    let replaced = server.persist(|| {
        let live = server.table(table)?;
        let live_mark = live.as_ref().and_then(Mark::of);
        if live_mark.as_ref().is_some_and(|live| live.build == mark.build) {
            return Ok(true);
        }
        if let Some(live) = &live {
            if !permits.replace && live_mark.is_none_or(|live| live.sync != mark.sync) {
                return Err(taken());
            }
            refuse_views(live, permits)?;
        }
        let sql = server.swap_sql(&staging, table, live.is_some());
        server.client.execute(&sql, &server.query_id(), Wait::Briefly).map(|()| live.is_some()).or_else(|error| {
            // A second swap would bring the old rows back. Once this one can no longer happen, the comment tells.
            if error.verdict() == Verdict::Retry {
                staging = staging::fence(writer, &staging, table)?;
                writer.verify()?;
            }
            Err(if error.code() == Some(code::TABLE_ALREADY_EXISTS) { taken() } else { error.into() })
        })
    })?;
    Failpoint::AfterSwap.pass();
    server.even_out(table)?;
    if replaced && server.cluster.is_some() {
        server.abandon.wait(READERS_GRACE);
    }
    if replaced {
        retire(server, &staging, table)?;
        crate::views::mend(server, [table.clone()])?;
    }
    Ok(())
}

pub(crate) fn refuse_views(table: &TableInfo, permits: Permits) -> Result<()> {
    let views = list(table.views.iter().filter(|view| !crate::views::is_ours(view)).map(TableName::to_string));
    if views.is_empty() || permits.ignore_views {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{} feeds the materialized view {views}, which would not see the rows that replace it",
        table.name
    ))
    .with_hint("add --ignore-views to replace it all the same, and refill the view's target yourself"))
}

/// Drops the table that a swap left under the name `old`, or keeps it if the new one has lost over half of its rows.
pub(crate) fn retire(server: &Server, old: &TableName, table: &TableName) -> Result<()> {
    let previous = table.with_suffix(Companion::Previous.suffix());
    let found = server.tables(&[old.clone(), table.clone(), previous.clone()])?;
    let [old, new, earlier] = [old, table, &previous].map(|name| found.iter().find(|info| info.name == *name));
    let (Some(old), Some(new)) = (old, new) else { return Ok(()) };
    let name_is_free = match earlier {
        Some(earlier) if Companion::Previous.is(earlier) => server.drop_table(&previous).map(|()| true)?,
        other => other.is_none(),
    };
    let (before, after) = (old.rows.unwrap_or(0), new.rows.unwrap_or(0));
    // A dedup table's count includes versions that merges have yet to remove.
    let comparable = Mark::of(old).is_none_or(|mark| mark.mode != Mode::Dedup);
    let is_wanted = Mark::of(new).is_some_and(|mark| mark.keeps_previous);
    if (after * 2 >= before || !comparable) && !is_wanted {
        return server.drop_table(&old.name);
    }
    let kept = if name_is_free { previous } else { previous.with_suffix(&format!("_{:08x}", fastrand::u32(..))) };
    let comment = literal(&Companion::Previous.comment());
    server.alter(&old.name, &format!("MODIFY COMMENT {comment}"), Wait::Briefly)?;
    server.rename(&old.name, &kept)?;
    server.even_out(&kept)?;
    let warning =
        format!("{table} went from {before} rows to {after}; the old rows are in {kept} until the next overwrite");
    server.context.report(Report::Warning(&warning));
    Ok(())
}

/// Leaves alone a table that merely has the companion's name.
pub(crate) fn drop_companion(server: &Server, table: &TableName, companion: Companion) -> Result<()> {
    let found = server.table(&table.with_suffix(companion.suffix()))?;
    found.filter(|found| companion.is(found)).map_or(Ok(()), |found| server.drop_table(&found.name))
}
