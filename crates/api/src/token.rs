//! Access to the API.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A bearer token for the API.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Token {
    pub name: String,
    /// `admin` may do anything; `query` may only use the query routes and read the metrics
    pub scope: Scope,
    /// The token itself, from its creation to the reply that shows it.
    #[serde(skip)]
    pub unshown: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Admin,
    Query,
}

#[derive(Serialize, ToSchema)]
pub struct TokenStatus {
    /// Only in the reply that creates it
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = Password)]
    pub token: Option<String>,
}

/// The token that a request came with.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Caller {
    /// Null for the first admin token
    pub name: Option<String>,
    pub scope: Scope,
}
