//! The replicas of one shard as one transport. It keeps to one of them, and moves on when that fails.

use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::transport::{self, CONNECT_TIMEOUT, Payload, Request, Transport};
use crate::{Address, Answer, Protocol, Reading, ServerError, code};

const NATIVE_PORT: u16 = 9000;
const NATIVE_TLS_PORT: u16 = 9440;

pub(crate) struct Replicas {
    replicas: Vec<Replica>,
    current: AtomicUsize,
}

struct Replica {
    /// With the port that the cluster lists, which is always a native one.
    address: Address,
    transport: OnceLock<Box<dyn Transport>>,
}

impl Replicas {
    /// Each of `nodes` is a host and port from `system.clusters`. The login, TLS and protocol are those of `like`.
    pub fn new(like: &Address, nodes: &[(String, u16)]) -> Self {
        let replica = |(host, port): &(String, u16)| {
            let port = if like.secure && *port == NATIVE_PORT { NATIVE_TLS_PORT } else { *port };
            Replica { address: like.moved_to(host, port), transport: OnceLock::new() }
        };
        Self { replicas: nodes.iter().map(replica).collect(), current: AtomicUsize::new(0) }
    }

    /// The request is not repeated here: only the caller knows whether that is safe.
    fn on_current<T>(&self, ask: impl FnOnce(&dyn Transport) -> Result<T, ServerError>) -> Result<T, ServerError> {
        let index = self.current.load(Ordering::Relaxed);
        let replica = &self.replicas[index];
        replica.transport().and_then(ask).map_err(|error| {
            if matches!(error, ServerError::Network(_)) || error.code() == Some(code::TABLE_IS_READ_ONLY) {
                let next = (index + 1) % self.replicas.len();
                let _ = self.current.compare_exchange(index, next, Ordering::Relaxed, Ordering::Relaxed);
            }
            match error {
                ServerError::Network(cause) => {
                    ServerError::Node(format!("{}:{}: {cause}", replica.address.host, replica.address.port))
                }
                other => other,
            }
        })
    }
}

impl Replica {
    fn transport(&self) -> Result<&dyn Transport, ServerError> {
        if let Some(known) = self.transport.get() {
            return Ok(&**known);
        }
        let native = Address { protocol: Protocol::Native, ..self.address.clone() };
        let http_port = if self.address.protocol == Protocol::Http { ask_http_port(&native)? } else { None };
        let opened = transport::open(&http_port.map_or(native, |port| Address { port, ..self.address.clone() }))?;
        Ok(&**self.transport.get_or_init(|| opened))
    }
}

/// `None` if the node has no such port.
fn ask_http_port(native: &Address) -> Result<Option<u16>, ServerError> {
    let sql = format!("SELECT getServerPort('{}')", if native.secure { "https_port" } else { "http_port" });
    let request = Request { sql: &sql, settings: &[], query_id: "", timeout: Some(CONNECT_TIMEOUT) };
    match transport::open(native)?.exchange(request, Payload::Rows("TSV")) {
        Err(error) if error.code() == Some(code::NO_SUCH_PORT) => Ok(None),
        reply => Ok(String::from_utf8_lossy(&reply?).trim().parse().ok()),
    }
}

impl Transport for Replicas {
    fn exchange(&self, request: Request<'_>, payload: Payload<'_>) -> Result<Vec<u8>, ServerError> {
        self.on_current(|transport| transport.exchange(request, payload))
    }

    fn stream(
        &self,
        sql: &str,
        settings: Option<&[(&str, &str)]>,
        format: &str,
        out: &mut dyn Write,
    ) -> io::Result<Result<(), ServerError>> {
        let streamed = self.on_current(|transport| {
            transport
                .stream(sql, settings, format, out)
                .map(|ended| ended.map(Ok))
                .unwrap_or_else(|unwritten| Ok(Err(unwritten)))
        });
        streamed.map_or_else(|error| Ok(Err(error)), |written| written.map(Ok))
    }

    fn read(&self, reading: &Reading<'_>) -> Result<Answer, ServerError> {
        self.on_current(|transport| transport.read(reading))
    }
}
