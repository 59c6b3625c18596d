//! Accepts connections, and ends them in a way that loses no reply.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use chferry_core::{Result, Stop};

const MOST_CONNECTIONS: u32 = 10_000;
/// For a request's head, and for a kept connection's next request.
const HEAD_PATIENCE: Duration = Duration::from_secs(15);
/// For requests that are under way when the server stops.
const LAST_REPLIES: Duration = Duration::from_secs(5);
/// Closing while a refused body still arrives would reset the connection, and the refusal would be lost.
const LINGER: Duration = Duration::from_secs(2);

pub fn serve(listener: std::net::TcpListener, router: Router, stop: &Stop) -> Result<()> {
    // Under the usual limit, idle connections could take every file descriptor from the syncs.
    if let Err(error) = rlimit::increase_nofile_limit(u64::from(MOST_CONNECTIONS) * 2) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_name("http").enable_all().build()?;
    let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
    let (ending, places) = (watch::Sender::new(false), Arc::new(Semaphore::new(MOST_CONNECTIONS as usize)));
    let accepting = runtime.spawn(accept(listener, router, places.clone(), ending.subscribe()));
    while !stop.wait(Duration::from_hours(1)) {}
    accepting.abort();
    ending.send_replace(true);
    runtime.block_on(async { timeout(LAST_REPLIES, places.acquire_many(MOST_CONNECTIONS)).await.is_ok() });
    runtime.shutdown_background();
    Ok(())
}

async fn accept(listener: TcpListener, router: Router, places: Arc<Semaphore>, ending: watch::Receiver<bool>) {
    while let Ok(place) = places.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                let conversation = converse(stream, router.clone(), ending.clone());
                tokio::spawn(async move {
                    conversation.await;
                    drop(place);
                });
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(200)).await;
            }
        }
    }
}

async fn converse(mut stream: TcpStream, router: Router, mut ending: watch::Receiver<bool>) {
    let _ = stream.set_nodelay(true);
    {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEAD_PATIENCE);
        let mut connection = pin!(http.serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(router)));
        tokio::select! {
            biased;
            outcome = connection.as_mut() => if outcome.is_err_and(|error| error.is_timeout()) { return },
            _ = ending.changed() => {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
                return;
            }
        }
    }
    let _ = timeout(LINGER, discard_input(&stream)).await;
}

async fn discard_input(stream: &TcpStream) {
    let mut scrap = vec![0; 1 << 16];
    while stream.readable().await.is_ok() {
        match stream.try_read(&mut scrap) {
            Ok(1..) => tokio::task::yield_now().await,
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
            _ => return,
        }
    }
}
