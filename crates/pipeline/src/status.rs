//! Where each sync on a server stands.

use serde::Serialize;
use serde_json::Value;

use chferry_core::{Context, Result};

use crate::cluster::{self, Reach};
use crate::server::Server;
use crate::state::{STATE_TABLE, Store, SyncState};
use crate::{Destination, Mode};

/// Starts the name of a sync that runs only when there is work, so that its age says nothing.
pub const UNLISTED_PREFIX: &str = "_chferry ";

/// Times are in milliseconds since 1970, by the server's clock.
#[derive(Debug, Serialize)]
pub struct SyncStatus {
    pub sync: String,
    pub source: String,
    /// Where its state is kept.
    pub database: String,
    pub running: bool,
    pub last_success_ms: Option<i64>,
    pub last_checkpoint_ms: Option<i64>,
    /// How long ago the tables were last known to be up to date; `None` if they never were.
    pub lag_seconds: Option<f64>,
    /// Why the last run did not succeed.
    pub error: Option<String>,
    pub streams: Vec<StreamStatus>,
}

#[derive(Debug, Serialize)]
pub struct StreamStatus {
    pub stream: String,
    pub table: String,
    pub mode: Mode,
    /// As the source gave it.
    pub position: Option<Value>,
    /// The rows so far of a build, or a read of everything, that is unfinished.
    pub rows_under_way: Option<u64>,
}

/// Every sync whose state table the user can see.
pub fn status(destination: &Destination, context: &Context) -> Result<Vec<SyncStatus>> {
    let server = Server::connect(destination, context, false)?;
    let sql =
        format!("SELECT arraySort(groupArray(database)) AS value FROM system.tables WHERE name = '{STATE_TABLE}'");
    let mut all = Vec::new();
    for database in server.select_value::<Vec<String>>(&sql)? {
        for sync in Store::sync_names(&server, &database)?.into_iter().filter(|it| !it.starts_with(UNLISTED_PREFIX)) {
            let store = Store::new(&database, &sync);
            match cluster::open(server.clone(), &store, None, destination, Reach::WhatAnswers) {
                Ok((_, state)) => all.extend(state.is_known().then(|| describe(sync, database.clone(), state))),
                // One sync's damaged state, or lost cluster, must not hide the others.
                Err(error) => {
                    let unknown = describe(sync, database.clone(), SyncState::default());
                    all.push(SyncStatus { error: Some(error.to_string()), ..unknown });
                }
            }
        }
    }
    Ok(all)
}

fn describe(sync: String, database: String, state: SyncState) -> SyncStatus {
    let (running, released) =
        (state.live_lease().is_some(), state.lease.as_ref().is_none_or(|(lease, ..)| lease.released));
    let streams = state.streams.into_iter().map(|(stream, record)| {
        let pass = record.pass.filter(|pass| !pass.complete);
        StreamStatus {
            stream,
            table: record.table.to_string(),
            mode: record.mode,
            rows_under_way: pass.as_ref().map(|pass| pass.rows),
            position: record
                .position
                .filter(|_| record.mode != Mode::Overwrite)
                .or(pass.and_then(|pass| pass.position)),
        }
    });
    SyncStatus {
        sync,
        source: state.sync.source,
        database,
        running,
        last_success_ms: state.last_success,
        last_checkpoint_ms: state.last_checkpoint,
        lag_seconds: state.last_success.map(|success| (state.now - success) as f64 / 1000.0),
        error: match (running, released) {
            (true, _) => None,
            (false, true) => state.last_outcome.and_then(|outcome| outcome.error),
            (false, false) => Some("the last run was cut off".into()),
        },
        streams: streams.collect(),
    }
}
