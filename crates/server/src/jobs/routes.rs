//! The routes of jobs.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde_json::Value;
use utoipa_axum::routes;

use chferry_api::job::{Job, JobState, JobStatus};
use chferry_pools::parse_table;

use super::{KIND, MOST_KEPT, Record};
use crate::http::body::JsonBody;
use crate::{App, Problem, Reply, Routes};

/// How long a request waits for ClickHouse to check a job, and then for the count of a dry run.
const PATIENCE: Duration = Duration::from_secs(5);

pub fn routes() -> Routes {
    Routes::default().routes(routes!(list_jobs, create_job)).routes(routes!(get_job, delete_job))
}

/// List the jobs, from the latest. Each also has the fields that it was given
#[utoipa::path(get, path = "/api/v1/jobs", tag = "jobs", responses((status = 200, description = "The jobs", body = Vec<JobStatus>)))]
async fn list_jobs(State(app): State<Arc<App>>) -> Reply<Json<Vec<Value>>> {
    app.blocking(|app| {
        Ok(Json(app.store.list::<Record>(KIND)?.into_iter().rev().map(|record| record.show(app)).collect()))
    })
    .await
}

/// Start a job. The reply to a dry run has its count, unless that takes over 5 seconds
#[utoipa::path(post, path = "/api/v1/jobs", tag = "jobs", request_body = Job,
    responses((status = 201, description = "The job", body = JobStatus)))]
async fn create_job(State(app): State<Arc<App>>, JsonBody(job): JsonBody<Job>) -> Reply<(StatusCode, Json<Value>)> {
    app.blocking(|app| Ok((StatusCode::CREATED, Json(create(job, app)?.show(app))))).await
}

/// Read a job
#[utoipa::path(get, path = "/api/v1/jobs/{id}", tag = "jobs", params(("id" = String, Path)),
    responses((status = 200, description = "The job", body = JobStatus)))]
async fn get_job(State(app): State<Arc<App>>, Path(id): Path<String>) -> Reply<Json<Value>> {
    app.blocking(move |app| Ok(Json(Record::find(&id, app)?.show(app)))).await
}

/// Withdraw a job that has not started, or forget one that has ended
#[utoipa::path(delete, path = "/api/v1/jobs/{id}", tag = "jobs", params(("id" = String, Path)),
    responses((status = 204, description = "Deleted")))]
async fn delete_job(State(app): State<Arc<App>>, Path(id): Path<String>) -> Reply<StatusCode> {
    app.blocking(move |app| {
        let _editing = app.edits.begin(KIND, &id);
        if Record::find(&id, app)?.status.status == JobState::InProgress {
            return Err(Problem::conflict("the job is in progress").with_hint("wait for it to end"));
        }
        app.store.remove(KIND, &id).map(|()| StatusCode::NO_CONTENT)
    })
    .await
}

fn create(mut job: Job, app: &Arc<App>) -> Reply<Record> {
    // A form sends an empty text for what was left out.
    job.filter_sql.take_if(|sql| sql.trim().is_empty());
    chferry_pools::jobs::check(&job)?;
    let table = parse_table(&job.table, &app.database_of(&job.destination)?, "table")?;
    if app.jobs.lines.lock().values().map(|line| line.len()).sum::<usize>() >= MOST_KEPT {
        return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, format!("{MOST_KEPT} jobs are waiting already")));
    }
    let mut record = Record::new(job, table, app);
    record.filters()?;
    let is_checked = rehearse(&record, app)?;
    record.submit(app)?;
    let started = Instant::now();
    while record.job.dry_run && is_checked && !record.status.status.has_ended() && started.elapsed() < PATIENCE {
        app.stop.wait(Duration::from_millis(10));
        record = Record::find(&record.status.id, app)?;
    }
    Ok(record)
}

/// False if that is left until the job runs: ClickHouse is away, or an earlier job may yet add a column that it needs.
fn rehearse(record: &Record, app: &Arc<App>) -> Reply<bool> {
    let earlier = app.jobs.lines.lock().get(&(record.job.destination.clone(), record.table.clone())).cloned();
    let adds_column =
        |id: &String| Record::find(id, app).is_ok_and(|it| it.job.column.is_some() && !it.status.status.has_ended());
    if earlier.iter().flatten().any(adds_column) {
        return Ok(false);
    }
    let ((sender, receiver), record, app) = (mpsc::channel(), record.clone(), app.clone());
    std::thread::spawn(move || {
        let rehearsed =
            app.session(&record.job.destination).and_then(|session| Ok(record.task(&session)?.rehearse(&session)?));
        let _ = sender.send(rehearsed);
    });
    match receiver.recv_timeout(PATIENCE) {
        Ok(Err(problem)) if problem.status != StatusCode::FAILED_DEPENDENCY => Err(problem),
        outcome => Ok(matches!(outcome, Ok(Ok(())))),
    }
}
