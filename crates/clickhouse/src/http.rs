//! The HTTP transport.

use std::io::{self, Read, Write};
use std::time::Duration;

use base64::Engine as _;
use ureq::config::Config;
use ureq::http::{Response, Uri};
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use ureq::{Agent, Body, SendBody};

use crate::frames::Packed;
use crate::read::json_rows;
use crate::transport::{CONNECT_TIMEOUT, IDLE_CONNECTIONS, Payload, Request, Transport, WRITE_BUFFER};
use crate::{Address, Answer, Reading, Scanned, ServerError};

const EXCEPTION_CODE: &str = "x-clickhouse-exception-code";

pub(crate) struct Http {
    agent: Agent,
    url: String,
    login: Vec<(&'static str, String)>,
    database: Option<String>,
    compresses: bool,
}

struct Post<'a> {
    sql: &'a str,
    parameters: &'a [(&'a str, &'a str)],
    /// What follows the statement, and its length.
    data: Option<(&'a mut dyn Read, u64)>,
    timeout: Option<Duration>,
    compressed: bool,
}

/// Takes every host for the entrance of a tunnel.
#[derive(Debug)]
struct Entrance(std::net::SocketAddr);

impl Resolver for Entrance {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let mut places = self.empty();
        places.push(self.0);
        Ok(places)
    }
}

impl Http {
    pub fn new(address: &Address) -> Self {
        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(concat!("chferry/", env!("CARGO_PKG_VERSION")))
            .tls_config(address.tls.for_http())
            .timeout_connect(Some(CONNECT_TIMEOUT))
            // Below the shortest usual keep-alive of servers, so that a request seldom meets a closing connection.
            .max_idle_age(Duration::from_secs(2))
            .max_idle_connections_per_host(IDLE_CONNECTIONS)
            .output_buffer_size(WRITE_BUFFER);
        if address.is_loopback() || address.through.is_some() {
            config = config.proxy(None);
        }
        Self {
            agent: match address.through {
                Some(entrance) => Agent::with_parts(config.build(), DefaultConnector::default(), Entrance(entrance)),
                None => config.build().into(),
            },
            url: format!("{address}/"),
            login: login_headers(address),
            database: address.database.clone(),
            compresses: address.compress,
        }
    }

    /// Gives the reply once its head shows no error. The statement travels in the body, where it may be longer.
    fn send(&self, post: Post<'_>) -> Result<Response<Body>, ServerError> {
        let mut request = (self.agent.post(&self.url).config())
            .timeout_global(post.timeout)
            .build()
            .query_pairs(post.parameters.iter().copied());
        for (name, value) in &self.login {
            request = request.header(*name, value);
        }
        if post.compressed {
            request = request.header("accept-encoding", "zstd");
        }
        let (packs, mut nothing) = (post.compressed && post.data.is_some(), io::empty());
        let (data, length) = post.data.unwrap_or((&mut nothing, 0));
        let mut body = post.sql.as_bytes().chain(&b"\n"[..]).chain(data);
        let sent = if packs {
            request.query("decompress", "1").send(SendBody::from_reader(&mut Packed::new(body)))
        } else {
            request.header("content-length", post.sql.len() as u64 + 1 + length).send(SendBody::from_reader(&mut body))
        };
        let mut response = sent.map_err(failure)?;
        // The header is the verdict: old servers send it with a 200.
        let code = response.headers().get(EXCEPTION_CODE).and_then(|code| code.to_str().ok()?.parse().ok());
        if code.is_none() && response.status() == 200 {
            return Ok(response);
        }
        let mut text = Vec::new();
        let _ = content(&mut response).and_then(|body| body.take(64 << 10).read_to_end(&mut text));
        let text = String::from_utf8_lossy(&text);
        Err(match code {
            Some(code) => ServerError::exception(code, &text),
            None if text.contains("is for clickhouse-client") => ServerError::Mismatch {
                problem: "this port speaks the native protocol, not HTTP".into(),
                hint: "use clickhouse:// or clickhouses:// with it, or the HTTP port: usually 8123 or, with TLS, 8443",
            },
            None => ServerError::Http {
                status: response.status().as_u16(),
                body: text.lines().next().unwrap_or_default().chars().take(200).collect(),
            },
        })
    }
}

impl Transport for Http {
    fn exchange(&self, request: Request<'_>, payload: Payload<'_>) -> Result<Vec<u8>, ServerError> {
        let mut parameters = request.settings.to_vec();
        parameters.extend((!request.query_id.is_empty()).then_some(("query_id", request.query_id)));
        parameters.push(("wait_end_of_query", "1"));
        let (sql, data) = match payload {
            Payload::None => (request.sql.to_owned(), None),
            Payload::Rows(format) => (format!("{}\nFORMAT {format}", request.sql), None),
            Payload::Block { bytes, size, .. } => (request.sql.to_owned(), Some((bytes as &mut dyn Read, size))),
        };
        let post =
            Post { sql: &sql, parameters: &parameters, data, timeout: request.timeout, compressed: self.compresses };
        let mut reply = Vec::new();
        content(&mut self.send(post)?)?.read_to_end(&mut reply)?;
        Ok(reply)
    }

