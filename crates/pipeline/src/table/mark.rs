//! The comment by which we know our tables. It travels with the data through a swap.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use chferry_clickhouse::{TableDefinition, TableInfo};
use chferry_core::Objects;

use crate::state::{BatchId, Writer};
use crate::{Layout, Mode};

/// The number is the version of the tables' format: their system columns and this comment.
const PREFIX: &str = "chferry/1 ";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub sync: String,
    pub generation: u64,
    /// The `__batch` at which the build started, in hex: no two builds share it.
    pub build: String,
    pub mode: Mode,
    pub key: Vec<String>,
    pub arrangement: Arrangement,
    /// For a table under a platform's orders, the platform's generation that began it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refresh: Option<u64>,
    /// The table that it replaces stays, as `__previous`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_previous: bool,
    /// The comment that the table had before it was taken over.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
}

/// What the user asked of the table; the clauses as SQL.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Arrangement {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub objects: Objects,
    #[serde(default, skip_serializing_if = "Layout::is_plain")]
    pub layout: Layout,
}

/// What stands beside a table, under the table's name and a suffix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Companion {
    Current,
    Rejects,
    Previous,
}

impl Mark {
    /// Its `build` is empty.
    pub fn new(sync: &str, generation: u64, mode: Mode, key: Vec<String>, arrangement: Arrangement) -> Self {
        let (sync, build, note) = (sync.to_owned(), String::new(), String::new());
        Self { sync, generation, build, mode, key, arrangement, refresh: None, keeps_previous: false, note }
    }

    pub fn of(table: &TableInfo) -> Option<Self> {
        Self::in_comment(&table.definition)
    }

    pub fn in_comment(table: &TableDefinition) -> Option<Self> {
        parse(&table.comment)
    }

    pub fn comment(&self) -> String {
        render(self)
    }
}

impl Companion {
    pub const ALL: [Self; 3] = [Self::Current, Self::Rejects, Self::Previous];

    pub fn suffix(self) -> &'static str {
        match self {
            Self::Current => "__current",
            Self::Rejects => "__rejects",
            Self::Previous => "__previous",
        }
    }

    pub fn comment(self) -> String {
        render(&self)
    }

    /// Whether we made `table` for this purpose, and may replace it.
    pub fn is(self, table: &TableInfo) -> bool {
        parse(&table.definition.comment) == Some(self)
    }
}

pub(crate) fn is_ours(table: &TableInfo) -> bool {
    table.definition.comment.starts_with(PREFIX)
}

fn is_default(objects: &Objects) -> bool {
    *objects == Objects::default()
}

fn render(value: &impl Serialize) -> String {
    format!("{PREFIX}{}", serde_json::to_string(value).expect("marks are plain data"))
}

fn parse<T: DeserializeOwned>(comment: &str) -> Option<T> {
    serde_json::from_str(comment.strip_prefix(PREFIX)?).ok()
}

pub(crate) fn build_id(writer: &Writer, start: BatchId) -> String {
    format!("{:032x}", start.value(writer.sync_id))
}
