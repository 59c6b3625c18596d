//! What is left to read of a table, as ranges of an ordered key.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A smaller range is not worth its statements.
const RANGE_BYTES: u64 = 16 << 20;
/// Enough that the last range does not keep the other workers waiting.
const RANGES_PER_WORKER: u64 = 8;

/// How many ranges a table of this size is best read in.
pub fn range_count(bytes: u64, workers: usize) -> u64 {
    (bytes / RANGE_BYTES).min(workers as u64 * RANGES_PER_WORKER).max(1)
}

/// A key's values as text.
pub type Bound = Vec<String>;

/// Between them, the ranges hold exactly the keys that have not been given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ranges(BTreeMap<usize, Range>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Range {
    /// Which part of the table, where each has keys of its own.
    pub part: u32,
    pub after: Option<Bound>,
    pub through: Option<Bound>,
}

impl Ranges {
    /// Adds all the keys of a part, cut after each of `cuts`, which rise.
    pub fn add(&mut self, part: u32, cuts: impl IntoIterator<Item = Bound>) {
        let mut after = None;
        for through in cuts.into_iter().map(Some).chain([None]) {
            let after = std::mem::replace(&mut after, through.clone());
            self.0.insert(self.0.len(), Range { part, after, through });
        }
    }

    pub fn unread(&self) -> impl Iterator<Item = (usize, &Range)> {
        self.0.iter().map(|(id, range)| (*id, range))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Says that a range has been given, in order, up to and including `key`.
    pub fn advance(&mut self, id: usize, key: Bound) {
        self.0.entry(id).and_modify(|range| range.after = Some(key));
    }

    pub fn finish(&mut self, id: usize) {
        self.0.remove(&id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys_in(range: &Range, keys: &[u32]) -> Vec<u32> {
        let bound = |bound: &Option<Bound>| bound.as_ref().map(|bound| bound[0].parse::<u32>().unwrap());
        let (after, through) = (bound(&range.after), bound(&range.through));
        keys.iter().copied().filter(|key| Some(*key) > after && through.is_none_or(|through| *key <= through)).collect()
    }

    #[test]
    fn every_key_is_given_once_through_any_interruptions() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let keys: Vec<_> = (0..200).filter(|_| random.bool()).collect();
            let mut ranges = Ranges::default();
            ranges.add(0, (0..220).filter(|_| random.u8(..30) == 0).map(|cut| vec![cut.to_string()]));
            let mut given = Vec::new();
            while !ranges.is_empty() {
                let unread: Vec<_> = ranges.unread().collect();
                let (id, range) = unread[random.usize(..unread.len())];
                let left = keys_in(range, &keys);
                let batch = &left[..random.usize(..=left.len())];
                given.extend_from_slice(batch);
                match batch.last() {
                    _ if batch.len() == left.len() && random.bool() => ranges.finish(id),
                    Some(last) => ranges.advance(id, vec![last.to_string()]),
                    None => {}
                }
                ranges = serde_json::from_value(serde_json::json!(ranges)).unwrap();
            }
            given.sort_unstable();
            assert_eq!(given, keys, "seed {seed}");
        }
    }
}
