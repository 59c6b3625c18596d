//! The bodies of the REST API. Each field is defined here once: its comment is its description in the OpenAPI
//! document, and from there in Terraform. A sync's options are the flags of `chferry sync`, and are not repeated.

pub mod catalog;
pub mod client;
pub mod destination;
pub mod job;
pub mod pool;
pub mod run;
pub mod source;
pub mod sync;
pub mod table;
pub mod token;
pub mod view;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The destination that `--to` names, or the embedded ClickHouse.
pub const DEFAULT_DESTINATION: &str = "default";

/// The `type` of the problem that refuses a change to a field which only a new resource can have otherwise.
pub const FIXED_FIELD: &str = "urn:chferry:fixed-field";

/// What one resource of a kind is called.
pub fn noun(kind: &str) -> &str {
    kind.trim_end_matches('s')
}

/// For `#[serde(default = ...)]`.
pub fn default_destination() -> String {
    DEFAULT_DESTINATION.into()
}

/// What a `PUT` would do.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Change {
    pub created: bool,
    /// The fields that differ from the stored ones, secrets included
    pub changed: Vec<String>,
}
