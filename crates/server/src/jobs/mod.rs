//! Jobs, by id. Those of one table run one after another, in the order in which they were given.

mod routes;
mod run;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use chferry_api::DEFAULT_DESTINATION;
use chferry_api::destination::Destination;
use chferry_api::job::{Job, JobKind, JobState, JobStatus, NewColumn};
use chferry_api::pool::PoolColumn;
use chferry_clickhouse::TableName;
use chferry_core::Result;

use crate::resource::Resource;
use crate::store::cipher;
use crate::{App, Problem, Reply, clock};
pub use routes::routes;

const KIND: &str = "jobs";
const MOST_KEPT: usize = 1000;

#[derive(Default)]
pub struct Jobs {
    /// The ids that have not ended, by destination and table. Each line has a thread, which works on its first.
    lines: Mutex<HashMap<(String, TableName), VecDeque<String>>>,
    /// Of those in progress. It is not worth a write to disk.
    progress: Mutex<HashMap<String, f64>>,
    latest: AtomicI64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Record {
    job: Job,
    table: TableName,
    /// As in [`chferry_pools::jobs::Task`].
    received_until: Option<i64>,
    status: JobStatus,
}

pub fn start(app: &Arc<App>) -> Result<()> {
    let records: Vec<Record> = app.store.list(KIND)?;
    Ok(records.iter().filter(|record| !record.status.status.has_ended()).try_for_each(|record| record.line_up(app))?)
}

/// Has the rows so far get the values of a column that an edit has added to their pool.
pub fn fill_column(destination: &str, table: &TableName, column: &PoolColumn, app: &Arc<App>) -> Reply<()> {
    let PoolColumn { name, json_property, r#type, nullable } = column.clone();
    let r#type = json!(r#type).as_str().unwrap_or_default().to_owned();
    let job = Job {
        kind: JobKind::AddColumn,
        destination: destination.into(),
        table: table.to_string(),
        column: Some(NewColumn { name, r#type, json_property, nullable }),
        filter_sql: None,
        filters: None,
        set: None,
        dry_run: false,
    };
    let mut record = Record::new(job, table.clone(), app);
    // A job that has its count is past its checks, which would find the column there already.
    record.status.rows = Some(0);
    record.submit(app)
}

impl Record {
    fn new(job: Job, table: TableName, app: &App) -> Self {
        let now = clock::now();
        let before = app.jobs.latest.update(Ordering::SeqCst, Ordering::SeqCst, |latest| now.max(latest + 1));
        let status = JobStatus {
            // Ids sort as their jobs were given.
            id: format!("job{:012x}{}", now.max(before + 1), &cipher::random_secret()[..8]),
            status: JobState::Created,
            progress: 0.0,
            rows: None,
            error: None,
            created_at: clock::text(now),
            started_at: None,
            succeeded_at: None,
            failed_at: None,
        };
        let received_until = app.pools.of_table(&job.destination, &table).map(|running| running.pool.queue.cut_off());
        Self { job, table, received_until, status }
    }

    fn find(id: &str, app: &App) -> Reply<Self> {
        app.store.get(KIND, id)?.ok_or_else(|| Problem::not_found(format!("there is no job `{id}`")))
    }

    /// Until it has ended, its destination cannot be deleted.
    fn save(&self, app: &App) -> Reply<()> {
        let is_in_use = !self.status.status.has_ended() && self.job.destination != DEFAULT_DESTINATION;
        let uses = Vec::from_iter(is_in_use.then_some((Destination::KIND, self.job.destination.as_str())));
        app.store.put_using(KIND, &self.status.id, self, Some(&uses))
    }

    fn submit(&self, app: &Arc<App>) -> Reply<()> {
        self.save(app)?;
        self.line_up(app)?;
        let records: Vec<Self> = app.store.list(KIND)?;
        let mut old = records.iter().rev().skip(MOST_KEPT).filter(|record| record.status.status.has_ended());
        old.try_for_each(|record| app.store.remove(KIND, &record.status.id))
    }

    fn line_up(&self, app: &Arc<App>) -> Reply<()> {
        let (place, mut lines) = ((self.job.destination.clone(), self.table.clone()), app.jobs.lines.lock());
        if !lines.contains_key(&place) {
            let place = place.clone();
            app.spawn_worker("jobs", move |app| run::work_off(&place, app))?;
        }
        lines.entry(place).or_default().push_back(self.status.id.clone());
        Ok(())
    }

    fn show(mut self, app: &App) -> Value {
        let progress = app.jobs.progress.lock().get(&self.status.id).copied();
        self.status.progress = self.status.progress.max(progress.unwrap_or(0.0));
        let mut document = json!(self.status);
        if let (Some(fields), Value::Object(own)) = (document.as_object_mut(), json!(self.job)) {
            fields.extend(own);
        }
        document
    }
}
