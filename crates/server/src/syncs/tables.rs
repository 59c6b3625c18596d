//! What a sync has at its two ends.

use std::sync::Arc;

use chferry_api::sync::{Sample, Sync};
use chferry_clickhouse::TableName;
use chferry_core::Error;
use chferry_pipeline::{Destination, OwnedTables, forget, release};

use super::Ends;
use crate::{App, Problem, Reply, scheduler};

/// A page shows no more, and each costs a query.
const MOST_SAMPLED_TABLES: usize = 50;

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    KeepTables,
    DropTables,
    /// The tables stay, and so does whatever cannot be freed.
    Abandon,
}

/// Ends the sync's run, and frees its positions and what it holds at the source. It stays halted until it is planned.
pub fn retire(app: &Arc<App>, sync: &Sync, fate: Fate) -> Reply<()> {
    let past = scheduler::halt(app, &sync.name);
    if !past.has_run {
        return Ok(());
    }
    let Err(error) = free(app, sync, fate) else { return scheduler::start_afresh(app, &sync.name) };
    if fate == Fate::Abandon || !past.has_reached_both_ends {
        tracing::warn!(sync = sync.name, %error, "cannot free what the sync may hold at its source");
        return scheduler::start_afresh(app, &sync.name);
    }
    app.scheduler.release(&sync.name);
    Err(Problem::from(error.while_doing("cannot free what the sync holds, such as a replication slot"))
        .with_hint("try again when both of its ends answer, or delete it with ?force=true and free that by hand"))
}

fn free(app: &Arc<App>, sync: &Sync, fate: Fate) -> Result<(), Error> {
    let (Ends { mut source, spec, destination, .. }, context) = (app.ends_of(sync)?, app.context());
    let Some(owned) = OwnedTables::of(&spec.id, &destination, &context)? else { return Ok(()) };
    // The tables are found through the sync's state, so they go first.
    if fate == Fate::DropTables {
        owned.drop_all()?;
    }
    forget(&mut *source, &spec.id, &destination, &context).map(drop)
}

/// After an edit of the destination `name`. Positions are kept in ClickHouse, so a sync that the new address does not
/// know starts over there. What it holds at the source for the old one, such as a slot, would grow for ever.
pub fn leave_destination(app: &Arc<App>, name: &str, old: &Destination) -> Reply<()> {
    for sync in app.all::<Sync>()?.iter().filter(|sync| sync.destination == name) {
        let past = scheduler::halt(app, &sync.name);
        let freed = past.has_reached_both_ends.then(|| {
            let (Ends { mut source, spec, destination, .. }, context) = (app.ends_of(sync)?, app.context());
            match OwnedTables::of(&spec.id, &destination, &context)? {
                Some(_) => Ok(()),
                None => release(&mut *source, &spec.id, old, &context),
            }
        });
        if let Some(Err(error)) = freed {
            tracing::warn!(sync = sync.name, %error, "cannot free what the sync may hold at its source");
        }
        app.scheduler.release(&sync.name);
    }
    Ok(())
}

/// Rows with values that did not fit their columns.
pub fn rescued(app: &Arc<App>, sync: &Sync, limit: u32) -> Reply<Vec<Sample>> {
    sample(app, sync, |owned| {
        let query = |(table, condition): &(TableName, Option<&str>)| {
            Some((table.clone(), format!("SELECT * FROM {} WHERE {} LIMIT {limit}", table.sql(), (*condition)?)))
        };
        owned.tables.iter().filter_map(query).collect()
    })
}

/// The latest records that could not be rows.
pub fn rejected(app: &Arc<App>, sync: &Sync, limit: u32) -> Reply<Vec<Sample>> {
    let columns = "reason, position, substringUTF8(toValidUTF8(record), 1, 4000) AS record, __synced_at";
    let query = |table: &TableName| {
        (table.clone(), format!("SELECT {columns} FROM {} ORDER BY __synced_at DESC LIMIT {limit}", table.sql()))
    };
    sample(app, sync, |owned| owned.rejects().map(query).collect())
}

fn sample(
    app: &Arc<App>,
    sync: &Sync,
    queries: impl Fn(OwnedTables) -> Vec<(TableName, String)>,
) -> Reply<Vec<Sample>> {
    let (Ends { spec, destination, .. }, client) = (app.ends_of(sync)?, app.client(&sync.destination)?);
    let mut samples = Vec::new();
    for (table, sql) in OwnedTables::of(&spec.id, &destination, &app.context())?.into_iter().flat_map(queries) {
        let rows = client.select(&format!("{sql} SETTINGS output_format_json_validate_utf8 = 1"), "")?;
        samples.extend((!rows.is_empty()).then(|| Sample { table: table.to_string(), rows }));
        if samples.len() == MOST_SAMPLED_TABLES {
            break;
        }
    }
    Ok(samples)
}
