//! Checks and discovery, of stored resources and of ones that are not saved yet.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use serde_json::{Map, Value};
use tokio::sync::Semaphore;
use utoipa_axum::routes;

use chferry_api::DEFAULT_DESTINATION;
use chferry_api::destination::Destination;
use chferry_api::source::{
    Checked, Connector, ConnectorSpec, Discovered, DiscoveredColumn, DiscoveredStream, Probe, Source, Trouble,
};
use chferry_api::sync::Sync;
use chferry_core::{Context, Error, Stop};
use chferry_pipeline::{Findings, StreamPreview};

use crate::http::body::JsonBody;
use crate::resource::{self, Resource};
use crate::{App, Problem, Reply, Routes};

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(check))
        .routes(routes!(check_source))
        .routes(routes!(check_destination))
        .routes(routes!(check_sync))
        .routes(routes!(discover))
        .routes(routes!(discover_source))
        .routes(routes!(connector_spec))
}

/// Rehearse a sync whose source or destination need not be saved
#[utoipa::path(post, path = "/api/v1/check", tag = "checks", request_body = Probe,
    responses((status = 200, description = "The findings", body = Checked)))]
async fn check(State(app): State<Arc<App>>, JsonBody(probe): JsonBody<Probe>) -> Reply<Json<Checked>> {
    look(app, move |app, context| rehearse(app, probe, true, context)).await
}

/// Try a source; with a `destination`, also rehearse a sync there
#[utoipa::path(post, path = "/api/v1/sources/{name}/check", tag = "sources", params(("name" = String, Path)),
    request_body = Option<Probe>, responses((status = 200, description = "The findings", body = Checked)))]
async fn check_source(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    JsonBody(probe): JsonBody<Probe>,
) -> Reply<Json<Checked>> {
    look(app, move |app, context| {
        app.find::<Source>(&name)?;
        let has_destination = probe.destination.is_some() || probe.options.contains_key("into");
        rehearse(app, Probe { source: Some(name.into()), ..probe }, has_destination, context)
    })
    .await
}

/// Rehearse on scratch tables, and give the grants that are missing
#[utoipa::path(post, path = "/api/v1/destinations/{name}/check", tag = "destinations", params(("name" = String, Path)),
    request_body = Option<Probe>, responses((status = 200, description = "The findings", body = Checked)))]
async fn check_destination(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    JsonBody(probe): JsonBody<Probe>,
) -> Reply<Json<Checked>> {
    look(app, move |app, context| {
        app.find::<Destination>(&name)?;
        rehearse(app, Probe { destination: Some(name.into()), ..probe }, true, context)
    })
    .await
}

/// Rehearse both ends of a sync
#[utoipa::path(post, path = "/api/v1/syncs/{name}/check", tag = "syncs", params(("name" = String, Path)),
    responses((status = 200, description = "The findings", body = Checked)))]
async fn check_sync(State(app): State<Arc<App>>, Path(name): Path<String>) -> Reply<Json<Checked>> {
    look(app, move |app, context| {
        let Sync { source, destination, options, .. } = app.find(&name)?;
        let probe = Probe { source: Some(source.into()), destination: Some(destination.into()), options };
        rehearse(app, probe, true, context)
    })
    .await
}

/// List the streams of a source that need not be saved
#[utoipa::path(post, path = "/api/v1/discover", tag = "checks", request_body = Probe,
    responses((status = 200, description = "The streams", body = Discovered)))]
async fn discover(State(app): State<Arc<App>>, JsonBody(probe): JsonBody<Probe>) -> Reply<Json<Discovered>> {
    look(app, move |app, context| {
        let given = probe.source.ok_or_else(|| Problem::invalid("source", "it is required"))?;
        list_streams(app, &resolve(app, "source", given)?, &probe.options, context)
    })
    .await
}

/// List a source's streams, with the columns that they would get
#[utoipa::path(post, path = "/api/v1/sources/{name}/discover", tag = "sources", params(("name" = String, Path)),
    request_body = Option<Probe>, responses((status = 200, description = "The streams", body = Discovered)))]
async fn discover_source(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    JsonBody(probe): JsonBody<Probe>,
) -> Reply<Json<Discovered>> {
    look(app, move |app, context| list_streams(app, &app.find(&name)?, &probe.options, context)).await
}

/// Install an Airbyte connector, and give the schema of its config
#[utoipa::path(post, path = "/api/v1/connector-spec", tag = "checks", request_body = Connector,
    responses((status = 200, description = "The specification", body = ConnectorSpec)))]
