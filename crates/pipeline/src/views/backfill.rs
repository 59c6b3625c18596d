//! Starts a view on a source that has rows, and keeps getting more.
//!
//! In one quiet moment the source's parts are linked into a snapshot and the view is created, so each row is in the
//! snapshot or passes through the view, and never both. The snapshot's result is gathered in a table of its own, whose
//! partitions are then moved to the target. Which of these tables exist tells a restart where to go on.
//!
//! A table that was made for the view can be emptied, which allows a cut that refuses no INSERT: the view comes first,
//! and the quiet moment is for the snapshot and for emptying the table. Whether it was quiet is checked afterwards.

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
/// For how many milliseconds INSERTs are delayed in each attempt at a cut that refuses none.
const DELAYS: [u64; 6] = [0, 600, 2000, 6000, 12_000, 24_000];
/// The `read_at` of a view whose cut is still to come. Any block that is sent again meanwhile makes it stale.
const UNCUT: i64 = i64::MAX;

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
        if let Some(marked) = filling()? {
            let filled = cut_behind(server, marked).and_then(|()| finish(server, view));
            // A rebuild may have taken over, and dropped our tables.
            if let Some(marked) = filling()? {
                filled.and_then(|()| Marked { read_at: now_ms(), ..marked }.store(server, State::Live))?;
            }
        }
        mend(server, [view.source().clone(), view.target.clone()])
    }
}

fn create(server: &Server, view: &View, backfill: bool) -> Result<()> {
    let (source, target) = (existing(server, view.source())?, existing(server, &view.target)?);
    let source_uuid = uuid_of(server, view.source())?;
    let marked =
        |state| Marked { view: view.clone(), state, source_uuid: source_uuid.clone(), read_at: 0, doubts: Vec::new() };
    let is_alone = Marked::all(server)?.iter().all(|other| other.view.target != view.target);
    let has_old_rows = is_alone && target.rows != Some(0);
    let state = if !backfill || source.definition.engine_name() == "Null" {
        State::Live
    } else if view.ownership != Ownership::Shared
        && (has_old_rows || keeps_last(&target.definition) || !source.definition.is_merge_tree())
    {
        State::Stale
    } else if view.ownership == Ownership::Made && is_alone {
        State::Filling
    } else {
        return cut(server, marked(State::Filling));
    };
    let sql = Marked { read_at: if state == State::Filling { UNCUT } else { 0 }, ..marked(state) }.create_sql();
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
        link_parts(server, &source.name, &snapshot)?;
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

/// The cut of a view that is already fed. If no quiet moment comes, it is left to a rebuild.
fn cut_behind(server: &Server, marked: Marked) -> Result<()> {
    if marked.read_at != UNCUT {
        return Ok(());
    }
    let (view, snapshot) = (&marked.view, snapshot_of(&marked.view));
    let (inflow, id) = (Inflow::of(server, &[view])?, format!("{}empty", fill_prefix(&view.target)));
    // Neither has a rebuild taken over, nor has another view begun to feed the table.
    let is_ours = || -> Result<bool> {
        let mut feeders = Marked::all(server)?;
        feeders.retain(|other| other.view.target == view.target);
        Ok(
            matches!(&feeders[..], [only] if only.state == State::Filling && only.source_uuid == uuid_of(server, view.source())?),
        )
    };
    let attempt = |delay: Duration| -> Result<bool, Failure> {
        server.kill_queries(&format!("query_id = '{id}'"))?;
        abandon(server, view)?;
        create_snapshot(server, &snapshot, &existing(server, view.source())?)?;
        if !delay.is_zero() {
            // Nobody is delayed for the sake of a long INSERT.
            inflow.wait_for_writes(Duration::MAX)?;
            inflow.delay(delay)?;
            // For those that began just before it.
            server.context.stop.wait(delay / 10);
            inflow.wait_for_writes(delay)?;
        }
        let before = inflow.fingerprint()?;
        // An INSERT that has written its part may not have fed the view yet.
        if !inflow.wait_for_writes(FIRST_HOLD)? {
            return Ok(false);
        }
        link_parts(server, view.source(), &snapshot)?;
        if !is_ours()? {
            return Ok(false);
        }
        server.client.execute(&format!("TRUNCATE TABLE {}", view.target.sql()), &id, Wait::Briefly)?;
        // And one that has fed the view may not have shown its part yet.
        Ok(inflow.wait_for_writes(FIRST_HOLD)? && inflow.fingerprint()? == before)
    };
    // These began before the view was there, and do not feed it.
    inflow.wait_for_inserts(Duration::MAX)?;
    for delay in DELAYS.map(Duration::from_millis) {
        let is_cut = server.persist(|| attempt(delay));
        inflow.release()?;
        if !is_ours()? {
            break;
        }
        if is_cut? {
            return Marked { read_at: now_ms(), ..marked.clone() }.store(server, State::Filling);
        }
    }
    marked.store(server, State::Stale)?;
    abandon(server, view)
}

fn link_parts(server: &Server, source: &TableName, snapshot: &TableName) -> Result<(), Failure> {
    for lot in partitions(server, source)?.chunks(200) {
        let attach = |id: &String| format!("ATTACH PARTITION ID {} FROM {}", literal(id), source.sql());
        let sql = format!("ALTER TABLE {} {}", snapshot.sql(), list(lot.iter().map(attach)));
        server.client.execute(&sql, &server.query_id(), Wait::Briefly)?;
    }
    Ok(())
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
