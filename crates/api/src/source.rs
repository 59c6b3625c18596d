//! Where rows come from, and looks at a source or a destination that change nothing.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

/// Files, a database or an Airbyte connector.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    pub name: String,
    /// A SOURCE, as `chferry sync` takes it. Replies leave out its password, which stays on edit unless the host changes
    #[schema(format = Password)]
    pub url: String,
    /// An Airbyte connector's settings. Never returned; a blank value on edit stays, unless a host changes
    #[serde(default)]
    #[schema(value_type = Object)]
    pub config: Map<String, Value>,
}

#[derive(Serialize, ToSchema)]
pub struct SourceStatus {
    pub has_password: bool,
    pub has_config: bool,
}

/// What to check or discover.
#[derive(Default, Deserialize, ToSchema)]
pub struct Probe {
    /// A name, or the fields of a source. If these hold a stored one's name, blank secrets come from that
    pub source: Option<Value>,
    /// A name, or the fields of a destination, likewise
    pub destination: Option<Value>,
    /// The options of a sync.
    #[serde(flatten)]
    #[schema(ignore)]
    pub options: Map<String, Value>,
}

/// What a rehearsal found.
#[derive(Default, Serialize, ToSchema)]
pub struct Checked {
    /// Whether there is nothing to fix
    pub ok: bool,
    pub problems: Vec<Trouble>,
    /// Statements that give the user every right that it lacks
    pub grants: Vec<String>,
    pub notes: Vec<String>,
    /// The source's address, if it can be read
    pub source: Option<String>,
    pub destination: Option<String>,
    /// ClickHouse's
    pub version: Option<String>,
    pub modes: Vec<String>,
    /// The databases in which the rehearsal went through
    pub rehearsed: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Trouble {
    pub message: String,
    pub cure: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Discovered {
    pub streams: Vec<DiscoveredStream>,
}

#[derive(Serialize, ToSchema)]
pub struct DiscoveredStream {
    pub stream: String,
    pub key: Vec<String>,
    pub cursor: Option<String>,
    pub incremental: bool,
    /// A sync leaves it out unless it is named
    pub system: bool,
    pub estimated_rows: Option<u64>,
    pub estimated_bytes: Option<u64>,
    pub columns: Vec<DiscoveredColumn>,
}

#[derive(Serialize, ToSchema)]
pub struct DiscoveredColumn {
    pub name: String,
    pub r#type: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Connector {
    /// Such as `airbyte:source-faker`
    pub url: String,
}

#[derive(Serialize, ToSchema)]
pub struct ConnectorSpec {
    /// The JSON Schema of its `config`; null for a source that has none
    pub specification: Option<Value>,
}
