//! A change to the rows or columns of a table.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A change to the rows or columns of a table, carried out once.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Job {
    pub kind: JobKind,
    #[serde(default = "crate::default_destination")]
    #[schema(default = "default")]
    pub destination: String,
    /// As `DB.TABLE`
    pub table: String,
    /// For `delete` and `update`: which rows, as a WHERE condition
    pub filter_sql: Option<String>,
    /// For `delete` and `update`: which rows, as the filters of a query. With `filter_sql`, both must hold
    #[schema(value_type = Option<Vec<Object>>)]
    pub filters: Option<Vec<serde_json::Value>>,
    /// For `update`
    pub set: Option<Vec<Assignment>>,
    /// For `add_column`
    pub column: Option<NewColumn>,
    /// Count the rows, and change nothing
    #[serde(default)]
    #[schema(default = false)]
    pub dry_run: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobKind {
    Delete,
    Update,
    AddColumn,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Assignment {
    pub column: String,
    /// SQL, which may read the row: `n + 1`, `'done'`
    pub expression: String,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewColumn {
    pub name: String,
    /// A pool's type, such as `INT64`; outside a pool also ClickHouse's, such as `Decimal(18, 2)`
    pub r#type: String,
    /// In a pool: where an event has the value; unless given, the column's name
    pub json_property: Option<String>,
    /// Only true is taken, since the rows so far may lack a value
    pub nullable: Option<bool>,
}

/// What replies add to a job's own fields.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct JobStatus {
    pub id: String,
    pub status: JobState,
    /// From 0 to 1
    pub progress: f64,
    /// How many rows it changes, or would change, once they are counted
    pub rows: Option<u64>,
    pub error: Option<JobError>,
    pub created_at: String,
    pub started_at: Option<String>,
    pub succeeded_at: Option<String>,
    pub failed_at: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum JobState {
    Created,
    InProgress,
    Succeeded,
    Failed,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct JobError {
    /// The HTTP status that the same fault gets when it is found at once
    pub code: u16,
    pub message: String,
    pub hint: Option<String>,
}

impl JobState {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}
