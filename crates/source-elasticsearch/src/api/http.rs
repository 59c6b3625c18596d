//! One request and its reply.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use ureq::Agent;
use ureq::http::{self, Method};

use chferry_core::Result;
use chferry_tls::Tls;

use super::Failure;
use crate::address::Address;

pub(crate) struct Http {
    agent: Agent,
    address: Address,
}

#[derive(Clone)]
pub(crate) struct Request {
    method: Method,
    /// With the query string.
    path: String,
    body: String,
    /// A longer reply is [`Failure::TooLarge`].
    pub limit: usize,
    pub timeout: Duration,
}

impl Request {
    pub fn new(method: Method, path: impl Into<String>, body: Option<&Value>) -> Self {
        let body = body.map(Value::to_string).unwrap_or_default();
        Self { method, path: path.into(), body, limit: usize::MAX, timeout: Duration::from_mins(5) }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path, None)
    }

    pub fn post(path: impl Into<String>, body: Option<&Value>) -> Self {
        Self::new(Method::POST, path, body)
    }

    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }
}

impl Http {
    pub fn new(address: Address, ca_cert: Option<&Path>) -> Result<Self> {
        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(concat!("chferry/", env!("CARGO_PKG_VERSION")))
            .tls_config(Tls::load(ca_cert, None, "--ca-cert")?.for_http())
            .timeout_connect(Some(Duration::from_secs(20)))
            .max_idle_connections(64)
            .max_idle_connections_per_host(64);
        if address.is_loopback {
            config = config.proxy(None);
        }
        Ok(Self { agent: config.build().into(), address })
    }

    pub fn base(&self) -> &str {
        &self.address.base
    }

    /// The body of a successful reply, in `buffer`.
    pub fn send(&self, request: &Request, mut buffer: Vec<u8>) -> Result<Vec<u8>, Failure> {
        let mut head =
            http::Request::builder().method(&request.method).uri(format!("{}{}", self.address.base, request.path));
        if let Some(authorization) = &self.address.authorization {
            head = head.header("authorization", authorization);
        }
        if !self.address.is_loopback {
            head = head.header("accept-encoding", "gzip");
        }
        let head = head.header("accept", "application/json").header("content-type", "application/json");
        let message = head.body(request.body.as_bytes()).map_err(ureq::Error::from)?;
        let message = self.agent.configure_request(message).timeout_global(Some(request.timeout)).build();
        let (head, body) = self.agent.run(message)?.into_parts();

        let limit = if head.status.is_success() { request.limit as u64 } else { 1 << 20 };
        let length = body.content_length().unwrap_or(0);
        if head.status.is_success() && length > limit {
            return Err(Failure::TooLarge);
        }
        buffer.clear();
        buffer.reserve_exact(length.min(limit).min(64 << 20) as usize);
        let mut reader: Box<dyn Read> = Box::new(body.into_reader());
        if head.headers.get("content-encoding").is_some_and(|encoding| encoding == "gzip") {
            reader = Box::new(flate2::read::GzDecoder::new(reader));
        }
        reader.take(limit.saturating_add(1)).read_to_end(&mut buffer).map_err(ureq::Error::from)?;
        match head.status {
            status if !status.is_success() => Err(Failure::refusal(status.as_u16(), &buffer)),
            _ if buffer.len() > request.limit => Err(Failure::TooLarge),
            _ => Ok(buffer),
        }
    }
}
