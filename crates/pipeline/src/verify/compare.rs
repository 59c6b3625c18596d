//! The two looks: digests that narrow down to keys, and then those keys' rows on both sides.

use std::collections::HashMap;
use std::num::NonZeroUsize;

use parking_lot::Mutex;

use chferry_core::parallel::in_order;
use chferry_core::{Batch, Result};

use super::digest::{Hashes, hash_rows};
use super::ledger::{DRAWERS, Entry, Ledger};
use super::reading::{Item, Reader};
use super::subject::Subject;
use super::tally::{Digest, Ranges, Tally};
use super::{Inquiry, StreamVerdict, witness};
use crate::load::only_rows;

/// Of the memory budget, for each key that is looked at again.
const BYTES_PER_SUSPECT: usize = 1024;
const SCANNERS: NonZeroUsize = NonZeroUsize::new(3).expect("not zero");

/// For one compared stream.
pub(super) struct Findings {
    pub subject: usize,
    pub verdict: StreamVerdict,
    /// The keys that differed at the first look, each with a digest of the source's rows then.
    suspects: HashMap<u64, Digest>,
    pub differences: Vec<Mismatch>,
}

/// How one key's rows differ, by their hashes.
#[derive(Default)]
pub(super) struct Mismatch {
    pub key: u64,
    /// Once for each copy that the table lacks.
    pub missing: Vec<u64>,
    /// Once for each copy too many.
    pub extra: Vec<u64>,
    /// The right copies of a row, which its deletion takes with it.
    pub innocent: Vec<u64>,
    /// That of the key's latest row, if the table has one.
    pub version: Option<[u8; 32]>,
    /// The source's row lacks values, or is not known, so it cannot be written.
    pub is_partial: bool,
}

struct Sides {
    source: Ledger,
    tallies: Vec<Tally>,
    table: Ledger,
}

impl Findings {
    pub fn has_suspects(&self) -> bool {
        !self.suspects.is_empty()
    }
}

