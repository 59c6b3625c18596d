//! `/metrics`, for Prometheus.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use utoipa_axum::routes;

use crate::{App, Problem, Reply, Routes};

pub struct Metrics {
    /// Every name gets the prefix `chferry_`.
    pub registry: Mutex<Registry>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self { registry: Mutex::new(Registry::with_prefix("chferry")) }
    }
}

impl Metrics {
    fn response(&self) -> Reply<Response> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry.lock()).map_err(Problem::internal)?;
        Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response())
    }
}

pub fn routes() -> Routes {
    Routes::default().routes(routes!(metrics))
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "server",
    responses((status = 200, description = "The metrics", content_type = "application/openmetrics-text", body = String)))]
async fn metrics(State(app): State<Arc<App>>) -> Reply<Response> {
    app.blocking(|app| app.metrics.response()).await
}
