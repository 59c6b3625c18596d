//! A ClickHouse server.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A ClickHouse server that rows go to.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Destination {
    pub name: String,
    /// A host name or an IP address
    pub host: String,
    /// Unless given, it follows `protocol` and `secure`: 8123, 8443, 9000 or 9440
    #[schema(minimum = 1, maximum = 65535)]
    pub port: Option<u16>,
    #[serde(default)]
    #[schema(default = "http")]
    pub protocol: Protocol,
    #[serde(default = "default_name")]
    #[schema(default = "default")]
    pub username: String,
    /// Never returned. Left out or blank on edit, it stays, unless the host changes
    #[serde(default)]
    pub password: String,
    /// Where tables land unless `into` says otherwise
    #[serde(default = "default_name")]
    #[schema(default = "default")]
    pub database: String,
    /// Whether to use TLS
    #[serde(default)]
    #[schema(default = false)]
    pub secure: bool,
    /// The cluster of this destination's syncs, unless they name their own
    pub cluster: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    #[default]
    Http,
    Native,
}

#[derive(Serialize, ToSchema)]
pub struct DestinationStatus {
    /// It comes from the server's own flags, and cannot be changed through the API
    pub built_in: bool,
    pub embedded: bool,
    pub has_password: bool,
}

fn default_name() -> String {
    "default".into()
}
