//! The cluster's indices, with the settings that matter to a reader.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::api::{Api, Failure, Request};

/// Only what is used is asked for, so that a listing changes only when the streams do.
const SETTINGS: [&str; 10] = [
    "uuid",
    "creation_date",
    "number_of_shards",
    "hidden",
    "verified_before_close",
    "max_result_window",
    "disable_sequence_numbers",
    "replication.type",
    "store.type",
    "store.snapshot.index_uuid",
];

pub(crate) type Listing = BTreeMap<String, Listed>;

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Listed {
    pub aliases: BTreeMap<String, Alias>,
    pub data_stream: Option<String>,
    settings: Value,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Alias {
    pub filter: Option<Value>,
    pub search_routing: Option<String>,
}

pub(crate) fn list(api: &Api<'_>) -> Result<Listing, Failure> {
    let settings = SETTINGS.map(|setting| format!("*.settings.index.{setting}")).join(",");
    // An alias without options is an empty object, which only a filter for its parent keeps.
    let options = format!("expand_wildcards=all&filter_path=*.aliases,*.data_stream,{settings}");
    match api.json(&Request::get(format!("/*?{options}"))) {
        // Some releases of Elasticsearch match an index of their own, and then refuse to show it.
        Err(failure) if failure.has_status(&[400]) => api.json(&Request::get(format!("/*,-.*,.ds-*?{options}"))),
        listing => listing,
    }
}

impl Listed {
    pub fn setting(&self, name: &str) -> Option<&str> {
        name.split('.').fold(&self.settings["index"], |parent, part| &parent[part]).as_str()
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.setting(name)?.parse().ok()
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.setting(name) == Some("true")
    }

    pub fn is_closed(&self) -> bool {
        self.is_set("verified_before_close")
    }
}
