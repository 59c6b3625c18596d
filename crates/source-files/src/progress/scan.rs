//! One pass over the files: which of them are new, grown, renamed or rewritten, and their chunks.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use chferry_core::{Report, Result};

use super::resume::resume;
use super::{Ledger, Mark, MarkId, Stat};
use crate::chunk::Chunk;
use crate::chunker::{CHUNK_BYTES, Chunker};
use crate::delivery::{Cover, Supply};
use crate::input::{Bookmark, Intake, Origin, Pace};
use crate::layout::Document;
use crate::names;
use crate::session::Session;
use crate::target::Entry;

/// A followed file that is left alone for this long counts as written to its end.
const QUIET: Duration = Duration::from_secs(60);
/// The coarsest clock of a file system. A file younger than this can change again and keep its stamp.
const TICK: Duration = Duration::from_secs(2);
/// A followed file above this size is not hashed anew each time it grows, but at this many bytes a second on average.
const CHEAPLY_HASHED_BYTES: u64 = 16 << 20;

/// What a following run knows beyond the ledger, so that it need not read files again and again.
#[derive(Default)]
pub struct Watches(HashMap<MarkId, Watch>);

struct Watch {
    stat: Stat,
    /// When the file must be opened although it looks the same.
    due: Instant,
    shortcut: Option<Shortcut>,
}

#[derive(Clone)]
struct Shortcut {
    bookmark: Bookmark,
    document: Arc<Document>,
    expires: Instant,
}

struct Reading {
    id: MarkId,
    entry: Entry,
    chunker: Chunker,
    /// Whether the file was old enough, before it was opened, for its stamp to vouch for what is read.
    is_stamped: bool,
    /// Set if the text before the shortcut was taken on trust.
    trusted_until: Option<Instant>,
}

/// What to try with a file. One that fails a step goes to the back of the queue, so a log that was copied and
/// truncated has given up its mark before its copy looks for one, and old lines come before new ones.
#[derive(Clone, Copy)]
enum Step {
    Resume(MarkId),
    FindOriginal,
    ReadWhole,
}

pub struct Scan<'a> {
    session: &'a Session<'a>,
    /// As it was before the pass.
    ledger: &'a Ledger,
    /// `None` unless following.
    watches: Option<&'a mut Watches>,
    queue: VecDeque<(Entry, Step)>,
    /// The newest mark of each name, by that name's stem.
    by_stem: HashMap<&'a str, Vec<MarkId>>,
    /// The marks that belong to a present file.
    pub present: HashSet<MarkId>,
    next_id: MarkId,
    reading: Option<Reading>,
    bytes_done: u64,
    bytes_total: u64,
}