    fn stream(
        &self,
        sql: &str,
        settings: Option<&[(&str, &str)]>,
        format: &str,
        out: &mut dyn Write,
    ) -> io::Result<Result<(), ServerError>> {
        let mut parameters = [settings.unwrap_or_default(), &[("default_format", format)]].concat();
        parameters
            .extend(self.database.as_deref().filter(|_| settings.is_none()).map(|database| ("database", database)));
        let mut response =
            match self.send(Post { sql, parameters: &parameters, data: None, timeout: None, compressed: false }) {
                Ok(response) => response,
                Err(error) => return Ok(Err(error)),
            };
        // A failure after the head has gone out ends the body with the error's text, and breaks the connection. So the
        // last bytes are held back until it is known which they are.
        const HELD_BACK: usize = 16 << 10;
        let mut body = response.body_mut().as_reader();
        let mut held = Vec::new();
        loop {
            match body.by_ref().take(4 * HELD_BACK as u64).read_to_end(&mut held) {
                Ok(0) => return out.write_all(&held).map(Ok),
                Ok(_) => out.write_all(held.drain(..held.len().saturating_sub(HELD_BACK)).as_slice())?,
                Err(cut) => return Ok(Err(ServerError::trailing(&held).unwrap_or_else(|| cut.into()))),
            }
        }
    }

    fn read(&self, reading: &Reading<'_>) -> Result<Answer, ServerError> {
        let names = Vec::from_iter(reading.parameters.iter().map(|(name, _)| format!("param_{name}")));
        let mut parameters = reading.settings.to_vec();
        parameters.extend(names.iter().zip(reading.parameters).map(|(name, (_, value))| (&name[..], &value[..])));
        parameters.extend([("default_format", "JSONCompactEachRowWithNamesAndTypes"), ("wait_end_of_query", "1")]);
        parameters.extend((!reading.query_id.is_empty()).then_some(("query_id", reading.query_id)));
        parameters.extend(self.database.as_deref().map(|database| ("database", database)));
        let (sql, timeout) = (reading.sql, Some(reading.timeout));
        let mut response =
            self.send(Post { sql, parameters: &parameters, data: None, timeout, compressed: self.compresses })?;
        let scanned = scanned(&response).unwrap_or_default();
        let mut reply = Vec::new();
        content(&mut response)?.take(reading.most_bytes as u64 + 1).read_to_end(&mut reply)?;
        reading.check_size(reply.len())?;
        let mut rows = json_rows(&reply)?.into_iter();
        let mut header = || rows.next().into_iter().flatten().flatten();
        Ok(Answer { columns: header().zip(header()).collect(), rows: rows.collect(), scanned, bytes: reply.len() })
    }
}

fn scanned(response: &Response<Body>) -> Option<Scanned> {
    let summary: serde_json::Value =
        serde_json::from_slice(response.headers().get("x-clickhouse-summary")?.as_bytes()).ok()?;
    let count = |name| summary.get(name)?.as_str()?.parse().ok();
    Some(Scanned { rows: count("read_rows")?, bytes: count("read_bytes")? })
}

fn login_headers(address: &Address) -> Vec<(&'static str, String)> {
    // Over HTTP, the server looks at a certificate only if it is asked to, and then takes no password.
    if address.tls.has_identity() && address.password.is_empty() && address.user != "default" {
        return vec![("x-clickhouse-user", address.user.clone()), ("x-clickhouse-ssl-certificate-auth", "on".into())];
    }
    let login = base64::engine::general_purpose::STANDARD.encode(format!("{}:{}", address.user, address.password));
    vec![("authorization", format!("Basic {login}"))]
}

fn content(response: &mut Response<Body>) -> io::Result<Box<dyn Read + '_>> {
    let is_zstd = response.headers().get("content-encoding").is_some_and(|encoding| encoding == "zstd");
    let mut body = io::BufReader::new(response.body_mut().as_reader());
    // An empty body may carry the header too.
    let is_packed = is_zstd && !io::BufRead::fill_buf(&mut body)?.is_empty();
    Ok(if is_packed { Box::new(zstd::Decoder::with_buffer(body)?) } else { Box::new(body) })
}

fn failure(error: ureq::Error) -> ServerError {
    match error {
        ureq::Error::Io(error) => error.into(),
        ureq::Error::Rustls(error) => io::Error::other(error).into(),
        error => ServerError::Network(error.to_string()),
    }
}
