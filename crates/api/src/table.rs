//! How the table of a pool or a view is kept.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What is left out follows from `timestamp` and `unique_id`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TableSettings {
    pub engine: Option<Engine>,
    /// Columns or expressions
    pub order_by: Option<Vec<String>>,
    /// Columns or expressions
    pub partition_by: Option<Vec<String>>,
    /// A prefix of `order_by`
    pub primary_key: Option<Vec<String>>,
    /// When rows expire, such as `at + INTERVAL 30 DAY`
    pub ttl: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Engine {
    pub r#type: EngineType,
    /// For REPLACING_MERGE_TREE: the column whose greatest value wins. Without it, the last row does
    pub ver: Option<String>,
    /// For SUMMING_MERGE_TREE: the columns to sum. Without it, all numbers outside the sort key
    pub columns: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum EngineType {
    MergeTree,
    ReplacingMergeTree,
    SummingMergeTree,
    AggregatingMergeTree,
}
