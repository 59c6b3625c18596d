//! All that a stream has now, unless its published table already is that.

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

use chferry_core::{Report, Result};

use super::shard::Slice;
use super::{Lane, Reading, position};
use crate::catalog::{Member, Stats};

/// Words of a query whose matches can change while the index does not: the clock, another index, a script, chance.
const UNSTEADY_WORDS: [&str; 5] = ["now", "\"index\"", "indexed_shape", "script", "random"];

impl Reading<'_> {
    /// `stats` must be from before this call: then a write that the snapshot may lack changes the fingerprint.
    pub(super) fn snapshot(&self, lane: &Lane<'_>, stats: Option<&Stats>) -> Result<()> {
        let is_overwritten = self.output.is_overwritten(lane.number);
        let mut fingerprint = stats.filter(|_| is_overwritten).and_then(|stats| self.fingerprint(lane, stats));
        if fingerprint.is_some() && fingerprint == self.output.published_position(lane.number) {
            return self.output.keep(lane.number);
        }
        let mut slices = Vec::new();
        for member in &lane.target.members {
            if !self.refresh(member)? {
                let detail =
                    format!("`{}` is read without a refresh, which the user may not ask for", member.index.name);
                self.api.context.report(Report::Detail(&detail));
                fingerprint = None;
            }
            let shards = stats.and_then(|stats| stats.get(&member.index.name)).map(|index| &index.shards);
            for shard in &member.shards {
                let mut slice = Slice::new(member, *shard, shards.map(|shards| &shards[*shard]));
                // The shards of an index are seen at the same moment, however long each waits to be read.
                if member.shards.len() > 1 {
                    slice.view = self.views.open(self.api, slice.shard())?;
                }
                slices.push(slice);
            }
            if slices.len() >= self.readers {
                self.read_slices(lane, std::mem::take(&mut slices))?;
            }
        }
        self.read_slices(lane, slices)?;
        self.output.complete(lane.number, fingerprint)
    }

    /// The same only if the stream's documents are. `None` where that cannot be known.
    fn fingerprint(&self, lane: &Lane<'_>, stats: &Stats) -> Option<Value> {
        let of_member = |member: &Member| {
            let (index, query) = (stats.get(&member.index.name)?, self.query(member, None).to_string());
            let is_at_rest = index.shards.iter().all(|shard| shard.settled == shard.highest);
            let shards: Vec<_> = index.shards.iter().map(|shard| (&shard.history, shard.highest)).collect();
            (is_at_rest && !UNSTEADY_WORDS.iter().any(|word| query.contains(word))).then(|| {
                json!([member.index.name, index.uuid, shards, member.shards, member.index.mapping.hash, query])
            })
        };
        let members: Value = lane.target.members.iter().map(of_member).collect::<Option<_>>()?;
        Some(position::published(xxh3_128(members.to_string().as_bytes())))
    }
}