async fn connector_spec(
    State(app): State<Arc<App>>,
    JsonBody(Connector { url }): JsonBody<Connector>,
) -> Reply<Json<ConnectorSpec>> {
    look(app, move |app, context| {
        let opened = app.settings.sources.open(&url, &app.options.parse(&Map::new())?.matches);
        let specification = opened.map_err(|error| Problem::blaming("url", error))?.specification(context)?;
        Ok(ConnectorSpec { specification })
    })
    .await
}

/// Runs `work` until it ends or its caller hangs up. Each may start a connector, so only a few run at once.
pub async fn look<T: Send + 'static>(
    app: Arc<App>,
    work: impl FnOnce(&Arc<App>, &Context) -> Reply<T> + Send + 'static,
) -> Reply<Json<T>> {
    static TURNS: Semaphore = Semaphore::const_new(4);
    let _turn = TURNS.acquire().await.map_err(Problem::internal)?;
    let context = Context { stop: Stop::default(), ..app.context() };
    let _caller = context.stop.on_drop();
    app.blocking(move |app| work(app, &context)).await.map(Json)
}

/// The resource that `given` names or describes.
fn resolve<R: Resource>(app: &App, field: &str, given: Value) -> Reply<R> {
    match given {
        Value::String(name) => app.find(&name).map_err(|problem| Problem::invalid(field, problem.detail)),
        Value::Object(_) => resource::unsaved(given, app).map_err(|problem| problem.within(field)),
        _ => Err(Problem::invalid(field, "expected a name or an object")),
    }
}

fn rehearse(app: &Arc<App>, probe: Probe, has_destination: bool, context: &Context) -> Reply<Checked> {
    let options = app.options.parse(&probe.options)?;
    let source = probe.source.map(|given| resolve::<Source>(app, "source", given)).transpose()?;
    let reader = source.map(|source| app.open_source(&source, &options.matches)).transpose();
    let mut reader = reader.map_err(|error| app.options.reword(error))?;
    let findings = match reader.as_deref_mut() {
        Some(reader) if !has_destination => {
            reader.check(context).map(|()| Findings { source: Some(reader.address()), ..Findings::default() })
        }
        reader => {
            let given = probe.destination.unwrap_or_else(|| DEFAULT_DESTINATION.into());
            let destination = resolve::<Destination>(app, "destination", given)?;
            let (into, choices) = (options.spec.id.into.as_deref(), &options.spec.choices);
            let cluster = choices.cluster.as_deref().or(destination.cluster.as_deref());
            let reader = reader.map(|reader| reader as _);
            let is_incremental =
                choices.mode.map_or(options.spec.follow, |mode| mode != chferry_pipeline::Mode::Overwrite);
            let reads_log = is_incremental && choices.cursor.is_empty();
            chferry_pipeline::check(reader, reads_log, into, choices.mode, cluster, &app.reach(&destination)?, context)
        }
    };
    let findings =
        findings.unwrap_or_else(|error: Error| Findings { problems: vec![error.into()], ..Findings::default() });
    let trouble = |problem: &chferry_pipeline::Problem| Trouble {
        message: app.options.in_api_words(&problem.message),
        cure: problem.cure.as_deref().map(|cure| app.options.in_api_words(cure)),
    };
    Ok(Checked {
        ok: !findings.must_be_fixed(),
        problems: findings.problems.iter().map(trouble).collect(),
        grants: findings.grants,
        notes: findings.notes,
        source: findings.source,
        destination: Some(findings.destination).filter(|label| !label.is_empty()),
        version: Some(findings.version).filter(|version| !version.is_empty()),
        modes: findings.modes.iter().map(ToString::to_string).collect(),
        rehearsed: findings.rehearsed,
    })
}

fn list_streams(app: &Arc<App>, source: &Source, options: &Map<String, Value>, context: &Context) -> Reply<Discovered> {
    let opened = app.open_source(source, &app.options.parse(options)?.matches);
    let streams = opened.and_then(|mut reader| chferry_pipeline::preview_streams(&mut *reader, context));
    let describe = |preview: StreamPreview| DiscoveredStream {
        stream: preview.stream,
        key: preview.key,
        cursor: preview.cursor,
        incremental: preview.incremental,
        system: preview.system,
        estimated_rows: preview.estimated_rows,
        estimated_bytes: preview.estimated_bytes,
        columns: preview.columns.into_iter().map(|(name, r#type)| DiscoveredColumn { name, r#type }).collect(),
    };
    Ok(Discovered { streams: streams.map_err(|error| app.options.reword(error))?.into_iter().map(describe).collect() })
}
