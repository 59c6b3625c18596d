//! A source, a destination and a schedule.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::run::Run;

/// Keeps tables equal to a source. It also takes the options of `chferry sync`.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Sync {
    pub name: String,
    /// A source's name
    pub source: String,
    #[serde(default = "crate::default_destination")]
    #[schema(default = "default")]
    pub destination: String,
    /// An interval such as `15m`, a cron line with an optional zone such as `0 6 * * * Europe/Paris`, or `continuous`.
    /// Without one, it runs only when asked to
    pub schedule: Option<String>,
    /// Whether the schedule rests
    #[serde(default)]
    #[schema(default = false)]
    pub paused: bool,
    /// Gets a POST when the sync starts to fail, and when it recovers. Never returned; null removes it
    pub notify_url: Option<String>,
    /// The flags of `chferry sync`, by the names of their fields.
    #[serde(flatten)]
    #[schema(ignore)]
    pub options: Map<String, Value>,
}

#[derive(Default, Serialize, ToSchema)]
pub struct SyncStatus {
    pub state: SyncState,
    /// How long ago the tables were last known to be up to date; null if they never were
    pub lag_seconds: Option<f64>,
    #[schema(format = DateTime)]
    pub last_success_at: Option<String>,
    #[schema(format = DateTime)]
    pub next_run_at: Option<String>,
    /// The runs that have failed since the last success
    pub failures: u32,
    /// The run under way, else the latest; without its streams and log
    pub last_run: Option<Run>,
    pub has_notify_url: bool,
}

#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SyncState {
    #[default]
    Idle,
    /// Its run waits for a share of the memory budget
    Queued,
    Running,
    Paused,
    /// Its latest run failed
    Failed,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rename {
    /// The new one
    pub name: String,
}

/// Rebuilds tables from the source.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resync {
    /// Patterns, with `*`; all streams unless given
    pub streams: Vec<String>,
    /// Permit it for append tables too, which may hold rows that the source no longer has
    pub replace: bool,
}

/// Compares tables with the source.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Verify {
    /// Patterns, with `*`; all streams unless given
    pub streams: Vec<String>,
    /// Mend the rows that differ
    pub repair: bool,
    /// In an append table, also count as extra the rows that the source no longer has
    pub replace: bool,
}

/// Some rows of one table.
#[derive(Serialize, ToSchema)]
pub struct Sample {
    pub table: String,
    #[schema(value_type = Vec<Object>)]
    pub rows: Vec<Value>,
}

/// The rows that were stored in one hour.
#[derive(Serialize, ToSchema)]
pub struct Activity {
    #[schema(format = DateTime)]
    pub at: String,
    pub rows: u64,
}
