//! The routes that every kind of resource has.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::edit::{self, Deletion, Draft};
use super::{Resource, describe, noun, show};
use crate::http::base_url;
use crate::http::body::JsonBody;
use crate::{App, Problem, Reply, Routes};

pub fn routes<R: Resource>() -> Routes {
    Routes::with_openapi(describe::document::<R>())
        .route(&format!("/api/v1/{}", R::KIND), get(list::<R>).post(create::<R>))
        .route(
            &format!("/api/v1/{}/{{name}}", R::KIND),
            get(read::<R>).patch(patch::<R>).put(replace::<R>).delete(delete::<R>),
        )
}

async fn list<R: Resource>(State(app): State<Arc<App>>, headers: HeaderMap) -> Reply<Json<Vec<Value>>> {
    let base_url = base_url(&app, &headers);
    let show_all = move |app: &Arc<App>| app.all::<R>()?.iter().map(|each| show(each, app, &base_url)).collect();
    app.blocking(show_all).await.map(Json)
}

async fn read<R: Resource>(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Reply<Json<Value>> {
    app.blocking(move |app| show(&app.find::<R>(&name)?, app, &base_url(app, &headers))).await.map(Json)
}

async fn create<R: Resource>(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    JsonBody(document): JsonBody<Value>,
) -> Reply<(StatusCode, Json<Value>)> {
    app.blocking(move |app| {
        let name = document["name"].as_str().unwrap_or_default().to_owned();
        let draft = Draft::<R>::new(document, None, app)?;
        let _editing = app.edits.begin(R::KIND, &name);
        if app.store.get::<Value>(R::KIND, &name)?.is_some() {
            return Err(Problem::conflict(format!("there already is a {} `{name}`", noun(R::KIND))).in_field("name"));
        }
        Ok((StatusCode::CREATED, Json(show(&draft.save(app)?, app, &base_url(app, &headers))?)))
    })
    .await
}

async fn patch<R: Resource>(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    JsonBody(patch): JsonBody<Map<String, Value>>,
) -> Reply<Json<Value>> {
    app.blocking(move |app| show(&app.patch::<R>(&name, patch)?, app, &base_url(app, &headers))).await.map(Json)
}

impl App {
    pub(crate) fn patch<R: Resource>(self: &Arc<Self>, name: &str, patch: Map<String, Value>) -> Reply<R> {
        let _editing = self.edits.begin(R::KIND, name);
        let old: R = self.find(name)?;
        Draft::new(edit::patched(&old, patch), Some(old), self)?.save(self)
    }
}

#[derive(Deserialize)]
struct Replacement {
    #[serde(default)]
    dry_run: bool,
}

async fn replace<R: Resource>(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    Query(Replacement { dry_run }): Query<Replacement>,
    headers: HeaderMap,
    JsonBody(mut document): JsonBody<Map<String, Value>>,
) -> Reply<Response> {
    if *document.entry("name").or_insert_with(|| name.as_str().into()) != name {
        return Err(Problem::fixed("name", "it differs from the name in the path"));
    }
    app.blocking(move |app| {
        let _editing = app.edits.begin(R::KIND, &name);
        let draft = Draft::<R>::new(document.into(), app.store.get(R::KIND, &name)?, app)?;
        let change = draft.change();
        if dry_run {
            return Ok(Json(change).into_response());
        }
        let status = if change.created { StatusCode::CREATED } else { StatusCode::OK };
        Ok((status, Json(show(&draft.save(app)?, app, &base_url(app, &headers))?)).into_response())
    })
    .await
}

async fn delete<R: Resource>(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    Query(deletion): Query<Deletion>,
) -> Reply<StatusCode> {
    app.blocking(move |app| edit::delete::<R>(&name, deletion, app)).await.map(|()| StatusCode::NO_CONTENT)
}
