//! Probes for whatever supervises the server.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use utoipa_axum::routes;

use chferry_api::DEFAULT_DESTINATION;

use crate::{App, Problem, Reply, Routes};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(health)).routes(routes!(readiness))
}

/// Whether the process answers
#[utoipa::path(get, path = "/healthz", tag = "server", responses((status = 200, description = "It does", body = String)))]
async fn health() -> &'static str {
    "ok\n"
}

/// Whether the server's records can be read and the default destination answers
#[utoipa::path(get, path = "/readyz", tag = "server", responses(
    (status = 200, description = "Ready", body = String),
    (status = 503, description = "Not ready", content_type = "application/problem+json", body = Problem),
))]
async fn readiness(State(app): State<Arc<App>>) -> Reply<&'static str> {
    let probe = app.blocking(|app| {
        app.store.with(|database| database.query_row("SELECT 1", [], |_| Ok(())))?;
        app.client(DEFAULT_DESTINATION)?.select::<serde_json::Value>("SELECT 1", "")?;
        Ok("ready\n")
    });
    // Anyone may ask, so the cause is not told.
    probe.await.map_err(|_| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the default destination does not answer"))
}
