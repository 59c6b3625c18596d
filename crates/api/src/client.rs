//! Calls to a server, for `chferry apply` and the Terraform provider.

use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;
use ureq::Agent;
use ureq::http::{Request, Uri};
use ureq::tls::{RootCerts, TlsConfig};

use crate::Change;
use crate::catalog::Kind;
use crate::token::Caller;

pub const DEFAULT_URL: &str = "http://127.0.0.1:8642";
/// A change can wait for ClickHouse, or for a run to end.
const PATIENCE: Duration = Duration::from_mins(10);
const LARGEST_REPLY: u64 = 256 << 20;

#[derive(Clone)]
pub struct Client {
    agent: Agent,
    url: String,
    token: String,
}

/// A problem document; or, with status 0, why there was no answer.
#[derive(Debug, Default, Deserialize)]
pub struct Refusal {
    pub r#type: String,
    pub status: u16,
    pub detail: String,
    pub field: Option<String>,
    pub hint: Option<String>,
}

/// What reaches `url`, if that is an HTTP or HTTPS address. It follows no redirect, and uses no proxy for loopback.
pub fn agent_for(url: &str, patience: Duration) -> Option<Agent> {
    let uri: Uri = url.parse().ok()?;
    uri.host().filter(|_| matches!(uri.scheme_str(), Some("http" | "https")))?;
    let mut config = Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .http_status_as_error(false)
        .max_redirects(0)
        .max_idle_age(Duration::from_secs(5))
        .timeout_connect(Some(Duration::from_secs(10)))
        .timeout_global(Some(patience));
    if is_local(url) {
        config = config.proxy(None);
    }
    Some(config.build().into())
}

pub fn is_local(url: &str) -> bool {
    let uri = url.parse::<Uri>().unwrap_or_default();
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

impl Client {
    pub fn new(url: &str, token: &str) -> Result<Self, Refusal> {
        let agent = agent_for(url, PATIENCE).filter(|_| !url.contains(['@', '?', '#']));
        let agent =
            agent.ok_or_else(|| Refusal::local("the server's URL is not valid", "write it as http://HOST:PORT"))?;
        Ok(Self { agent, url: url.trim_end_matches('/').into(), token: token.trim().into() })
    }

    pub fn kinds(&self) -> Result<Vec<Kind>, Refusal> {
        self.call("GET", "openapi.json", None).map(|document| Kind::all_in(&document))
    }

    /// The name of the token in use, unless it is the server's first.
    pub fn own_token(&self) -> Result<Option<String>, Refusal> {
        self.call("GET", "api/v1/caller", None).map(|caller: Caller| caller.name)
    }

    pub fn list(&self, kind: &str) -> Result<Vec<Value>, Refusal> {
        self.call("GET", &format!("api/v1/{kind}"), None)
    }

    pub fn get(&self, kind: &str, name: &str) -> Result<Option<Value>, Refusal> {
        unless_missing(self.call("GET", &path(kind, name), None))
    }

    pub fn create(&self, kind: &str, document: &Value) -> Result<Value, Refusal> {
        self.call("POST", &format!("api/v1/{kind}"), Some(document))
    }

    pub fn put(&self, kind: &str, name: &str, document: &Value) -> Result<Value, Refusal> {
        self.call("PUT", &path(kind, name), Some(document))
    }

    /// What [`Self::put`] would change. Only the server can tell, since it alone knows the secrets.
    pub fn plan(&self, kind: &str, name: &str, document: &Value) -> Result<Change, Refusal> {
        self.call("PUT", &format!("{}?dry_run=true", path(kind, name)), Some(document))
    }

    pub fn rename_sync(&self, old: &str, new: &str) -> Result<Value, Refusal> {
        self.call("POST", &format!("{}/rename", path("syncs", old)), Some(&serde_json::json!({"name": new})))
    }

    /// One that is gone already is no failure.
    pub fn delete(&self, kind: &str, name: &str, drop_data: bool) -> Result<(), Refusal> {
        unless_missing::<Value>(self.call("DELETE", &format!("{}?drop_data={drop_data}", path(kind, name)), None))
            .map(drop)
    }

    fn call<T: for<'a> Deserialize<'a>>(&self, method: &str, path: &str, body: Option<&Value>) -> Result<T, Refusal> {
        let unreachable = |error: ureq::Error| {
            Refusal::local(format!("cannot reach {}: {error}", self.url), "check that `chferry serve` runs there")
        };
        let request = Request::builder()
            .method(method)
            .uri(format!("{}/{path}", self.url))
            .header("authorization", format!("Bearer {}", self.token))
            .header("content-type", "application/json");
        let invalid = |_| Refusal::local("the token is not valid in a header", "check it for line breaks");
        let response = match body {
            Some(body) => self.agent.run(request.body(body.to_string()).map_err(invalid)?),
            None => self.agent.run(request.body(()).map_err(invalid)?),
        };
        let mut response = response.map_err(unreachable)?;
        let bytes = response.body_mut().with_config().limit(LARGEST_REPLY).read_to_vec().map_err(unreachable)?;
        let foreign = |_| {
            let detail = format!("{} answered {}, and not as chferry does", self.url, response.status());
            Refusal::local(detail, "check the server's URL")
        };
        if response.status().is_success() {
            serde_json::from_slice(if bytes.is_empty() { b"null" } else { &bytes }).map_err(foreign)
        } else {
            Err(serde_json::from_slice(&bytes).unwrap_or_else(foreign))
        }
    }
}

fn path(kind: &str, name: &str) -> String {
    format!("api/v1/{kind}/{}", utf8_percent_encode(name, NON_ALPHANUMERIC))
}

fn unless_missing<T>(answer: Result<T, Refusal>) -> Result<Option<T>, Refusal> {
    match answer {
        Err(refusal) if refusal.status == 404 && refusal.hint.is_none() => Ok(None),
        answer => answer.map(Some),
    }
}

impl Refusal {
    pub fn local(detail: impl Into<String>, hint: &str) -> Self {
        Self { detail: detail.into(), hint: Some(hint.into()), ..Self::default() }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)?;
        self.hint.iter().try_for_each(|hint| write!(f, "; {hint}"))
    }
}
