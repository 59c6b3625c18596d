//! Replaces all of a target's rows with its views' results, in one step.
//!
//! The new table is right only if no source gained rows between its filling and the swap. That is checked afterwards,
//! and a view counts as stale until it has passed, so a crash at any point leads to one more rebuild. Usually the only
//! writer is the sync that asks for this. If there are others, the next attempt holds them off.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use chferry_clickhouse::sql::literal;
use chferry_clickhouse::{TableDefinition, TableInfo, TableName, Wait};
use chferry_core::{Error, Report, Result};

use super::pause::{Inflow, wait_for_queries};
use super::query::{examine, fill, fill_prefix};
use super::{Marked, Ownership, State, View, backfill, existing, twin_of, uuid_of};
use crate::Session;
use crate::deliver::now_ms;
use crate::server::{Failure, Server};
use crate::table::{Companion, naming};

const ATTEMPTS: u32 = 5;
const HOLD_MARGIN: Duration = Duration::from_secs(20);

/// Two rebuilds of one target would drop each other's tables.
static REBUILDING: Mutex<Vec<TableName>> = Mutex::new(Vec::new());

impl Session {
    /// Replaces the target of a view without a source.
    pub fn refresh_view(&self, view: &View) -> Result<()> {
        let server = &self.server;
        server.persist(|| replace_rows(server, &[view]))?;
        mend(server, [view.target.clone()])
    }
}

/// Rebuilds the stale views of `tables`, and then those of their targets. A view that cannot be rebuilt is marked as
/// failed and named to the user, since that is no fault of its source.
pub(crate) fn mend(server: &Server, tables: impl IntoIterator<Item = TableName>) -> Result<()> {
    let (mut tables, mut seen) = (Vec::from_iter(tables), Vec::new());
    while !tables.is_empty() {
        let mut targets = Vec::new();
        for marked in Marked::all(server)?.iter().filter(|marked| tables.contains(marked.view.source())) {
            let (target, is_stale) = (&marked.view.target, marked.is_stale(server)?);
            if is_stale {
                rebuild_alone(server, target)?;
            }
            // A crash may have come between a rebuild and those that follow from it.
            if is_stale || !seen.contains(target) {
                seen.push(target.clone());
                targets.push(target.clone());
            }
        }
        tables = targets;
    }
    Ok(())
}

fn rebuild_alone(server: &Server, target: &TableName) -> Result<()> {
    let claim = || {
        let mut busy = REBUILDING.lock();
        (!busy.contains(target)).then(|| busy.push(target.clone())).is_some()
    };
    while !claim() {
        if server.context.stop.wait(Duration::from_millis(20)) {
            return Err(Error::interrupted());
        }
    }
    server.context.report(Report::Activity(&format!("rebuilding {target}")));
    let rebuilt = rebuild(server, target);
    server.context.report(Report::Activity(""));
    REBUILDING.lock().retain(|busy| busy != target);
    match rebuilt {
        // This user may lack a grant. The views stay stale, and the server that made them will see that.
        Err(error) if !server.context.stop.is_requested() => {
            server.ask_attention(format!("{target} is out of date until `chferry serve` rebuilds it: {error}"));
            Ok(())
        }
        rebuilt => rebuilt,
    }
}

fn rebuild(server: &Server, target: &TableName) -> Result<()> {
    let (mut hold, mut outcome) = (None, Ok(false));
    for _ in 0..ATTEMPTS {
        let mut views = Marked::all(server)?;
        views.retain(|marked| marked.view.target == *target);
        let stale = views.iter().map(|marked| marked.is_stale(server)).collect::<Result<Vec<_>>>()?;
        if !stale.contains(&true) {
            return Ok(());
        }
        if views.iter().any(|marked| marked.view.ownership == Ownership::Shared) {
            let why = "it also has rows from elsewhere, which would be lost; empty it, and create the view again";
            return give_up(server, target, why);
        }
        // Another process may be at it.
        let others = format!("startsWith(query_id, '{}')", fill_prefix(target));
        if views.iter().all(|marked| marked.state != State::Filling)
            && !wait_for_queries(server, &others, Duration::ZERO)?
        {
            wait_for_queries(server, &others, Duration::MAX)?;
            server.context.stop.wait(Duration::from_secs(1));
            continue;
        }
        let started = Instant::now();
        outcome = attempt(server, &mut views, hold);
        match &outcome {
            Ok(true) => return Ok(()),
            Ok(false) => hold = Some(started.elapsed() * 2 + HOLD_MARGIN),
            Err(error) if server.context.stop.is_requested() => return Err(error.clone()),
            Err(_) => {}
        }
    }
    give_up(server, target, &outcome.map_or_else(|error| error.to_string(), |_| "its source never came to rest".into()))
}