impl<'a> Scan<'a> {
    pub fn new(
        entries: Vec<Entry>,
        ledger: &'a Ledger,
        watches: Option<&'a mut Watches>,
        session: &'a Session<'a>,
    ) -> Self {
        let by_identity: HashMap<_, _> = ledger.marks.iter().map(|(id, mark)| (mark.identity, *id)).collect();
        let by_name: HashMap<_, _> = ledger.marks.iter().map(|(id, mark)| (mark.name.as_str(), *id)).collect();
        let mut present: HashSet<_> =
            entries.iter().filter_map(|entry| by_identity.get(&entry.stat.identity)).copied().collect();
        let sizes: HashMap<_, _> = entries.iter().map(|entry| (entry.name.as_str(), entry.stat.size)).collect();
        // While rotation copies or packs a log, its lines are in two files: `app.log` and `app.log.1`.
        let is_being_copied = |entry: &Entry| {
            let original = entry.name.rsplit_once(['.', '-']).and_then(|(name, _)| sizes.get(name));
            watches.is_some() && original.is_some_and(|size| *size >= entry.stat.size) && entry.stat.age() < QUIET
        };

        let (mut known, mut unknown) = (VecDeque::new(), VecDeque::new());
        for entry in &entries {
            let own = by_identity.get(&entry.stat.identity).copied();
            match own.or_else(|| by_name.get(entry.name.as_str()).copied().filter(|id| present.insert(*id))) {
                Some(id) => {
                    let watch = watches.as_ref().and_then(|watches| watches.0.get(&id));
                    let is_resting = watch.is_some_and(|watch| watch.stat == entry.stat && Instant::now() < watch.due);
                    if !is_resting && ledger.marks[&id].stamp != Some(entry.stat.stamp()) {
                        known.push_back((entry.clone(), Step::Resume(id)));
                    }
                }
                None if is_being_copied(entry) => {}
                None => unknown.push_back((entry.clone(), Step::FindOriginal)),
            }
        }
        known.append(&mut unknown);
        let mut by_stem: HashMap<_, Vec<_>> = HashMap::new();
        if !known.is_empty() {
            by_name.into_iter().for_each(|(name, id)| by_stem.entry(names::stem(name)).or_default().push(id));
        }
        let bytes_total = known.iter().map(|(entry, _)| entry.stat.size).sum();
        let next_id = ledger.next_id();
        Self {
            session,
            ledger,
            watches,
            queue: known,
            by_stem,
            present,
            next_id,
            reading: None,
            bytes_done: 0,
            bytes_total,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    fn open_next(&mut self) -> Result<Option<Reading>> {
        while let Some((entry, step)) = self.queue.pop_front() {
            self.session.check_stop()?;
            if self.watches.is_some() {
                // If it was rotated since the listing, the next pass sorts that out.
                let now = std::fs::metadata(&entry.path).map(|metadata| Stat::of(&metadata).identity);
                if now.ok() != Some(entry.stat.identity) {
                    continue;
                }
            }
            let age = entry.stat.age();
            let pace = if self.watches.is_some() && age < QUIET { Pace::Growing } else { Pace::Whole };
            let is_stamped = pace == Pace::Whole && age >= TICK;
            if let Step::Resume(id) = step
                && let Some((chunker, expires)) = self.take_shortcut(id, &entry, pace)
            {
                return Ok(Some(Reading { id, entry, chunker, is_stamped: false, trusted_until: Some(expires) }));
            }
            let opened = match step {
                Step::Resume(id) => self.resume(&entry, id, pace)?,
                Step::FindOriginal => self.resume_original(&entry, pace)?,
                Step::ReadWhole => {
                    self.next_id += 1;
                    let origin = Origin::File(entry.path.clone());
                    Some((self.next_id - 1, Chunker::open(&origin, &entry.name, pace, self.session)?))
                }
            };
            match (opened, step) {
                (Some((id, chunker)), _) => {
                    self.present.insert(id);
                    return Ok(Some(Reading { id, entry, chunker, is_stamped, trusted_until: None }));
                }
                (None, Step::Resume(id)) => {
                    self.present.remove(&id);
                    self.session.context.report(Report::Detail(&format!("{} was rewritten", entry.name)));
                    self.queue.extend((!entry.is_outside).then_some((entry, Step::FindOriginal)));
                }
                (None, _) => self.queue.push_back((entry, Step::ReadWhole)),
            }
        }
        Ok(None)
    }

    fn resume(&self, entry: &Entry, id: MarkId, pace: Pace) -> Result<Option<(MarkId, Chunker)>> {
        Ok(resume(entry, &self.ledger.marks[&id].progress, pace, self.session)?.map(|chunker| (id, chunker)))
    }

    /// A new file may be a copy that rotation made of one that is gone: `app.log.1.gz` of `app.log`. Equal content
    /// alone does not show that, so the names must be akin too.
    fn resume_original(&self, entry: &Entry, pace: Pace) -> Result<Option<(MarkId, Chunker)>> {
        let stems = entry.name.match_indices(['.', '-', '_']).map(|(at, _)| &entry.name[..at]);
        for id in stems.filter_map(|stem| self.by_stem.get(stem)).flatten().filter(|id| !self.present.contains(id)) {
            let mark = &self.ledger.marks[id];
            if mark.name != entry.name
                && mark.progress.taken.0 > 0
                && let Some(resumed) = self.resume(entry, *id, pace)?
            {
                return Ok(Some(resumed));
            }
        }
        Ok(None)
    }

    fn take_shortcut(&mut self, id: MarkId, entry: &Entry, pace: Pace) -> Option<(Chunker, Instant)> {
        let Watch { stat, shortcut, .. } = self.watches.as_mut()?.0.remove(&id)?;
        let has_grown = stat.identity == entry.stat.identity && stat.size < entry.stat.size;
        let Shortcut { bookmark, document, expires } = shortcut.filter(|shortcut| {
            (has_grown || stat == entry.stat)
                && shortcut.document.name == entry.name
                && Instant::now() < shortcut.expires
        })?;
        let intake = Intake::open_at(&entry.path, &entry.name, bookmark, pace)?;
        Some((Chunker::new(intake, Some(document), self.ledger.marks[&id].progress.lines), expires))
    }

    fn watch(&mut self, Reading { id, entry, chunker, is_stamped, trusted_until }: Reading) {
        let Some(watches) = self.watches.as_mut().filter(|_| !is_stamped) else { return };
        let (now, progress) = (Instant::now(), chunker.progress());
        let expires = trusted_until.unwrap_or(now + Duration::from_secs(progress.taken.0 / CHEAPLY_HASHED_BYTES));
        let due =
            if chunker.intake.pace == Pace::Growing { now + QUIET.saturating_sub(entry.stat.age()) } else { expires };
        let shortcut = chunker
            .document
            .filter(|_| now < expires && progress.open_record.is_none())
            .and_then(|document| Some(Shortcut { bookmark: chunker.intake.bookmark(&entry.path)?, document, expires }));
        watches.0.insert(id, Watch { stat: entry.stat, due, shortcut });
    }
}

impl Supply for Scan<'_> {
    fn next(&mut self, chunk: &mut Chunk) -> Result<Option<Cover>> {
        self.session.check_stop()?;
        let reading = match self.reading.take() {
            None => self.open_next()?,
            reading => reading,
        };
        let Some(mut reading) = reading else { return Ok(None) };
        reading.chunker.next(chunk, CHUNK_BYTES, self.session)?;
        let Reading { id, entry, chunker, .. } = &reading;
        let read = self.bytes_done + chunker.intake.stored_bytes().min(entry.stat.size);
        self.session.context.report(Report::Input { read, total: Some(self.bytes_total) });
        let cover = if chunker.can_checkpoint() {
            let stamp = (chunker.is_done() && reading.is_stamped).then(|| entry.stat.stamp());
            Cover::Mark(
                *id,
                Mark { name: entry.name.clone(), identity: entry.stat.identity, stamp, progress: chunker.progress() },
            )
        } else {
            Cover::Nothing
        };
        if chunker.is_done() {
            self.bytes_done += entry.stat.size;
            self.watch(reading);
        } else {
            self.reading = Some(reading);
        }
        Ok(Some(cover))
    }
}

impl Watches {
    pub fn keep_only(&mut self, present: &HashSet<MarkId>) {
        self.0.retain(|id, _| present.contains(id));
    }
}

/// Whether the rows that `ledger` covers are still the start of what `entries` hold, file by file.
pub fn is_unchanged_since(ledger: &Ledger, entries: &[Entry], session: &Session<'_>) -> Result<bool> {
    let by_name: HashMap<_, _> = entries.iter().map(|entry| (&entry.name, entry)).collect();
    for mark in ledger.marks.values() {
        let Some(entry) = by_name.get(&mark.name) else { return Ok(false) };
        let stands = |chunker: Chunker| mark.progress.open_record.is_none() || chunker.is_done();
        if mark.stamp != Some(entry.stat.stamp())
            && !resume(entry, &mark.progress, Pace::Whole, session)?.is_some_and(stands)
        {
            return Ok(false);
        }
    }
    Ok(true)
}
