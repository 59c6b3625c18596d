//! Starts a view on a source that has rows, and keeps getting more.
//!
//! In one quiet moment the source's parts are linked into a snapshot and the view is created, so each row is in the
//! snapshot or passes through the view, and never both. The snapshot's result is gathered in a table of its own, whose
//! partitions are then moved to the target. Which of these tables exist tells a restart where to go on.

use std::time::{Duration, Instant};

use chferry_clickhouse::sql::{list, literal};
use chferry_clickhouse::{Clause, TableInfo, TableName, Wait};
use chferry_core::{Error, Result};

use super::pause::Inflow;
use super::query::{fill, fill_prefix};
use super::{Marked, Ownership, State, View, distrust, existing, keeps_last, mend, twin_of, uuid_of};
use crate::Session;
use crate::deliver::now_ms;
use crate::server::{Failure, Server};
use crate::session::blame_caller;

const FIRST_HOLD: Duration = Duration::from_secs(10);
/// A sync that does not follow gives up after a minute.
const LONGEST_HOLD: Duration = Duration::from_secs(40);

impl Session {
    /// Creates the view unless it exists, and with `backfill`, returns once the source's earlier rows have counted too.
    /// After a crash or a failure, calling it again goes on.
    pub fn start_view(&self, view: &View, backfill: bool) -> Result<()> {
        let server = &self.server;
        if Marked::find(server, view)?.is_none() {
            create(server, view, backfill)?;
        }
        Inflow::of(server, &[view])?.release()?;
        let filling = || Ok::<_, Error>(Marked::find(server, view)?.filter(|marked| marked.state == State::Filling));
        if filling()?.is_some() {
            let filled = finish(server, view);
            // A rebuild may have taken over, and dropped our tables.
            if let Some(marked) = filling()? {
                filled.and_then(|()| marked.store(server, State::Live))?;
            }
        }
        mend(server, [view.source().clone(), view.target.clone()])
    }
}

fn create(server: &Server, view: &View, backfill: bool) -> Result<()> {
    let (source, target) = (existing(server, view.source())?, existing(server, &view.target)?);
    let source_uuid = uuid_of(server, view.source())?;
    let marked = |state| Marked { view: view.clone(), state, source_uuid: source_uuid.clone(), read_at: 0 };
    let is_alone = Marked::all(server)?.iter().all(|other| other.view.target != view.target);
    let has_old_rows = is_alone && target.rows != Some(0);
    let state = if !backfill || source.definition.engine_name() == "Null" {
        State::Live
    } else if view.ownership != Ownership::Shared
        && (has_old_rows || keeps_last(&target.definition) || !source.definition.is_merge_tree())
    {
        State::Stale
    } else {
        return cut(server, marked(State::Filling));
    };
    let sql = marked(state).create_sql();
    server.persist(|| server.client.execute(&sql, &server.query_id(), Wait::Briefly).map_err(blame_caller))
}

fn cut(server: &Server, marked: Marked) -> Result<()> {
    let (view, mut longest) = (&marked.view, FIRST_HOLD);
    let inflow = Inflow::of(server, &[view])?;
    let (id, snapshot) = (format!("{}create", fill_prefix(&view.target)), snapshot_of(view));
    let mut attempt = || -> Result<bool, Failure> {
        server.kill_queries(&format!("query_id = '{id}'"))?;
        if Marked::find(server, view)?.is_some() {
            return Ok(true);
        }
        abandon(server, view)?;
        let source = existing(server, view.source())?;
        create_snapshot(server, &snapshot, &source)?;
        let (started, limit) = (Instant::now(), longest);
        longest = (longest * 2).min(LONGEST_HOLD);
        inflow.hold(limit)?;
        if !inflow.wait_for_inserts(limit / 2)? {
            return Ok(false);
        }
        for lot in partitions(server, &source.name)?.chunks(200) {
            let attach = |id: &String| format!("ATTACH PARTITION ID {} FROM {}", literal(id), source.name.sql());
            let sql = format!("ALTER TABLE {} {}", snapshot.sql(), list(lot.iter().map(attach)));
            server.client.execute(&sql, &server.query_id(), Wait::Briefly)?;
        }
        if started.elapsed() > limit * 3 / 4 {
            return Ok(false);
        }
        let sql = Marked { read_at: now_ms(), ..marked.clone() }.create_sql();
        server.client.execute(&sql, &id, Wait::Briefly).map(|()| true).map_err(blame_caller)
    };
    loop {
        let is_cut = server.persist(&mut attempt);
        inflow.release()?;
        if is_cut? {
            return Ok(());
        }
        if server.context.stop.wait(FIRST_HOLD) {
            return Err(Error::interrupted());
        }
    }
}

/// Its parts will be links to the source's, so it takes no room as long as it does not merge them.
fn create_snapshot(server: &Server, snapshot: &TableName, source: &TableInfo) -> Result<()> {
    let mut definition = twin_of(source);
    definition.comment.clear();
    definition.clauses.remove(&Clause::Ttl);
    definition.settings.retain(|setting, _| !setting.contains("deduplication"));
    definition.settings.insert("max_bytes_to_merge_at_max_space_in_pool".into(), "1".into());
    server.create(snapshot, &definition)
}

fn finish(server: &Server, view: &View) -> Result<()> {
    let (snapshot, result) = (snapshot_of(view), result_of(view));
    server.persist(|| {
        let Some(rows) = server.table(&snapshot)? else { return Ok(()) };
        // How much an earlier attempt has written is unknown. What it still writes goes to the table that is dropped.
        server.drop_table(&result)?;
        let mut definition = twin_of(&existing(server, &view.target)?);
        definition.comment.clear();
        server.create(&result, &definition)?;
        fill(server, view, Some(&rows), (&result, &definition))?;
        Ok(server.drop_table(&snapshot)?)
    })?;
    if server.table(&result)?.is_none() {
        return Ok(());
    }
    for id in partitions(server, &result)? {
        let sql =
            format!("ALTER TABLE {} MOVE PARTITION ID {} TO TABLE {}", result.sql(), literal(&id), view.target.sql());
        server.execute(&sql, Wait::AsLongAsItTakes)?;
    }
    // Parts that are moved feed no view.
    distrust(server, &view.target, i64::MIN)?;
    server.drop_table(&result)
}

/// The result goes first, and last: without a snapshot beside it, it would count as whole.
pub(super) fn abandon(server: &Server, view: &View) -> Result<()> {
    [result_of(view), snapshot_of(view), result_of(view)].iter().try_for_each(|table| server.drop_table(table))
}

fn snapshot_of(view: &View) -> TableName {
    view.name.with_suffix("__snapshot")
}

fn result_of(view: &View) -> TableName {
    view.name.with_suffix("__backfill")
}

fn partitions(server: &Server, table: &TableName) -> Result<Vec<String>> {
    server.select_value(&format!(
        "SELECT groupUniqArray(partition_id) AS value FROM system.parts WHERE database = {} AND table = {} AND active",
        literal(&table.database),
        literal(&table.name)
    ))
}
