//! Discovery: the cluster's indices, aliases and data streams, as streams.

mod listing;
mod mapping;
mod stats;
mod target;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64;

use chferry_core::source::Stream;
use chferry_core::{Error, Result};

use crate::api::{Api, Failure, Request, encode, name_lists};
use listing::Listed;
pub(crate) use listing::{Listing, list};
use mapping::Mapping;
pub(crate) use stats::{IndexStats, ShardStats, Stats, stats};
pub(crate) use target::{Member, Target};

#[derive(Default)]
pub(crate) struct Catalog {
    pub listing: Listing,
    /// By their streams' labels.
    pub targets: HashMap<String, Target>,
}

pub(crate) struct Index {
    pub name: String,
    pub shards: usize,
    pub listed: Listed,
    pub mapping: Arc<Mapping>,
}

impl Catalog {
    pub fn discover(api: &Api<'_>) -> Result<(Self, Vec<Stream>)> {
        let listing = list(api)?;
        let indices = with_mappings(api, &listing)?;
        let open = indices.iter().map(Arc::as_ref).filter(|index| !index.listed.is_closed());
        let stats = stats(api, open)?.unwrap_or_default();

        let mut targets: Vec<_> = indices.iter().map(Target::of_index).collect();
        let mut aliases: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for index in &indices {
            for (name, alias) in &index.listed.aliases {
                let mut member = Member { filter: alias.filter.clone(), ..Member::whole(index) };
                if let Some(routing) = alias.search_routing.as_ref().filter(|_| !index.listed.is_closed()) {
                    member.shards = routed_shards(api, index, routing)?;
                }
                aliases.entry(name).or_default().push(member);
            }
        }
        targets.extend(aliases.into_iter().map(|(name, members)| Target::of_alias(name, members)));
        targets.sort_by(|a, b| (&a.name, &a.part).cmp(&(&b.name, &b.part)));

        let streams: Vec<_> = targets.iter().map(|target| target.stream(&stats)).collect();
        let targets = streams.iter().map(Stream::label).zip(targets).collect();
        Ok((Self { listing, targets }, streams))
    }
}

/// Mappings can be far larger than what is kept of them, so they are fetched a few at a time.
fn with_mappings(api: &Api<'_>, listing: &Listing) -> Result<Vec<Arc<Index>>> {
    let (mut indices, mut parsed) = (Vec::new(), HashMap::new());
    let names: Vec<_> = listing.keys().map(String::as_str).collect();
    for names in names.chunks(50).flat_map(|names| name_lists(names.iter().copied())) {
        let request = Request::get(format!("/{names}/_mapping?ignore_unavailable=true"));
        for (name, text) in api.json::<BTreeMap<String, Box<RawValue>>>(&request)? {
            let Some(listed) = listing.get(&name).cloned() else { continue };
            let hash = xxh3_64(text.get().as_bytes());
            let mapping = parsed.entry(hash).or_insert_with(|| {
                // One that nests too deeply to parse declares nothing, and its types are inferred.
                let entry: Value = serde_json::from_str(text.get()).unwrap_or_default();
                Arc::new(Mapping::new(&entry["mappings"], hash))
            });
            let shards = listed.number("number_of_shards").ok_or_else(|| {
                Error::new(format!("the cluster does not say how many shards `{name}` has"))
                    .with_hint("chferry reads shard by shard, which a serverless service does not allow")
            })?;
            indices.push(Arc::new(Index { name, shards: shards as usize, listed, mapping: mapping.clone() }));
        }
    }
    Ok(indices)
}

fn routed_shards(api: &Api<'_>, index: &Index, routing: &str) -> Result<Vec<usize>, Failure> {
    let path = format!("/{}/_search_shards?routing={}", encode(&index.name), encode(routing));
    let reply: Value = api.json(&Request::get(path))?;
    let shards = reply["shards"].as_array().into_iter().flatten();
    Ok(shards.filter_map(|copies| Some(copies[0]["shard"].as_u64()? as usize)).collect())
}

impl Index {
    /// Makes every write so far visible to searches. False if the user may not ask for that.
    pub fn refresh(&self, api: &Api<'_>) -> Result<bool, Failure> {
        let request = Request::post(format!("/{}/_refresh", encode(&self.name)), None);
        api.persist(|| match api.json_once::<Value>(&request) {
            Ok(reply) if reply["_shards"]["failed"] == 0 => Ok(true),
            Ok(reply) => Err(Failure::of_shards(&reply["_shards"])),
            Err(failure) if failure.has_status(&[403, 405, 410]) => Ok(false),
            Err(failure) => Err(failure),
        })
    }

    /// The name that stays when lifecycle management puts a shrunk or mounted copy in a backing index's place.
    pub fn lasting_name(&self) -> &str {
        let is_copy = ["shrink-", "restored-", "partial-"].iter().any(|prefix| self.name.starts_with(prefix));
        let is_same_data = is_copy && self.listed.data_stream.is_some() && !self.name.contains("downsample-");
        self.name.find(".ds-").filter(|_| is_same_data).map_or(&self.name, |start| &self.name[start..])
    }
}
