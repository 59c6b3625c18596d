//! What is new by each shard's sequence numbers. A document has that of its last write, so this finds late and updated
//! documents too.
//!
//! The numbers are read in windows, none beyond what every copy of the shard has, and after a refresh. So a window's
//! documents are all there, whichever copy answers, and a later version of one can only be in a later window.

use std::time::{Duration, Instant, SystemTime};

use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use chferry_core::source::Checkpoint;
use chferry_core::{Change, Error, Operation, Report, Result};

use super::position::{Position, Sequences};
use super::shard::Slice;
use super::{Lane, Reading};
use crate::catalog::{self, Index, IndexStats, ShardStats, Stats};

/// About how many documents of a shard lie between two checkpoints.
const WINDOW: u64 = 1_000_000;
/// Under a rate, how many seconds do.
const WINDOW_SECONDS: u64 = 2;
/// An index whose translog is asynchronous takes five seconds, by default, to make a write safe.
const SETTLING_TIME: Duration = Duration::from_secs(7);
const SETTLING_PERIOD: Duration = Duration::from_millis(200);

impl Reading<'_> {
    /// Waits for the writes that `began` counts to be safe on every copy, since a run is expected to have them.
    /// Gives newer statistics, if it had to ask for any.
    pub(super) fn await_writes(&self, lane: &Lane<'_>, began: &Stats) -> Result<Option<Stats>> {
        let (started, mut newer) = (Instant::now(), None);
        for member in &lane.target.members {
            let name = &member.index.name;
            let lags = |now: &Stats| {
                began.get(name).zip(now.get(name)).is_some_and(|(began, now)| {
                    member.shards.iter().any(|shard| now.shards[*shard].settled < began.shards[*shard].highest)
                })
            };
            while lags(newer.as_ref().unwrap_or(began)) {
                if started.elapsed() > SETTLING_TIME {
                    let warning = format!("the last writes to `{name}` are not safe on every copy yet, and come later");
                    self.api.context.report(Report::Warning(&warning));
                    break;
                }
                self.api.context.stop.wait(SETTLING_PERIOD);
                // An idle shard learns from this how far its copies have come.
                self.refresh(member)?;
                newer = catalog::stats(self.api, lane.target.indices())?;
            }
        }
        Ok(newer)
    }

    /// Reads up to where `stats` say that the shards had come.
    pub(super) fn by_sequence(
        &self,
        lane: &Lane<'_>,
        position: &mut Position,
        stats: Option<&Stats>,
        operation: Operation,
    ) -> Result<()> {
        let mut behind = Vec::new();
        for member in &lane.target.members {
            let index = &member.index;
            let stats = sequence_stats(index, stats)?;
            let through = &self.sequences_of(index, stats, position).through;
            let shards = member.shards.iter().map(|shard| (member, *shard, &stats.shards[*shard]));
            let count = behind.len();
            behind.extend(shards.filter(|(_, shard, stats)| through[*shard] < stats.settled));
            if behind.len() > count && !self.refresh(member)? {
                return Err(lacks_privilege(index, "refresh it", "maintenance"));
            }
        }
        // Sequence numbers order the versions of a document, not the documents that share another key.
        let is_ordered = lane.plan.stream.key.iter().any(|field| field == "_id");
        while !behind.is_empty() {
            let mut slices = Vec::new();
            for &(member, shard, stats) in behind.iter().take(self.readers * 2) {
                let sequences = position.sequences.get_mut(member.index.lasting_name()).expect("it was just added");
                let after = sequences.through[shard];
                let last = stats.settled.min(after.saturating_add(self.window(stats)));
                sequences.through[shard] = last;
                let version = u128::from(sequences.era) << 64 | last as u128;
                let change = Change { operation, time_ms: now_ms(), position: version, order: Some(0) };
                slices.push(Slice {
                    filter: Some(json!({"range": {"_seq_no": {"gt": after, "lte": last}}})),
                    documents: Some(last.abs_diff(after)),
                    change: is_ordered.then_some(change),
                    ..Slice::new(member, shard, Some(stats))
                });
            }
            self.read_slices(lane, slices)?;
            self.output.checkpoint(Checkpoint::of(lane.number, Some(position.saved())))?;
            behind.retain(|(member, shard, stats)| {
                position.sequences[member.index.lasting_name()].through[*shard] < stats.settled
            });
        }
        Ok(())
    }

    /// In sequence numbers, of which updates and deletes use up more than there are documents.
    fn window(&self, stats: &ShardStats) -> i64 {
        let documents = self.plan.rate.map_or(WINDOW, |rate| rate.get().saturating_mul(WINDOW_SECONDS).min(WINDOW));
        (stats.highest / stats.documents.max(1) as i64).max(1).saturating_mul(documents as i64)
    }

    /// The index's place in `position`. It starts over if the saved numbers are those of other writes.
    fn sequences_of<'p>(&self, index: &Index, stats: &IndexStats, position: &'p mut Position) -> &'p Sequences {
        // A mounted snapshot has the writes of the index that it was taken of, and a new history whenever it moves.
        let is_mounted = index.listed.setting("store.type").is_some_and(|store| store.ends_with("snapshot"));
        let histories: String = stats.shards.iter().map(|shard| &*shard.history).collect();
        let start = Sequences {
            through: vec![-1; index.shards],
            uuid: index.listed.setting("store.snapshot.index_uuid").unwrap_or(&stats.uuid).to_owned(),
            history: (!is_mounted).then(|| xxh3_64(histories.as_bytes())),
            era: index.listed.number("creation_date").unwrap_or(0),
        };
        let name = index.lasting_name();
        let goes_on = |saved: &Sequences| {
            (&saved.uuid, saved.through.len()) == (&start.uuid, index.shards)
                && (is_mounted || saved.history == start.history)
        };
        let sequences = match position.sequences.remove(name) {
            Some(saved) if goes_on(&saved) => saved,
            Some(saved) => {
                self.output.ask_attention(format!(
                    "the index `{name}` was replaced, and is read from its start; the rows from before stay, \
                     unless --resync rebuilds the table"
                ));
                Sequences { era: start.era.max(saved.era + 1), ..start }
            }
            None => start,
        };
        position.sequences.entry(name.to_owned()).or_insert(sequences)
    }
}

fn sequence_stats<'a>(index: &Index, stats: Option<&'a Stats>) -> Result<&'a IndexStats> {
    let name = &index.name;
    if index.listed.is_set("disable_sequence_numbers") {
        return Err(Error::usage(format!("the index `{name}` keeps no sequence numbers to tell what is new"))
            .with_hint("name a field that rises with --cursor, or use --mode overwrite"));
    }
    let stats = stats.ok_or_else(|| lacks_privilege(index, "see its statistics", "monitor"))?;
    stats.get(name).ok_or_else(|| {
        Error::new(format!("the index `{name}` is gone, or lacks a primary shard"))
            .with_hint("check the cluster's health, and run again")
    })
}

fn lacks_privilege(index: &Index, action: &str, privilege: &str) -> Error {
    Error::new(format!("cannot tell what is new in the index `{}`: the user may not {action}", index.name))
        .with_hint(format!("give the user the index privilege {privilege}, or name a field that rises with --cursor"))
}

fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
}
