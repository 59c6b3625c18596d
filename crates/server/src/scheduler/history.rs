//! Runs and schedules in the store.

use std::collections::HashMap;

use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};
use serde_json::json;

use chferry_api::run::{Run, RunError, RunStatus};
use chferry_api::sync::Activity;

use crate::clock::{self, Millis};
use crate::store::Store;
use crate::{Problem, Reply};

pub const HOURS_KEPT: u32 = 31 * 24;
/// For each sync.
const RUNS_KEPT: u32 = 1000;
const HOUR: Millis = 3_600_000;
/// Those with rows of a sync.
const TABLES: [&str; 3] = ["runs", "standings", "activity"];

/// What a sync's schedule must remember across a restart.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    /// The one that `next_at` was worked out from.
    pub schedule: Option<String>,
    /// It stays in the past while its run lasts, so that a run which a crash cut off is due again.
    pub next_at: Option<Millis>,
    /// In a row.
    pub failures: u32,
    pub up_to_date_at: Option<Millis>,
    /// Whether it may hold anything at its source or its destination.
    pub has_reached_both_ends: bool,
    /// The [`crate::sources::origin`] of its positions. It is empty while they may come from two.
    pub origin: Option<String>,
}

pub struct Page {
    /// The highest id.
    pub through: i64,
    pub limit: u32,
    pub with_log: bool,
}

pub fn standing(store: &Store, sync: &str) -> Reply<Standing> {
    let sql = "SELECT document FROM standings WHERE sync = ?";
    let text = store.with(|database| database.query_row(sql, [sync], |row| row.get::<_, String>(0)).optional())?;
    text.map_or(Ok(Standing::default()), |text| serde_json::from_str(&text).map_err(Problem::internal))
}

const SAVE_STANDING: &str = "INSERT OR REPLACE INTO standings VALUES (?, ?)";

pub fn save_standing(store: &Store, sync: &str, standing: &Standing) -> Reply<()> {
    store.with(|database| database.execute(SAVE_STANDING, [sync, &json!(standing).to_string()])).map(drop)
}

/// Records a new run, forgets the oldest, and gives the new one's id.
pub fn begin(store: &Store, run: &Run) -> Reply<i64> {
    store.with(|database| {
        let transaction = database.transaction()?;
        transaction.execute("INSERT INTO runs (sync, document) VALUES (?, ?)", [&run.sync, &json!(run).to_string()])?;
        let id = transaction.last_insert_rowid();
        let oldest = "SELECT id FROM runs WHERE sync = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2";
        transaction
            .execute(&format!("DELETE FROM runs WHERE sync = ?1 AND id <= ({oldest})"), params![run.sync, RUNS_KEPT])?;
        transaction.execute("DELETE FROM activity WHERE hour < ?", [clock::now() / HOUR - i64::from(HOURS_KEPT)])?;
        transaction.commit().map(|()| id)
    })
}

/// Records how a run and its schedule stand, and the rows that were stored since the last time.
pub fn save(store: &Store, mut run: Run, standing: &Standing, new_rows: u64) -> Reply<()> {
    let log = json!(std::mem::take(&mut run.log)).to_string();
    store.with(|database| {
        let transaction = database.transaction()?;
        let update = "UPDATE runs SET document = ?, log = ? WHERE id = ?";
        transaction.execute(update, params![json!(run).to_string(), log, run.id])?;
        transaction.execute(SAVE_STANDING, [&run.sync, &json!(standing).to_string()])?;
        if new_rows > 0 {
            let add = "INSERT INTO activity VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET rows = rows + ?3";
            transaction.execute(add, params![clock::now() / HOUR, run.sync, new_rows as i64])?;
        }
        transaction.commit()
    })
}

/// The latest first. One that is stored as running is given as cut off: the caller knows which one really runs.
pub fn runs(store: &Store, sync: &str, page: &Page) -> Reply<Vec<Run>> {
    let rows: Vec<(i64, String, String)> = store.with(|database| {
        let mut query = database.prepare_cached(
            "SELECT id, document, iif(?, log, '[]') FROM runs WHERE sync = ? AND id <= ? ORDER BY id DESC LIMIT ?",
        )?;
        query.query_map(params![page.with_log, sync, page.through, page.limit], |row| row.try_into())?.collect()
    })?;
    let read = |(id, document, log): (i64, String, String)| {
        let run = Run { id, log: serde_json::from_str(&log)?, ..serde_json::from_str(&document)? };
        serde_json::Result::Ok(if run.status == RunStatus::Running { cut_off(run) } else { run })
    };
    rows.into_iter().map(read).collect::<Result<_, _>>().map_err(Problem::internal)
}

fn cut_off(run: Run) -> Run {
    let error = RunError {
        message: "the server ended while this run was under way".into(),
        hint: Some("nothing is lost: the next run goes on from the last checkpoint".into()),
    };
    Run { status: RunStatus::Failed, error: Some(error), progress: None, ..run }
}

pub fn forget(store: &Store, sync: &str) -> Reply<()> {
    store.with(|database| {
        let transaction = database.transaction()?;
        for table in TABLES {
            transaction.execute(&format!("DELETE FROM {table} WHERE sync = ?"), [sync])?;
        }
        transaction.commit()
    })
}

pub fn rename(store: &Store, old: &str, new: &str) -> Reply<()> {
    store.with(|database| {
        let transaction = database.transaction()?;
        transaction
            .execute("UPDATE runs SET document = json_set(document, '$.sync', ?2) WHERE sync = ?1", [old, new])?;
        for table in TABLES {
            transaction.execute(&format!("UPDATE OR REPLACE {table} SET sync = ?2 WHERE sync = ?1"), [old, new])?;
        }
        transaction.commit()
    })
}

pub fn activity(store: &Store, sync: Option<&str>, hours: u32) -> Reply<Vec<Activity>> {
    let last = clock::now() / HOUR;
    let first = last + 1 - i64::from(hours);
    let rows: HashMap<i64, i64> = store.with(|database| {
        let mut query = database.prepare_cached(
            "SELECT hour, sum(rows) FROM activity WHERE hour >= ?1 AND (?2 IS NULL OR sync = ?2) GROUP BY hour",
        )?;
        query.query_map(params![first, sync], |row| row.try_into())?.collect()
    })?;
    let of = |hour| Activity { at: clock::text(hour * HOUR), rows: rows.get(&hour).map_or(0, |rows| *rows as u64) };
    Ok((first..=last).map(of).collect())
}
