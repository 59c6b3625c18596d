//! Where a stream's next read starts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use chferry_core::{Error, Result};

const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Position {
    pub format: u32,
    /// The field that `ties` are of. Without one, `sequences` count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    /// The `--query` that was read with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<Value>,
    /// By index, as is the next.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sequences: BTreeMap<String, Sequences>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub ties: BTreeMap<String, Ties>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Sequences {
    /// For each shard, the last sequence number that has been read.
    pub through: Vec<i64>,
    pub uuid: String,
    /// A hash of the shards' histories.
    pub history: Option<u64>,
    /// Rises when the index is replaced, so that its rows outrank those from before.
    pub era: u64,
}

/// The highest cursor that has been read, and which documents had it: more may come with the same.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ties {
    pub value: Option<Value>,
    /// Hashes of their ids, in rising order.
    pub documents: Vec<u64>,
}

impl Position {
    pub fn start(cursor: Option<String>, query: Option<Value>) -> Self {
        Self { format: FORMAT, cursor, query, ..Self::default() }
    }

    pub fn load(saved: &Value, label: &str) -> Result<Self> {
        Self::deserialize(saved).ok().filter(|position| position.format == FORMAT).ok_or_else(|| {
            Error::new(format!("the saved position of `{label}` is in a format that this chferry does not know"))
                .with_hint("use the version that wrote it, or rebuild the table with --resync")
        })
    }

    pub fn saved(&self) -> Value {
        json!(self)
    }
}

/// The position of an overwritten stream, which is only ever compared.
pub(super) fn published(fingerprint: u128) -> Value {
    json!({"format": FORMAT, "fingerprint": format!("{fingerprint:032x}")})
}