impl Inquiry<'_> {
    pub fn first_look(&mut self, reader: &mut Reader<'_>) -> Result<Vec<Findings>> {
        let places = Vec::from_iter((0..self.subjects.len()).filter(|index| self.subjects[*index].is_compared));
        let strays =
            places.iter().map(|place| self.settle_strays(&self.subjects[*place])).collect::<Result<Vec<_>>>()?;
        let subjects = Vec::from_iter(places.iter().map(|index| &self.subjects[*index]));
        let (sides, stored) = std::thread::scope(|scope| {
            let stored = scope.spawn(|| self.digests_of(&subjects));
            (
                self.read_side(reader, &subjects, |_, _| true, |_, _, _| {}),
                stored.join().expect("a scan does not panic"),
            )
        });
        let (mut sides, stored) = (sides?, stored?);
        let mut room = [self.memory / BYTES_PER_SUSPECT / 2; 2];
        let mut findings = Vec::new();
        for (index, (place, mut stored)) in places.into_iter().zip(stored).enumerate() {
            let (subject, tally) = (&mut self.subjects[place], &sides.tallies[index]);
            let mut verdict = StreamVerdict::new(subject.label.clone(), subject.name.to_string(), subject.mode);
            let unknown = subject.keep_terms_of(|field| tally.given_fields.contains(field));
            let (subject, mut suspects) = (&self.subjects[place], HashMap::new());
            verdict.rows = stored.iter().map(|digest| digest.rows).sum();
            verdict.problems.extend(witness::examine(&self.server, subject)?);
            match strays[index] {
                0 => {}
                rows if self.spec.repair => verdict.notes.push(format!("{rows} moved to their key's shard")),
                rows => verdict.problems.push(format!("{rows} not on their key's shard; --repair moves them")),
            }
            verdict.notes.extend(
                (!subject.ignored.is_empty())
                    .then(|| format!("not compared, for their type or DEFAULT: {}", subject.ignored.join(", "))),
            );
            if subject.table.is_none() {
                verdict.missing = tally.digests.iter().map(|digest| digest.rows).sum();
                verdict
                    .problems
                    .extend((verdict.missing > 0).then(|| format!("{} does not exist; run the sync", subject.name)));
            } else if stored != tally.digests || tally.unsure.chosen.contains(&true) {
                if !unknown.is_empty() {
                    verdict.notes.push(format!("not compared, since the source lacks them: {}", unknown.join(", ")));
                    stored = subject.digests(&self.server, &tally.unsure)?;
                }
                let mut ranges = tally.unsure.clone();
                ranges
                    .chosen
                    .iter_mut()
                    .zip(stored.iter().zip(&tally.digests))
                    .for_each(|(chosen, (a, b))| *chosen |= a != b);
                if ranges.chosen.contains(&true) {
                    subject.scan(&self.server, &ranges, |stored| sides.table.add(index, [stored.entry]))?;
                }
                self.each_mismatch(&sides, index, subject, &ranges, &mut verdict.kept, |mismatch, source| {
                    // Rows that only the table has must not crowd out those that it lacks.
                    let room = &mut room[usize::from(source.rows > 0)];
                    *room -= usize::from(*room > 0 && suspects.insert(mismatch.key, source).is_none());
                    verdict.unexamined += u64::from(!suspects.contains_key(&mismatch.key));
                })?;
                sides.table.forget(index);
            }
            findings.push(Findings { subject: place, verdict, suspects, differences: Vec::new() });
        }
        Ok(findings)
    }

    pub fn second_look(&self, reader: &mut Reader<'_>, all: &mut [Findings]) -> Result<()> {
        let places = Vec::from_iter((0..all.len()).filter(|index| all[*index].has_suspects()));
        let subjects = Vec::from_iter(places.iter().map(|place| &self.subjects[all[*place].subject]));
        let remembered = Mutex::new((Vec::new(), 0));
        let is_suspect = |index: usize, key: u64| all[places[index]].suspects.contains_key(&key);
        let remember = |index: usize, batch: &Batch, hashes: &Hashes| {
            let (batches, bytes) = &mut *remembered.lock();
            if *bytes <= self.memory / 8 && hashes.keys.iter().any(|key| is_suspect(index, *key)) {
                let batch = only_rows(batch, |row| is_suspect(index, hashes.keys[row]));
                *bytes += batch.size();
                batches.push((places[index], batch));
            }
        };
        let mut sides = self.read_side(reader, &subjects, is_suspect, remember)?;
        let (batches, bytes) = remembered.into_inner();
        reader.remembered = (bytes <= self.memory / 8).then_some(batches);

        let backlog = self.await_or_find_backlog(reader)?;
        let mut latest = Vec::new();
        for (index, subject) in subjects.iter().enumerate() {
            let (suspects, mut rows) = (&all[places[index]].suspects, HashMap::new());
            subject.scan(&self.server, &Ranges::of(suspects.keys().copied()), |stored| {
                if !suspects.contains_key(&stored.entry.key) {
                    return Ok(());
                }
                rows.entry(stored.entry.key).or_insert((false, stored.version)).0 |= stored.is_fresh;
                sides.table.add(index, [stored.entry])
            })?;
            latest.push(rows);
        }
        let suspects: HashMap<_, _> = all.iter().map(|found| (found.subject, &found.suspects)).collect();
        let is_suspect = |subject: usize, key: u64| suspects.get(&subject).is_some_and(|keys| keys.contains_key(&key));
        let awaited =
            backlog.map(|state| self.awaited_keys(reader, &state, is_suspect)).transpose()?.unwrap_or_default();
        self.refuse_rebuilt(&subjects)?;

        for (index, subject) in subjects.into_iter().enumerate() {
            let Findings { subject: place, verdict, suspects, differences } = &mut all[places[index]];
            let ranges = Ranges::of(suspects.keys().copied());
            self.each_mismatch(&sides, index, subject, &ranges, &mut 0, |mismatch, source| {
                let (key, stored) = (mismatch.key, latest[index].get(&mismatch.key));
                let is_awaited = awaited.contains(&(*place, Some(key))) || awaited.contains(&(*place, None));
                if suspects.get(&key) == Some(&source) && !is_awaited && stored.is_none_or(|(is_fresh, _)| !is_fresh) {
                    differences.push(Mismatch { version: stored.map(|(_, version)| *version), ..mismatch });
                }
            })?;
            verdict.changing = (suspects.len() - differences.len()) as u64;
            for Mismatch { missing, extra, .. } in differences {
                let both = missing.len().min(extra.len()) as u64;
                verdict.different += both;
                verdict.missing += missing.len() as u64 - both;
                verdict.extra += extra.len() as u64 - both;
            }
        }
        Ok(())
    }

    fn digests_of(&self, subjects: &[&Subject]) -> Result<Vec<Vec<Digest>>> {
        let (ranges, all, mut waiting) =
            (Ranges::none(subjects.len()), Mutex::new(Vec::new()), subjects.iter().enumerate());
        let next = |job: &mut Option<_>| {
            *job = waiting.next().filter(|_| !self.server.context.stop.is_requested());
            Ok(job.is_some())
        };
        in_order(
            SCANNERS,
            || None,
            next,
            |job, _| {
                let (index, subject) = job.take().expect("just filled");
                let empty = || Ok(vec![Digest::default(); ranges.chosen.len()]);
                let digests = subject.table.as_ref().map_or_else(empty, |_| subject.digests(&self.server, &ranges))?;
                all.lock().push((index, digests));
                Ok(())
            },
        )?;
        let mut all = all.into_inner();
        all.sort_by_key(|(index, _)| *index);
        let is_whole = all.len() == subjects.len();
        is_whole
            .then(|| all.into_iter().map(|(_, digests)| digests).collect())
            .ok_or_else(chferry_core::Error::interrupted)
    }

    /// Reads the wanted keys into a ledger, and shows every batch to `see`.
    fn read_side(
        &self,
        reader: &mut Reader<'_>,
        subjects: &[&Subject],
        is_wanted: impl Fn(usize, u64) -> bool + Sync,
        see: impl Fn(usize, &Batch, &Hashes) + Sync,
    ) -> Result<Sides> {
        let ledger = || Ledger::new(&self.destination.data_dir, subjects.len(), self.memory / 16);
        let tallies = Vec::from_iter(subjects.iter().map(|subject| Tally::new(subject, subjects.len())));
        let side = Mutex::new((ledger()?, tallies));
        reader.read_all(subjects, |index, item| {
            let subject = subjects[index];
            let batch = match item {
                Item::Batch(batch) => batch,
                Item::Truncate(change) => {
                    side.lock().1[index].truncate(subject, change);
                    return Ok(());
                }
            };
            let hashes = hash_rows(subject, &batch);
            let (ledger, tallies) = &mut *side.lock();
            let entries = tallies[index].add(subject, &batch, &hashes);
            see(index, &batch, &hashes);
            ledger.add(index, entries.into_iter().filter(|entry| is_wanted(index, entry.key)))
        })?;
        let (source, tallies) = side.into_inner();
        Ok(Sides { source, tallies, table: ledger()? })
    }

    /// Gives `take` each key in `ranges` whose rows differ, with a digest of the source's.
    fn each_mismatch(
        &self,
        sides: &Sides,
        index: usize,
        subject: &Subject,
        ranges: &Ranges,
        kept: &mut u64,
        mut take: impl FnMut(Mismatch, Digest),
    ) -> Result<()> {
        let keeps_old_rows = self.keeps_old_rows(subject);
        for (drawer, _) in
            ranges.chosen.chunks(ranges.chosen.len() / DRAWERS).enumerate().filter(|(_, it)| it.contains(&true))
        {
            let [source, table] =
                [&sides.source, &sides.table].map(|side| side.open(index, drawer, |key| ranges.has(key)));
            let (mut source, mut table) = (source?, table?);
            if subject.mode.has_versions() {
                let latest =
                    source.chunk_by(|a, b| a.key == b.key).filter_map(|rows| rows.iter().max_by_key(|row| row.rank));
                source = latest.filter(|row| row.rank >= sides.tallies[index].truncated_below).copied().collect();
            }
            for side in [&mut source, &mut table] {
                side.retain(|entry| !entry.has(Entry::DELETED));
                side.sort_unstable_by_key(|entry| (entry.key, entry.row));
            }
            for (key, source, table) in side_by_side(&source, &table, |entry| entry.key) {
                let mismatch =
                    Mismatch { key, ..mismatch_of(source, table, keeps_old_rows, subject.has_lookalikes, kept) };
                if !(mismatch.missing.is_empty() && mismatch.extra.is_empty()) {
                    let sum = source.iter().fold(0, |sum: u64, entry| sum.wrapping_add(entry.row));
                    take(mismatch, Digest { rows: source.len() as u64, sum });
                }
            }
        }
        Ok(())
    }
}

