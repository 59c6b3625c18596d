//! A materialized view.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::table::TableSettings;

/// A query whose result is kept in a table.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct View {
    pub name: String,
    #[serde(default = "crate::default_destination")]
    #[schema(default = "default")]
    pub destination: String,
    /// A SELECT. Its columns go to those of the same names
    pub sql: String,
    /// The table that gets the rows, as `DB.TABLE`. It is created if it is missing
    pub into: String,
    /// For a new table: the column that queries take as the time of a row
    pub timestamp: Option<String>,
    /// For a new table: the column that, together with `timestamp`, tells one row from another
    pub unique_id: Option<String>,
    /// For a new table
    pub table_settings: Option<TableSettings>,
    /// Whether the rows that the source already has count too
    #[serde(default = "yes")]
    #[schema(default = true)]
    pub backfill: bool,
    /// An interval, such as `15m`, at which the whole result is replaced. Without it, each insert adds to the result
    pub refresh: Option<String>,
}

#[derive(Clone, Default, Serialize, ToSchema)]
pub struct ViewStatus {
    pub status: ViewState,
    /// Why it failed
    pub error: Option<String>,
    /// When the result was last replaced, for a view with `refresh`
    pub refreshed_at: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ViewState {
    #[default]
    Building,
    Live,
    Failed,
}

fn yes() -> bool {
    true
}
