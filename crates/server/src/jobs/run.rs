//! Carries jobs out. One that the server's end interrupts stays as it is, and goes on at the next start.

use std::sync::Arc;
use std::time::Duration;

use chferry_api::job::{JobError, JobState};
use chferry_clickhouse::TableName;
use chferry_core::Error;
use chferry_pipeline::Session;
use chferry_pools::jobs::{Task, pool_column};
use chferry_queries::{Filter, filter_conditions};

use super::{KIND, Record};
use crate::http::body::typed;
use crate::pools::Running;
use crate::{App, Problem, Reply, clock};

pub fn work_off(place: &(String, TableName), app: &Arc<App>) {
    while !app.stop.is_requested() {
        let mut lines = app.jobs.lines.lock();
        let Some(id) = lines.get(place).and_then(|line| line.front().cloned()) else {
            lines.remove(place);
            return;
        };
        drop(lines);
        match run(&id, app) {
            // Its record could not be read or written. The jobs after it must not overtake it.
            Err(problem) if problem.status != 404 => {
                tracing::warn!(job = id, error = problem.detail, "a job waits for the server's disk");
                app.stop.wait(Duration::from_secs(5));
            }
            _ => _ = app.jobs.lines.lock().get_mut(place).map(|line| line.pop_front()),
        }
    }
}

fn run(id: &str, app: &Arc<App>) -> Reply<()> {
    let given = Record::find(id, app)?;
    let session =
        given.wait_for_queue(app).ok().and_then(|()| app.patient_session(&given.job.destination, &app.context(), drop));
    let Some(session) = session else { return Ok(()) };
    // From here on it cannot be deleted.
    let editing = app.edits.begin(KIND, id);
    let mut record = Record::find(id, app)?;
    record.status.status = JobState::InProgress;
    record.status.started_at.get_or_insert_with(|| clock::text(clock::now()));
    record.save(app)?;
    drop(editing);

    let outcome = carry_out(&mut record, &session, app);
    let (status, now) = (&mut record.status, Some(clock::text(clock::now())));
    match outcome {
        Ok(()) => (status.status, status.progress, status.succeeded_at) = (JobState::Succeeded, 1.0, now),
        Err(_) if app.stop.is_requested() => return Ok(()),
        Err(problem) => {
            tracing::warn!(job = id, table = %record.table, "a job has failed");
            let error = JobError { code: problem.status, message: problem.detail, hint: problem.hint };
            (status.status, status.error, status.failed_at) = (JobState::Failed, Some(error), now);
        }
    }
    record.save(app)?;
    app.jobs.progress.lock().remove(id);
    Ok(())
}

fn carry_out(record: &mut Record, session: &Session, app: &Arc<App>) -> Reply<()> {
    let given = record.clone();
    let task = given.task(session)?;
    if record.status.rows.is_none() {
        record.status.rows = Some(task.count(session)?);
        record.save(app)?;
    }
    if given.job.dry_run {
        return Ok(());
    }
    if let Some((column, running)) = given.job.column.as_ref().zip(given.pool(app)) {
        running.add_column(pool_column(column)?, app)?;
        // What was read from the queue until now lacks the column.
        given.wait_for_queue(app)?;
    }
    let id = &given.status.id;
    Ok(task.apply(session, &|progress| _ = app.jobs.progress.lock().insert(id.clone(), progress))?)
}

impl Record {
    fn pool(&self, app: &App) -> Option<Arc<Running>> {
        app.pools.of_table(&self.job.destination, &self.table)
    }

    /// Returns when what the table's pool has accepted is in it. It fails only if the server stops.
    fn wait_for_queue(&self, app: &App) -> Result<(), Error> {
        let gives_up = || app.stop.is_requested() || self.pool(app).is_none();
        let is_drained = self.pool(app).is_none_or(|running| running.pool.drain(gives_up));
        if is_drained || !app.stop.is_requested() { Ok(()) } else { Err(Error::interrupted()) }
    }

    /// Empty if it has none.
    pub(super) fn filters(&self) -> Reply<Vec<Filter>> {
        #[derive(serde::Deserialize)]
        struct Given {
            filters: Option<Vec<Filter>>,
        }
        Ok(typed::<Given>(&serde_json::json!({"filters": self.job.filters}))?.filters.unwrap_or_default())
    }

    pub(super) fn task(&self, session: &Session) -> Reply<Task<'_>> {
        let Self { job, table, received_until, status } = self;
        let (filters, found) = (self.filters()?, session.table(table)?);
        let found = found.ok_or_else(|| Problem::invalid("table", format!("there is no table {table}")))?;
        let filters = filter_conditions(&filters, &found)?;
        Ok(Task { id: &status.id, job, table, filters, received_until: *received_until })
    }
}
