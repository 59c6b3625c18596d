//! One run of a sync.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Run {
    pub id: i64,
    pub sync: String,
    pub status: RunStatus,
    pub trigger: Trigger,
    #[schema(format = DateTime)]
    pub started_at: String,
    #[schema(format = DateTime)]
    pub finished_at: Option<String>,
    pub seconds: f64,
    /// While it runs, the rows read so far
    pub rows: u64,
    /// Values that did not fit their column
    pub rescued: u64,
    /// Records that could not be rows
    pub rejected: u64,
    /// The sync's lag: now, or when the run ended
    pub lag_seconds: Option<f64>,
    pub error: Option<RunError>,
    /// Where the tables may differ from the source, and what to do
    pub attention: Vec<String>,
    /// Each stream's table and counts, as `chferry sync --json` has them
    #[schema(value_type = Vec<Object>)]
    pub streams: Vec<Value>,
    /// Only while it runs
    pub progress: Option<Progress>,
    pub log: Vec<LogLine>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    #[default]
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    #[default]
    Schedule,
    Retry,
    Manual,
    Resync,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct RunError {
    pub message: String,
    /// What to do about it
    pub hint: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    /// Such as "installing the connector"
    pub activity: Option<String>,
    pub expected_rows: Option<u64>,
    pub bytes_read: u64,
    pub bytes_total: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct LogLine {
    #[schema(format = DateTime)]
    pub at: String,
    pub level: LogLevel,
    pub message: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LogLevel {
    Debug,
    Info,
    Warning,
    Error,
}
