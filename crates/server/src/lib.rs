//! `chferry serve`: schedules, the REST API, the webhook door and the web page, in one process.
//!
//! `http` is the edge: connections, access, limits and errors. `store` keeps the server's own records. `resource` is
//! what all named resources share, and each kind of resource is a module of its own. Only the edge is asynchronous:
//! all work runs on plain threads, through [`App::blocking`].

mod app;
mod clock;
mod crew;
mod destinations;
mod http;
mod jobs;
mod logs;
mod meter;
mod metrics;
mod pools;
mod probes;
mod queries;
mod resource;
mod scheduler;
mod sources;
mod store;
mod syncs;
mod tokens;
mod views;
mod web;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;

use chferry_api::destination::Destination;
use chferry_api::pool::Pool;
use chferry_api::source::Source;
use chferry_api::sync::Sync;
use chferry_api::view::View;
use chferry_core::{Error, Result, Stop};

pub use app::{App, Settings};
pub use chferry_queries::Limits as QueryLimits;
pub use http::problem::{Problem, Reply};
pub use logs::{LogFormat, start_logging};
pub use meter::Meter;
pub use metrics::serve_metrics;
pub use sources::SourceKinds;
pub use tokens::{FirstToken, admin_token_path};

type Routes = OpenApiRouter<Arc<App>>;

/// The routes that need an `admin` token.
fn admin_routes() -> Routes {
    Routes::default()
        .merge(resource::routes::<Destination>())
        .merge(resource::routes::<Source>())
        .merge(resource::routes::<Sync>())
        .merge(tokens::routes())
        .merge(resource::routes::<Pool>())
        .merge(resource::routes::<View>())
        .merge(jobs::routes())
        .merge(probes::routes())
        .merge(syncs::routes())
        .merge(syncs::verify::routes())
}

/// The routes that take either scope. A handler learns which from `Extension<Scope>`.
fn query_routes() -> Routes {
    Routes::default().merge(metrics::routes()).merge(queries::routes())
}

/// The routes that need no token. No middleware stands before them.
fn open_routes() -> Routes {
    Routes::default().merge(http::health::routes()).merge(pools::door::routes()).merge(web::routes())
}

/// Starts what works in the background. Each worker ends when `app.stop` is requested.
fn start_workers(app: &Arc<App>) -> Result<()> {
    destinations::start_worker(app)?;
    scheduler::start_worker(app)?;
    pools::start(app)?;
    views::start(app)?;
    jobs::start(app)?;
    Ok(())
}

/// A server that has its port and its records, and does not answer yet.
pub struct Server {
    app: Arc<App>,
    listener: TcpListener,
    pub first_token: FirstToken,
}

impl Server {
    /// Takes the port, so that a busy one is refused before any slow work.
    pub fn listen(address: &str) -> Result<TcpListener> {
        TcpListener::bind(address).map_err(|error| {
            let is_wrong = error.kind() == std::io::ErrorKind::InvalidInput;
            let message = format!("cannot listen on {address}");
            let refusal = if is_wrong { Error::usage(message) } else { Error::new(message) };
            refusal.with_cause(error).with_hint("name a free address as HOST:PORT, such as 127.0.0.1:8642")
        })
    }

    pub fn open(listener: TcpListener, settings: Settings) -> Result<Self> {
        if settings.notify_url.as_deref().is_some_and(|url| !scheduler::can_notify(url)) {
            return Err(Error::usage("the URL to notify is not valid").with_hint("give an http:// or https:// URL"));
        }
        let app = App::open(settings, listener.local_addr()?)?;
        let first_token = tokens::load(&app)?;
        Ok(Self { app, listener, first_token })
    }

    pub fn address(&self) -> SocketAddr {
        self.app.address
    }

    /// Serves until `stop`. Requests under way are answered before the workers are stopped.
    pub fn run(self, stop: &Stop) -> Result<()> {
        let Self { app, listener, .. } = self;
        let served = start_workers(&app).and_then(|()| {
            tracing::info!(address = %app.address, destination = app.settings.destination.label, "listening");
            http::connections::serve(listener, http::router(&app), stop)
        });
        app.stop_workers();
        tracing::info!("stopped");
        served
    }
}
