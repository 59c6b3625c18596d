//! What one stream reads: an index, a backing index of a data stream, or the indices of an alias.

use std::sync::Arc;

use serde_json::Value;

use chferry_core::source::Stream;
use chferry_core::{DataType, Error, Field, Result, Scalar};

use super::{Index, ShardStats, Stats};

/// Besides those that start with a dot: what the products and their plugins keep about themselves.
const SYSTEM_PREFIXES: [&str; 7] = [
    "ilm-history-",
    "slm-history-",
    "metrics-endpoint.metadata_",
    "security-auditlog-",
    "top_queries-",
    "logs-deprecation.elasticsearch-",
    "logs-elasticsearch.deprecation-",
];

pub(crate) struct Target {
    pub name: String,
    pub part: Option<String>,
    /// Then its rows say which index they are from.
    pub is_alias: bool,
    pub members: Vec<Member>,
}

/// An index, as far as the stream has it.
pub(crate) struct Member {
    pub index: Arc<Index>,
    pub filter: Option<Value>,
    pub shards: Vec<usize>,
}

impl Member {
    pub(super) fn whole(index: &Arc<Index>) -> Self {
        Self { index: index.clone(), filter: None, shards: (0..index.shards).collect() }
    }
}

impl Target {
    pub(super) fn of_index(index: &Arc<Index>) -> Self {
        // A data stream's failure store holds what could not be indexed, and a search of the stream leaves it out.
        let data_stream = index.listed.data_stream.as_ref().filter(|_| !index.name.contains(".fs-"));
        Self {
            name: data_stream.unwrap_or(&index.name).clone(),
            part: data_stream.map(|_| index.lasting_name().to_owned()),
            is_alias: false,
            members: vec![Member::whole(index)],
        }
    }

    pub(super) fn of_alias(name: &str, members: Vec<Member>) -> Self {
        Self { name: name.to_owned(), part: None, is_alias: true, members }
    }

    pub fn indices(&self) -> impl Iterator<Item = &Index> {
        self.members.iter().map(|member| &*member.index)
    }

    pub(super) fn stream(&self, stats: &Stats) -> Stream {
        let mappings = || self.indices().map(|index| &index.mapping);
        // An id is unique only within a shard.
        let key = [("_index", self.is_alias), ("_id", true), ("_routing", mappings().all(|m| m.requires_routing))];
        let key: Vec<_> = key.into_iter().filter(|(_, is_used)| *is_used).map(|(name, _)| name.to_owned()).collect();
        let own: Vec<_> = key.iter().map(|name| Field::new(name, DataType::not_null(Scalar::String))).collect();
        let fields = Field::union(own.iter().chain(mappings().flat_map(|mapping| &mapping.fields)));
        let total = |of: fn(&ShardStats) -> u64| {
            let of_member = |member: &Member| {
                let shards = &stats.get(&member.index.name).filter(|_| member.filter.is_none())?.shards;
                Some(member.shards.iter().map(|shard| of(&shards[*shard])).sum::<u64>())
            };
            self.members.iter().map(of_member).sum()
        };
        Stream {
            name: self.name.clone(),
            part: self.part.clone(),
            members: match &self.members[..] {
                [only] => only.index.mapping.members.clone(),
                _ => Field::union(mappings().flat_map(|mapping| mapping.members.iter())).into(),
            },
            key,
            key_is_opaque: true,
            has_own_order: true,
            timestamp: fields.iter().find(|field| field.name == "@timestamp").map(|field| field.name.clone()),
            fields,
            incremental: true,
            repeatable: true,
            implicit_arrays: true,
            system: self.is_alias || self.is_system(),
            is_alias: self.is_alias,
            estimated_rows: total(|shard| shard.documents),
            estimated_bytes: total(|shard| shard.bytes),
            ..Stream::default()
        }
    }

    fn is_system(&self) -> bool {
        self.name.starts_with('.')
            || SYSTEM_PREFIXES.iter().any(|prefix| self.name.starts_with(prefix))
            || (self.part.is_none() && self.indices().any(|index| index.listed.is_set("hidden")))
    }

    /// `label` is the stream's.
    pub fn check_readable(&self, label: &str) -> Result<()> {
        let skip = format!("leave it out with --skip-stream '{label}'");
        for Index { name, listed, mapping, .. } in self.indices() {
            if listed.is_closed() {
                return Err(Error::new(format!("the index `{name}` is closed"))
                    .with_hint(format!("open it with POST /{name}/_open, or {skip}")));
            }
            if !mapping.keeps_source {
                return Err(Error::new(format!("the index `{name}` has _source disabled, so it keeps no documents"))
                    .with_hint(format!("load its data from where it came from, and {skip}")));
            }
        }
        Ok(())
    }
}
