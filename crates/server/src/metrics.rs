//! `/metrics`, for Prometheus.

use std::net::TcpListener;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use utoipa_axum::routes;

use chferry_core::{Result, Stop};

use crate::http::connections;
use crate::meter::{Meter, Meters};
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

/// Serves the metrics of one sync that is starting, for as long as the process lives. They need no token.
pub fn serve_metrics(listener: TcpListener, sync: String) -> Result<Arc<Meter>> {
    let (metrics, meters, meter) = (Arc::<Metrics>::default(), Meters::default(), Arc::<Meter>::default());
    meter.update(|readings| readings.is_running = true);
    meters.0.lock().insert(sync, meter.clone());
    metrics.registry.lock().register_collector(Box::new(meters));
    let router = Router::new().route("/metrics", get(async move || metrics.response()));
    std::thread::Builder::new()
        .name("metrics".into())
        .spawn(|| connections::serve(listener, router, &Stop::default()))?;
    Ok(meter)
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
