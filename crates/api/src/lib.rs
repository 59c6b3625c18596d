//! The bodies of the REST API. Each field is defined here once: its comment is its description in the OpenAPI
//! document, and from there in Terraform. A sync's options are the flags of `chferry sync`, and are not repeated.

pub mod destination;
pub mod token;

/// The destination that `--to` names, or the embedded ClickHouse.
pub const DEFAULT_DESTINATION: &str = "default";

/// For `#[serde(default = ...)]`.
pub fn default_destination() -> String {
    DEFAULT_DESTINATION.into()
}
