//! Why a request failed, whether to try again, and what to tell the user.

use serde_json::Value;

use chferry_core::Error;

#[derive(Debug)]
pub(crate) enum Failure {
    Cancelled,
    Network(String),
    Tls(String),
    Refused {
        status: u16,
        /// The cluster's name for the root cause; empty if the reply is not the cluster's own.
        kind: String,
        reason: String,
    },
    /// A success that some shard had no part in.
    Partial(String),
    TooLarge,
    Garbled(String),
    /// With the cluster's major version.
    TooOld(u32),
}

impl Failure {
    /// Only the cluster's own words are kept: a proxy's page may repeat the request, and so the login.
    pub fn refusal(status: u16, body: &[u8]) -> Self {
        let reply: Value = serde_json::from_slice(body).unwrap_or_default();
        let cause = reply.pointer("/error/root_cause/0").unwrap_or(&reply["error"]);
        let text = |name: &str| cause[name].as_str().unwrap_or_default().chars().take(400).collect();
        Self::Refused { status, kind: text("type"), reason: text("reason") }
    }

    /// `shards` is the `_shards` of a reply.
    pub fn of_shards(shards: &Value) -> Self {
        let cause = &shards["failures"][0]["reason"];
        match (cause["type"].as_str(), cause["reason"].as_str()) {
            (Some(kind), reason) => Self::Partial(format!("{kind}: {}", reason.unwrap_or_default())),
            _ => Self::Partial("a shard did not answer".into()),
        }
    }

    pub fn has_status(&self, statuses: &[u16]) -> bool {
        matches!(self, Self::Refused { status, .. } if statuses.contains(status))
    }

    pub fn may_pass(&self) -> bool {
        !self.is_lost_view()
            && (matches!(self, Self::Network(_) | Self::Partial(_)) || self.has_status(&[408, 429, 502, 503, 504]))
    }

    fn is_lost_view(&self) -> bool {
        matches!(self, Self::Refused { kind: text, .. } | Self::Partial(text) if text.starts_with("search_context_missing"))
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Cancelled => "interrupted".into(),
            Self::Network(cause) => format!("the connection to the cluster failed: {cause}"),
            Self::Tls(cause) => format!("the TLS handshake failed: {cause}"),
            Self::Refused { status: 401, .. } => "the cluster refused the login".into(),
            _ if self.is_lost_view() => "the cluster has lost the view that was being read".into(),
            Self::Refused { status, kind, .. } if kind.is_empty() => format!("the server answered with HTTP {status}"),
            Self::Refused { kind, reason, .. } => format!("{reason} ({kind})"),
            Self::Partial(cause) => format!("the cluster gave a partial answer: {cause}"),
            Self::TooLarge => "the cluster's answer is too large".into(),
            Self::Garbled(cause) => format!("the answer is not what Elasticsearch or OpenSearch would give: {cause}"),
            Self::TooOld(version) => format!("the cluster is Elasticsearch {version}, and chferry reads 7 and later"),
        }
    }

    fn hint(&self) -> &'static str {
        const CHECK_URL: &str = "check the URL's scheme, host, port and path; a cluster's own port is usually 9200, \
                                 and indices are chosen with --stream";
        match self {
            Self::TooOld(_) => "reindex it into a newer cluster, or export it as JSON Lines and sync the file",
            Self::Tls(_) => "name a private certificate authority with --ca-cert; without TLS, use +http",
            Self::Refused { status: 401, .. } => {
                "check the URL's user and its password (or CHFERRY_ELASTICSEARCH_PASSWORD), or set \
                 CHFERRY_ELASTICSEARCH_API_KEY or CHFERRY_ELASTICSEARCH_TOKEN"
            }
            Self::Refused { status: 403, .. } => {
                "give the user the index privileges read, view_index_metadata, monitor and maintenance"
            }
            Self::Refused { status: 429, .. } => "the cluster is overloaded: run again with --parallel 1 or --rate",
            Self::Refused { kind, .. } if kind == "index_not_found_exception" => "it was deleted meanwhile: run again",
            _ if self.is_lost_view() => "a node may have restarted; nothing partial was kept, so run again",
            Self::Refused { status: 400, kind, .. } if !kind.is_empty() => "check --query and --cursor, if given",
            Self::Refused { status: 500.., .. } | Self::Partial(_) => "check the cluster's health, and run again",
            _ => CHECK_URL,
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Cancelled => Self::interrupted(),
            _ => Self::new(failure.describe()).with_hint(failure.hint()),
        }
    }
}

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Self {
        let text = error.to_string().trim_start_matches("io: ").to_owned();
        match error {
            ureq::Error::Rustls(_) | ureq::Error::Tls(_) => Self::Tls(text),
            // This is how the TLS library reports a certificate that it does not trust.
            ureq::Error::Io(error) if error.kind() == std::io::ErrorKind::InvalidData => Self::Tls(text),
            _ => Self::Network(text),
        }
    }
}
