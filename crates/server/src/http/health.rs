//! Probes for whatever supervises the server.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use tokio::sync::Semaphore;
use utoipa_axum::routes;

use chferry_api::DEFAULT_DESTINATION;

use crate::{App, Problem, Reply, Routes};

const PATIENCE: Duration = Duration::from_secs(3);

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
    // Anyone may ask. So the cause is not told, and a destination that hangs holds one thread, not one for each caller.
    static TURN: Semaphore = Semaphore::const_new(1);
    let probe = async {
        let turn = TURN.acquire().await.map_err(Problem::internal)?;
        app.blocking(move |app| {
            let _turn = turn;
            app.store.with(|database| database.query_row("SELECT 1", [], |_| Ok(())))?;
            app.client(DEFAULT_DESTINATION)?.select::<serde_json::Value>("SELECT 1", "")?;
            Ok("ready\n")
        })
        .await
    };
    let answer = tokio::time::timeout(PATIENCE, probe).await.ok().and_then(Result::ok);
    answer.ok_or_else(|| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the default destination does not answer"))
}