/// False if a source gained rows meanwhile.
fn attempt(server: &Server, views: &mut [Marked], hold: Option<Duration>) -> Result<bool> {
    for marked in views.iter() {
        marked.store(server, State::Stale)?;
        backfill::abandon(server, &marked.view)?;
        // A view loses its source when that is dropped, and does not notice a new table of the same name.
        if !existing(server, marked.view.source())?.views.contains(&marked.view.name) {
            server.drop_table(&marked.view.name)?;
            server.execute(&Marked { state: State::Stale, ..marked.clone() }.create_sql(), Wait::Briefly)?;
        }
    }
    let plain = Vec::from_iter(views.iter().map(|marked| &marked.view));
    let inflow = Inflow::of(server, &plain)?;
    let replaced = server.persist(|| {
        hold.map_or(Ok(()), |longest| inflow.hold(longest))?;
        let before = inflow.fingerprint()?;
        // An INSERT that has written its part may not have fed the views yet.
        inflow.wait_for_inserts(Duration::MAX)?;
        let before = if hold.is_some() { inflow.fingerprint()? } else { before };
        replace_rows(server, &plain)?;
        inflow.wait_for_inserts(Duration::MAX)?;
        Ok((inflow.fingerprint()? == before).then_some(before))
    });
    let read_at = now_ms();
    let stored = replaced.and_then(|sources| {
        for (marked, (source_uuid, _)) in views.iter_mut().zip(sources.iter().flatten()) {
            (marked.source_uuid, marked.read_at) = (source_uuid.clone(), read_at);
            marked.settle(server, State::Live)?;
        }
        Ok(sources.is_some())
    });
    inflow.release().and(stored)
}

fn give_up(server: &Server, target: &TableName, why: &str) -> Result<()> {
    let message = format!("{target} no longer follows from the source of its view, and cannot be rebuilt: {why}");
    for mut marked in Marked::all(server)?.into_iter().filter(|marked| marked.view.target == *target) {
        if marked.is_stale(server)? {
            marked.source_uuid = uuid_of(server, marked.view.source())?;
            marked.settle(server, State::Failed(message.clone()))?;
        }
    }
    server.ask_attention(message);
    Ok(())
}

/// One attempt. Its staging table has a name that is used once, so no late statement of another can swap it back.
fn replace_rows(server: &Server, views: &[&View]) -> Result<(), Failure> {
    let target = existing(server, &views[0].target)?;
    clear_away(server, &target.name)?;
    let staging =
        TableName::new(&target.name.database, format!("{}{:x}", staging_prefix(&target.name), fastrand::u64(..)));
    let definition = definition_for(server, &target, views)?;
    server.create(&staging, &definition)?;
    let swapped = (|| -> Result<(), Failure> {
        for view in views {
            let rows = view.source.as_ref().map(|source| existing(server, source)).transpose()?;
            fill(server, view, rows.as_ref(), (&staging, &definition))?;
        }
        let swap = format!("EXCHANGE TABLES {} AND {}", staging.sql(), target.name.sql());
        server.client.execute(&swap, &server.query_id(), Wait::Briefly)?;
        // INSERTs under way still feed the old table, and would fail halfway if it were dropped.
        if views.iter().all(|view| view.source.is_some()) {
            Inflow::of(server, views)?.wait_for_inserts(Duration::MAX)?;
        }
        let is_kept = views.iter().all(|view| view.ownership == Ownership::Adopted && view.source.is_some());
        if is_kept && target.rows != Some(0) { Ok(keep_previous(server, &staging, &target.name)?) } else { Ok(()) }
    })();
    server.drop_table(&staging)?;
    swapped
}

/// A source that was rebuilt may have wider types, and values would be cut to fit the old ones.
fn definition_for(server: &Server, target: &TableInfo, views: &[&View]) -> Result<TableDefinition> {
    let mut definition = twin_of(target);
    for view in views.iter().filter(|view| view.ownership == Ownership::Made) {
        for fresh in examine(server, &view.query, &view.target)?.columns {
            let column = definition.columns.iter_mut().find(|column| column.name == fresh.name);
            column.into_iter().for_each(|column| column.type_name.clone_from(&fresh.type_name));
        }
    }
    Ok(definition)
}

/// Someone else made the table, and may have put rows in it since.
fn keep_previous(server: &Server, old: &TableName, target: &TableName) -> Result<()> {
    let previous = target.with_suffix(Companion::Previous.suffix());
    crate::table::drop_companion(server, target, Companion::Previous)?;
    let comment = literal(&Companion::Previous.comment());
    server.execute(&format!("ALTER TABLE {} MODIFY COMMENT {comment}", old.sql()), Wait::Briefly)?;
    server.rename(old, &previous)
}

fn staging_prefix(target: &TableName) -> String {
    format!("_chferry_rebuild_{}_", naming::short_hash(&target.name))
}

/// Drops what interrupted rebuilds of `target` have left.
pub(super) fn clear_away(server: &Server, target: &TableName) -> Result<()> {
    let leftovers: Vec<String> = server.select_value(&format!(
        "SELECT groupArray(name) AS value FROM system.tables WHERE database = {} AND startsWith(name, '{}')",
        literal(&target.database),
        staging_prefix(target)
    ))?;
    leftovers.iter().try_for_each(|name| server.drop_table(&TableName::new(&target.database, name)))
}
