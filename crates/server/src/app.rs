//! What all requests and workers share.

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;

use chferry_core::{Context, Report, Result, Stop};
use chferry_pipeline::Destination;

use crate::store::{self, Store};
use crate::{Problem, Reply, SourceKinds, destinations, metrics, resource, scheduler, syncs, tokens};

/// What the command line decides.
pub struct Settings {
    /// The one named `default`. Its data folder is the server's.
    pub destination: Destination,
    /// The `default` destination's.
    pub cluster: Option<String>,
    pub admin_token: Option<String>,
    /// What encrypts the records, in place of a generated key.
    pub secret_key: Option<String>,
    /// How others reach the server, where a request's `Host` does not tell.
    pub public_url: Option<String>,
    /// For the syncs that name none of their own.
    pub notify_url: Option<String>,
    /// In bytes, for all running syncs together.
    pub memory: usize,
    pub query_limits: crate::QueryLimits,
    pub sources: Box<dyn SourceKinds>,
}

pub struct App {
    pub(crate) settings: Settings,
    pub(crate) address: SocketAddr,
    pub(crate) store: Store,
    /// Requested once the last request has been answered.
    pub(crate) stop: Stop,
    pub(crate) metrics: metrics::Metrics,
    pub(crate) clients: destinations::Clients,
    pub(crate) queries: crate::queries::Engines,
    pub(crate) tokens: tokens::Known,
    pub(crate) edits: resource::Edits,
    pub(crate) options: syncs::Options,
    pub(crate) scheduler: scheduler::Scheduler,
    pub(crate) pools: crate::pools::Pools,
    pub(crate) views: crate::views::Views,
    pub(crate) jobs: crate::jobs::Jobs,
    workers: Mutex<Vec<JoinHandle<()>>>,
}

impl App {
    pub(crate) fn open(settings: Settings, address: SocketAddr) -> Result<Arc<Self>> {
        let store = Store::open(&store::folder_in(&settings.destination.data_dir), settings.secret_key.as_deref())?;
        Ok(Arc::new(Self {
            options: syncs::Options::new(&*settings.sources),
            scheduler: Default::default(),
            settings,
            address,
            store,
            stop: Stop::default(),
            metrics: Default::default(),
            clients: Default::default(),
            queries: Default::default(),
            tokens: Default::default(),
            edits: Default::default(),
            pools: Default::default(),
            views: Default::default(),
            jobs: Default::default(),
            workers: Default::default(),
        }))
    }

    /// Runs a request's work where it may block.
    pub async fn blocking<T: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(&Arc<Self>) -> Reply<T> + Send + 'static,
    ) -> Reply<T> {
        tokio::task::spawn_blocking(move || work(&self)).await.map_err(Problem::internal)?
    }

    /// Runs `work` on a thread that the server waits for when it stops.
    pub fn spawn_worker(self: &Arc<Self>, name: &str, work: impl FnOnce(&Arc<Self>) + Send + 'static) -> Result<()> {
        let app = self.clone();
        let worker = std::thread::Builder::new().name(name.into()).spawn(move || work(&app))?;
        let mut workers = self.workers.lock();
        workers.retain(|worker| !worker.is_finished());
        workers.push(worker);
        Ok(())
    }

    /// For work that ends with the server, and whose warnings go to its log.
    pub fn context(&self) -> Context {
        let reporter = |report: Report<'_>| match report {
            Report::Warning(message) => tracing::warn!("{message}"),
            Report::Detail(message) => tracing::debug!("{message}"),
            _ => {}
        };
        Context { stop: self.stop.clone(), reporter: Arc::new(reporter) }
    }

    pub(crate) fn stop_workers(&self) {
        self.stop.request();
        // A worker may start another, so the list is not held while one is awaited.
        while let Some(worker) = { self.workers.lock().pop() } {
            let _ = worker.join();
        }
    }
}
