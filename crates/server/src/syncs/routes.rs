//! What can be done with a sync, and seen of its runs.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::IntoParams;
use utoipa_axum::routes;

use chferry_api::run::Run;
use chferry_api::sync::{Activity, Rename, Resync, Sample, Sync};

use super::{names, tables};
use crate::http::body::JsonBody;
use crate::resource::show;
use crate::scheduler::{self, Order, history};
use crate::{App, Problem, Reply, Routes};

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(run_sync))
        .routes(routes!(resync))
        .routes(routes!(cancel_sync))
        .routes(routes!(pause_sync))
        .routes(routes!(resume_sync))
        .routes(routes!(rename_sync))
        .routes(routes!(list_runs))
        .routes(routes!(get_run))
        .routes(routes!(rescued_values))
        .routes(routes!(rejected_records))
        .routes(routes!(activity))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct RunOptions {
    /// The source has a new address and the same data, so it need not be read again
    #[serde(default)]
    keep_positions: bool,
}

/// Start a run now; 409 if one is under way
#[utoipa::path(post, path = "/api/v1/syncs/{name}/run", tag = "syncs", params(("name" = String, Path), RunOptions),
    responses((status = 202, description = "The run has started", body = Run)))]
async fn run_sync(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    Query(options): Query<RunOptions>,
) -> Reply<(StatusCode, Json<Run>)> {
    start(app, name, Order::Manual { keeps_positions: options.keep_positions }).await
}

/// Rebuild the tables from the source. A continuous run is stopped for it, and then goes on
#[utoipa::path(post, path = "/api/v1/syncs/{name}/resync", tag = "syncs", params(("name" = String, Path)),
    request_body = Option<Resync>, responses((status = 202, description = "The run has started", body = Run)))]
async fn resync(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    JsonBody(resync): JsonBody<Resync>,
) -> Reply<(StatusCode, Json<Run>)> {
    start(app, name, Order::Resync(resync)).await
}

async fn start(app: Arc<App>, name: String, order: Order) -> Reply<(StatusCode, Json<Run>)> {
    let run = app.blocking(move |app| scheduler::start(app, &app.find::<Sync>(&name)?.name, order)).await?;
    Ok((StatusCode::ACCEPTED, Json(run)))
}

/// Stop the run under way, if there is one. The schedule goes on
#[utoipa::path(post, path = "/api/v1/syncs/{name}/cancel", tag = "syncs", params(("name" = String, Path)),
    responses((status = 200, description = "The sync", body = Object)))]
async fn cancel_sync(State(app): State<Arc<App>>, Path(name): Path<String>) -> Reply<Json<Value>> {
    app.blocking(move |app| {
        let sync: Sync = app.find(&name)?;
        app.scheduler.cancel(&name);
        show(&sync, app, "").map(Json)
    })
    .await
}

/// Start no more scheduled runs, and stop a continuous one
#[utoipa::path(post, path = "/api/v1/syncs/{name}/pause", tag = "syncs", params(("name" = String, Path)),
    responses((status = 200, description = "The sync", body = Object)))]
async fn pause_sync(State(app): State<Arc<App>>, Path(name): Path<String>) -> Reply<Json<Value>> {
    set_paused(app, name, true).await
}

/// Follow the schedule again
#[utoipa::path(post, path = "/api/v1/syncs/{name}/resume", tag = "syncs", params(("name" = String, Path)),
    responses((status = 200, description = "The sync", body = Object)))]
async fn resume_sync(State(app): State<Arc<App>>, Path(name): Path<String>) -> Reply<Json<Value>> {
    set_paused(app, name, false).await
}

/// Give the sync another name. It keeps its tables, its positions and its runs
#[utoipa::path(post, path = "/api/v1/syncs/{name}/rename", tag = "syncs", params(("name" = String, Path)),
    request_body = Rename, responses((status = 200, description = "The sync", body = Object)))]
async fn rename_sync(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    JsonBody(rename): JsonBody<Rename>,
) -> Reply<Json<Value>> {
    app.blocking(move |app| show(&names::rename(app, &name, &rename.name)?, app, "").map(Json)).await
}

