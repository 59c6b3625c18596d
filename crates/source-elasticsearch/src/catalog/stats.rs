//! How far each shard has come, and how large it is.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::Value;

use crate::api::{Api, Failure, Request, name_lists};

/// By index name. An index that is gone, or lacks a primary shard, is absent.
pub(crate) type Stats = HashMap<String, IndexStats>;

pub(crate) struct IndexStats {
    pub uuid: String,
    pub shards: Vec<ShardStats>,
}

/// Every write to a shard, be it a new document, an update or a delete, takes its next sequence number.
pub(crate) struct ShardStats {
    /// The last number taken; -1 if none is.
    pub highest: i64,
    /// Every copy of the shard has every write up to this one, for good.
    pub settled: i64,
    /// Changes when the numbers start to mean other writes, as after a restore.
    pub history: String,
    pub documents: u64,
    pub bytes: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    indices: HashMap<String, ReplyIndex>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ReplyIndex {
    uuid: String,
    shards: BTreeMap<usize, Vec<Value>>,
}

/// `None` if the user may not ask, or the service does not tell.
pub(crate) fn stats<'a>(
    api: &Api<'_>,
    indices: impl IntoIterator<Item = &'a super::Index>,
) -> Result<Option<Stats>, Failure> {
    let shard_counts: HashMap<_, _> = indices.into_iter().map(|index| (index.name.as_str(), index.shards)).collect();
    let wanted = ["routing.primary", "seq_no", "docs.count", "store.size_in_bytes", "commit.user_data.history_uuid"];
    let wanted = wanted.map(|path| format!("indices.*.shards.*.{path}")).join(",");
    let mut stats = Stats::new();
    for names in name_lists(shard_counts.keys().copied()) {
        let path = format!(
            "/{names}/_stats/docs,store?level=shards&ignore_unavailable=true&filter_path=indices.*.uuid,{wanted}"
        );
        let reply: Reply = match api.json(&Request::get(path)) {
            Err(failure) if failure.has_status(&[403, 404, 405, 410]) => return Ok(None),
            reply => reply?,
        };
        for (name, index) in reply.indices {
            let shards: Vec<_> = index.shards.values().map_while(|copies| primary(copies)).collect();
            if shard_counts.get(name.as_str()) == Some(&shards.len()) {
                stats.insert(name, IndexStats { uuid: index.uuid, shards });
            }
        }
    }
    Ok(Some(stats))
}

fn primary(copies: &[Value]) -> Option<ShardStats> {
    let copy = copies.iter().find(|copy| copy["routing"]["primary"] == true)?;
    Some(ShardStats {
        highest: copy["seq_no"]["max_seq_no"].as_i64()?,
        settled: copy["seq_no"]["global_checkpoint"].as_i64()?.max(-1),
        history: copy["commit"]["user_data"]["history_uuid"].as_str().unwrap_or_default().to_owned(),
        documents: copy["docs"]["count"].as_u64().unwrap_or(0),
        bytes: copy["store"]["size_in_bytes"].as_u64().unwrap_or(0),
    })
}
