//! Digests of ranges of keys' hashes, and what the source's rows add to them.

use std::collections::HashSet;

use chferry_core::{Batch, Change, Changes};

use super::digest::Hashes;
use super::ledger::Entry;
use super::subject::Subject;
use crate::load::Ranker;

/// A set of equal ranges of hashes.
#[derive(Clone)]
pub(super) struct Ranges {
    pub bits: u32,
    pub chosen: Vec<bool>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Digest {
    pub rows: u64,
    pub sum: u64,
}

/// What one read of a stream has shown, besides its entries.
pub(super) struct Tally {
    pub digests: Vec<Digest>,
    /// Those whose digest proves nothing, since not every row in it is a key's current one.
    pub unsure: Ranges,
    pub truncated_below: (u128, u64),
    pub given_fields: HashSet<String>,
    ranker: Ranker,
    arrival: u64,
}

impl Ranges {
    /// The more streams, the fewer ranges for each.
    pub fn none(streams: usize) -> Self {
        let bits = 20u32.saturating_sub(streams.next_power_of_two().ilog2()).clamp(8, 16);
        Self { bits, chosen: vec![false; 1 << bits] }
    }

    pub fn of(keys: impl Iterator<Item = u64>) -> Self {
        let mut ranges = Self::none(1);
        keys.for_each(|key| ranges.choose(key));
        ranges
    }

    pub fn place(&self, key: u64) -> usize {
        (key >> (64 - self.bits)) as usize
    }

    pub fn choose(&mut self, key: u64) {
        let place = self.place(key);
        self.chosen[place] = true;
    }

    pub fn has(&self, key: u64) -> bool {
        self.chosen[self.place(key)]
    }

    /// The condition that `hash` is in one of them. A map of bits is short whatever their number.
    pub fn sql(&self, hash: &str) -> String {
        let byte = |eight: &[bool]| eight.iter().rev().fold(0, |byte, bit| byte << 1 | u8::from(*bit));
        let map = String::from_iter(self.chosen.chunks(8).map(|eight| format!("{:02x}", byte(eight))));
        let place = format!("toUInt32(bitShiftRight({hash}, {}))", 64 - self.bits);
        format!(
            "bitTest(reinterpretAsUInt8(substring(unhex('{map}'), intDiv({place}, 8) + 1, 1)), toUInt8({place} % 8))"
        )
    }
}

impl Tally {
    pub fn new(subject: &Subject, streams: usize) -> Self {
        let unsure = Ranges::none(streams);
        Self {
            digests: vec![Digest::default(); unsure.chosen.len()],
            unsure,
            truncated_below: (0, 0),
            given_fields: HashSet::new(),
            ranker: Ranker::new(subject.cursor.as_deref(), 0),
            arrival: 0,
        }
    }

    /// Counts the batch in, and gives an entry for each row that a sync would put in the table.
    pub fn add(&mut self, subject: &Subject, batch: &Batch, hashes: &Hashes) -> Vec<Entry> {
        for (field, _) in batch.schema.fields.iter().zip(&batch.columns).filter(|(_, column)| column.is_some()) {
            if !self.given_fields.contains(&field.name) {
                self.given_fields.insert(field.name.clone());
            }
        }
        let pairs = hashes.keys.iter().zip(&hashes.rows);
        let mut entries = Vec::from_iter(pairs.map(|(key, row)| Entry { key: *key, row: *row, ..Entry::default() }));
        batch.unchanged.iter().for_each(|cell| entries[cell.row].flags |= Entry::PARTIAL);
        if subject.mode.has_versions() || batch.changes != Changes::Unknown {
            batch.deleted.iter().for_each(|row| entries[*row].flags |= Entry::DELETED);
        }
        match &batch.changes {
            _ if !subject.mode.has_versions() => entries.retain(|entry| !entry.has(Entry::DELETED)),
            Changes::All(_) => {}
            Changes::Unknown if subject.cursor.is_none() => {}
            _ => {
                let changes = self.ranker.changes_of(std::slice::from_ref(batch), false);
                entries.iter_mut().zip(changes).for_each(|(entry, change)| entry.rank = self.rank(change));
            }
        }
        for entry in &entries {
            let digest = &mut self.digests[self.unsure.place(entry.key)];
            *digest = Digest { rows: digest.rows + 1, sum: digest.sum.wrapping_add(entry.row) };
            if entry.flags != 0 {
                self.unsure.choose(entry.key);
            }
        }
        entries
    }

    pub fn truncate(&mut self, subject: &Subject, change: Change) {
        if subject.mode.has_versions() {
            self.truncated_below = self.truncated_below.max(self.rank(change));
            self.unsure.chosen.fill(true);
        }
    }

    fn rank(&mut self, change: Change) -> (u128, u64) {
        self.arrival += 1;
        (change.position, change.order.unwrap_or(self.arrival))
    }
}