fn mismatch_of(
    source: &[Entry],
    table: &[Entry],
    keeps_old_rows: bool,
    has_lookalikes: bool,
    kept: &mut u64,
) -> Mismatch {
    let mut mismatch =
        Mismatch { is_partial: source.iter().any(|entry| entry.has(Entry::PARTIAL)), ..Mismatch::default() };
    if mismatch.is_partial && source.len() <= table.len() {
        return mismatch;
    }
    for (row, source, table) in side_by_side(source, table, |entry| entry.row) {
        // A row that equals one of the source's may be older than that, as in a log that was rotated.
        let spared = table.iter().filter(|entry| keeps_old_rows && entry.has(Entry::BROUGHT)).count();
        if source.len() < table.len() {
            *kept += spared.saturating_sub(source.len()) as u64;
            mismatch.extra.extend(std::iter::repeat_n(row, table.len() - source.len().max(spared)));
            mismatch.innocent.extend(std::iter::repeat_n(row, source.len().saturating_sub(spared)));
        } else {
            mismatch.missing.extend(std::iter::repeat_n(row, source.len() - table.len()));
            // Nothing tells which of them is missing, so all are written anew, unless that could lose an old row.
            if has_lookalikes && source.len() > table.len() && !table.is_empty() {
                mismatch.innocent.extend(std::iter::repeat_n(row, table.len()));
                mismatch.is_partial |= spared > 0;
            }
        }
    }
    mismatch
}

/// Each value that `by` gives, with its entries in both lists, which are sorted by it.
fn side_by_side<'a>(
    mut left: &'a [Entry],
    mut right: &'a [Entry],
    by: fn(&Entry) -> u64,
) -> impl Iterator<Item = (u64, &'a [Entry], &'a [Entry])> {
    std::iter::from_fn(move || {
        let least = left.first().into_iter().chain(right.first()).map(by).min()?;
        let take =
            |side: &mut &'a [Entry]| side.split_off(..side.iter().take_while(|entry| by(entry) == least).count());
        Some((least, take(&mut left)?, take(&mut right)?))
    })
}
