//! A table that takes events by webhook.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::table::TableSettings;

/// A table that takes events by webhook.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Pool {
    /// Also the name of its table
    pub name: String,
    #[serde(default = "crate::default_destination")]
    #[schema(default = "default")]
    pub destination: String,
    /// The table's database; unless given, the destination's
    pub into: Option<String>,
    /// Nullable ones can be added later. None can be changed or removed
    #[serde(default)]
    pub columns: Vec<PoolColumn>,
    /// The column that queries take as the time of an event
    pub timestamp: Option<String>,
    /// The column that, together with `timestamp`, tells one row from another
    pub unique_id: Option<String>,
    /// What senders must log in with
    pub basic_auth: Option<BasicAuth>,
    pub table_settings: Option<TableSettings>,
    /// How much may wait on disk for ClickHouse before senders get 429; unless given, 1 GB
    #[schema(minimum = 1)]
    pub max_queue_bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PoolColumn {
    pub name: String,
    /// Where an event has the value, as a path with dots; unless given, the column's name
    pub json_property: Option<String>,
    pub r#type: PoolType,
    /// Whether an event may lack the value; unless given, true but for the columns that identify a row
    pub nullable: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum PoolType {
    Boolean,
    String,
    Int8,
    Int16,
    Int32,
    Int64,
    Float,
    Double,
    Date,
    Timestamp,
    Json,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BasicAuth {
    pub username: String,
    /// Never returned. Left out or blank on edit, it stays
    #[serde(default)]
    pub password: String,
}

#[derive(Serialize, ToSchema)]
pub struct PoolStatus {
    /// Where events are posted. Whoever knows it can write, unless there is `basic_auth`
    pub webhook_url: String,
    /// As `DB.TABLE`
    pub table: String,
    /// Events that are on disk, and not known to be in the table yet
    pub queued_events: u64,
    pub queued_bytes: u64,
    /// Why they cannot be delivered at present
    pub error: Option<String>,
}

/// What became of one event.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct EventResult {
    /// 200 if it is on disk, 400 if it was refused
    pub status_code: u16,
    pub status_message: String,
}

/// Why no event of a request was taken.
#[derive(Serialize, ToSchema)]
pub struct WebhookFailure {
    pub errors: String,
}

impl PoolColumn {
    pub fn path(&self) -> &str {
        self.json_property.as_deref().unwrap_or(&self.name)
    }
}
