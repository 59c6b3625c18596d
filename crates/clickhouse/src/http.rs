//! The HTTP transport.

use std::io::Read;
use std::time::Duration;

use base64::Engine as _;
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, SendBody};

use crate::{Address, ServerError};

const EXCEPTION_CODE: &str = "x-clickhouse-exception-code";

pub(crate) struct Http {
    agent: Agent,
    url: String,
    authorization: String,
}

pub(crate) struct Request<'a> {
    pub sql: &'a str,
    pub parameters: &'a [(&'a str, &'a str)],
    /// What follows the statement, and its length.
    pub data: Option<(&'a mut dyn Read, u64)>,
    pub timeout: Option<Duration>,
}

impl Http {
    pub fn new(address: &Address) -> Self {
        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(concat!("chferry/", env!("CARGO_PKG_VERSION")))
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_connect(Some(Duration::from_secs(20)))
            // Below the shortest usual keep-alive of servers, so that a request seldom meets a closing connection.
            .max_idle_age(Duration::from_secs(2))
            .max_idle_connections_per_host(8)
            .output_buffer_size(256 << 10);
        if address.is_loopback() {
            config = config.proxy(None);
        }
        let login = base64::engine::general_purpose::STANDARD.encode(format!("{}:{}", address.user, address.password));
        Self { agent: config.build().into(), url: format!("{address}/"), authorization: format!("Basic {login}") }
    }

    /// Gives the reply once its head shows no error. The statement travels in the body, where it may be longer.
    pub fn send(&self, request: Request<'_>) -> Result<Response<Body>, ServerError> {
        let mut nothing = std::io::empty();
        let (data, length) = request.data.unwrap_or((&mut nothing, 0));
        let mut body = request.sql.as_bytes().chain(&b"\n"[..]).chain(data);
        let mut response = (self.agent.post(&self.url).config())
            .timeout_global(request.timeout)
            .build()
            .query_pairs(request.parameters.iter().copied())
            .header("authorization", &self.authorization)
            .header("content-length", request.sql.len() as u64 + 1 + length)
            .send(SendBody::from_reader(&mut body))
            .map_err(network)?;
        // The header is the verdict: old servers send it with a 200.
        let code = response.headers().get(EXCEPTION_CODE).and_then(|code| code.to_str().ok()?.parse().ok());
        if code.is_none() && response.status() == 200 {
            return Ok(response);
        }
        let mut text = Vec::new();
        let _ = response.body_mut().as_reader().take(64 << 10).read_to_end(&mut text);
        let text = String::from_utf8_lossy(&text);
        Err(match code {
            Some(code) => ServerError::exception(code, &text),
            None => ServerError::Http {
                status: response.status().as_u16(),
                body: text.lines().next().unwrap_or_default().chars().take(200).collect(),
            },
        })
    }
}

pub(crate) fn network(error: impl std::fmt::Display) -> ServerError {
    ServerError::Network(error.to_string().trim_start_matches("io: ").to_owned())
}