async fn set_paused(app: Arc<App>, name: String, paused: bool) -> Reply<Json<Value>> {
    let patch = Map::from_iter([("paused".into(), paused.into())]);
    app.blocking(move |app| show(&app.patch::<Sync>(&name, patch)?, app, "").map(Json)).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Page {
    /// 50 unless given
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<u32>,
    /// Only runs with a lower `id`
    before: Option<i64>,
    /// Whether to include the logs; true unless given
    log: Option<bool>,
}

/// The sync's runs, the latest first
#[utoipa::path(get, path = "/api/v1/syncs/{name}/runs", tag = "syncs", params(("name" = String, Path), Page),
    responses((status = 200, description = "The runs", body = Vec<Run>)))]
async fn list_runs(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    Query(page): Query<Page>,
) -> Reply<Json<Vec<Run>>> {
    let limit = within("limit", page.limit.unwrap_or(50), 1000)?;
    let through = page.before.map_or(i64::MAX, |before| before.saturating_sub(1));
    app.blocking(move |app| {
        app.find::<Sync>(&name)?;
        scheduler::runs(app, &name, history::Page { through, limit, with_log: page.log.unwrap_or(true) }).map(Json)
    })
    .await
}

/// One run, with its log
#[utoipa::path(get, path = "/api/v1/syncs/{name}/runs/{id}", tag = "syncs",
    params(("name" = String, Path), ("id" = i64, Path)), responses((status = 200, description = "The run", body = Run)))]
async fn get_run(State(app): State<Arc<App>>, Path((name, id)): Path<(String, i64)>) -> Reply<Json<Run>> {
    app.blocking(move |app| {
        let latest = scheduler::runs(app, &name, history::Page { through: id, limit: 1, with_log: true })?.pop();
        let run = latest.filter(|run| run.id == id);
        run.map(Json).ok_or_else(|| Problem::not_found(format!("the sync `{name}` has no run {id}")))
    })
    .await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct SampleSize {
    /// For each table; 20 unless given
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<u32>,
}

/// Rows of the sync's tables that hold rescued values
#[utoipa::path(get, path = "/api/v1/syncs/{name}/rescued", tag = "syncs", params(("name" = String, Path), SampleSize),
    responses((status = 200, description = "The tables that have any", body = Vec<Sample>)))]
async fn rescued_values(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    Query(SampleSize { limit }): Query<SampleSize>,
) -> Reply<Json<Vec<Sample>>> {
    let limit = within("limit", limit.unwrap_or(20), 1000)?;
    app.blocking(move |app| tables::rescued(app, &app.find(&name)?, limit)).await.map(Json)
}

/// The sync's latest rejected records, each cut to 4,000 characters
#[utoipa::path(get, path = "/api/v1/syncs/{name}/rejected", tag = "syncs", params(("name" = String, Path), SampleSize),
    responses((status = 200, description = "The tables that have any", body = Vec<Sample>)))]
async fn rejected_records(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    Query(SampleSize { limit }): Query<SampleSize>,
) -> Reply<Json<Vec<Sample>>> {
    let limit = within("limit", limit.unwrap_or(20), 1000)?;
    app.blocking(move |app| tables::rejected(app, &app.find(&name)?, limit)).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Span {
    /// 24 unless given
    #[param(minimum = 1, maximum = 744)]
    hours: Option<u32>,
    /// All syncs unless given
    sync: Option<String>,
}

/// The rows that syncs stored in each hour, the oldest first
#[utoipa::path(get, path = "/api/v1/activity", tag = "syncs", params(Span),
    responses((status = 200, description = "Every hour of the span", body = Vec<Activity>)))]
async fn activity(State(app): State<Arc<App>>, Query(span): Query<Span>) -> Reply<Json<Vec<Activity>>> {
    let hours = within("hours", span.hours.unwrap_or(24), history::HOURS_KEPT)?;
    let sync = span.sync.filter(|sync| !sync.is_empty());
    app.blocking(move |app| history::activity(&app.store, sync.as_deref(), hours)).await.map(Json)
}

fn within(field: &str, number: u32, most: u32) -> Reply<u32> {
    let allowed = Some(number).filter(|number| (1..=most).contains(number));
    allowed.ok_or_else(|| Problem::invalid(field, format_args!("give a number from 1 to {most}")))
}
