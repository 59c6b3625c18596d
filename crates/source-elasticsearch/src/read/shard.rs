//! Reading one shard: one thread asks for the next page while another turns this one into batches.

use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use serde_json::{Value, json};

use chferry_core::{Change, Changes, Error, Result, Rows, Settled, limits};

use super::hits::Hits;
use super::{Lane, Reading};
use crate::api::Failure;
use crate::catalog::{Member, ShardStats};
use crate::search::{Page, PageSize, Search, Shard, View};

/// The most that a cluster gives by default.
const MOST_HITS: u64 = 10_000;
/// For the first page of documents whose size nothing tells.
const CAUTIOUS_HITS: usize = 100;
/// How many times larger than on disk documents are taken to be, until a page has shown.
const COMPRESSION: usize = 4;

/// Some of a shard's documents.
pub(super) struct Slice<'a> {
    pub member: &'a Member,
    pub shard: usize,
    pub stats: Option<&'a ShardStats>,
    /// Besides the alias's and the user's.
    pub filter: Option<Value>,
    /// About how many documents match; `None` for all of the shard.
    pub documents: Option<u64>,
    pub view: Option<Arc<View>>,
    pub change: Option<Change>,
    pub ties: Option<TieBreak<'a>>,
}

/// For documents that share a cursor value: hashes of those to leave out, and a place for those of the rest.
#[derive(Clone, Copy)]
pub(super) struct TieBreak<'a> {
    pub known: &'a [u64],
    pub found: &'a Mutex<Vec<u64>>,
}

impl<'a> Slice<'a> {
    pub fn new(member: &'a Member, shard: usize, stats: Option<&'a ShardStats>) -> Self {
        Self { member, shard, stats, filter: None, documents: None, view: None, change: None, ties: None }
    }

    pub fn shard(&self) -> Shard<'a> {
        Shard { index: &self.member.index, number: self.shard }
    }
}

impl Reading<'_> {
    /// Reads the slices side by side.
    pub(super) fn read_slices(&self, lane: &Lane<'_>, slices: Vec<Slice<'_>>) -> Result<()> {
        super::threads::each(self.api, self.readers, slices, |slice| {
            let name = &slice.member.index.name;
            let read = self.slots.holding_one(|| self.read_slice(lane, slice));
            read.map_err(|error| self.explain(error, || format!("cannot read the index `{name}`")))
        })
    }

    /// Matches what the stream has of `member` and `filter` allows.
    pub(super) fn query(&self, member: &Member, filter: Option<&Value>) -> Value {
        let filters: Vec<_> = [member.filter.as_ref(), self.user_query, filter].into_iter().flatten().collect();
        if filters.is_empty() { json!({"match_all": {}}) } else { json!({"bool": {"filter": filters}}) }
    }

    fn read_slice(&self, lane: &Lane<'_>, mut slice: Slice<'_>) -> Result<()> {
        let query = self.query(slice.member, slice.filter.as_ref());
        let mut search = Search::new(self.api, self.product, slice.shard(), &query);
        let (view, size) = (slice.view.take(), self.page_size(&slice));
        let mut rows = Rows::new(lane.plan.shape.clone());
        for (field, converter) in &slice.member.index.mapping.converters {
            rows.convert(field, converter.clone());
        }
        let documents = slice.documents.or(slice.stats.map(|stats| stats.documents));
        if view.is_none()
            && documents.is_none_or(|documents| documents <= size.hits as u64)
            && let Some(page) = search.whole(size)?
        {
            return self.hand_on(lane, &slice, &mut rows, &page);
        }
        if let Some(view) = view.map_or_else(|| self.views.open(self.api, slice.shard()), |view| Ok(Some(view)))? {
            search.use_view(view);
        }
        let (page_sender, pages) = mpsc::sync_channel::<Page>(0);
        let (buffer_sender, buffers) = mpsc::channel();
        let slice = &slice;
        std::thread::scope(|scope| {
            let decoder = scope.spawn(move || {
                pages.into_iter().try_for_each(|page| {
                    self.hand_on(lane, slice, &mut rows, &page)?;
                    let _ = buffer_sender.send(page.body);
                    Ok(())
                })
            });
            let fetched = loop {
                match search.next(self.page_size(slice), buffers.try_recv().unwrap_or_default()) {
                    Ok(Some(page)) => {
                        if page_sender.send(page).is_err() {
                            break Ok(());
                        }
                    }
                    Ok(None) => break Ok(()),
                    Err(Failure::TooLarge) => break Err(limits::record_too_large(&slice.member.index.name)),
                    Err(failure) => break Err(Error::from(failure)),
                }
            };
            drop((page_sender, search));
            decoder.join().expect("a decoder does not panic").and(fetched)
        })
    }

    fn page_size(&self, slice: &Slice<'_>) -> PageSize {
        let index = &slice.member.index;
        // A fresh shard says that it has no bytes.
        let stored = slice.stats.and_then(|stats| stats.bytes.checked_div(stats.documents)).unwrap_or(0) as usize;
        let by_bytes = match index.mapping.hit_bytes.load(Ordering::Relaxed) {
            0 if stored < 20 => CAUTIOUS_HITS,
            0 => self.page_bytes / (stored * COMPRESSION),
            seen => self.page_bytes / seen.max(stored / COMPRESSION),
        };
        let by_rate = self.plan.rate.map_or(MOST_HITS, |rate| rate.get() / self.readers as u64);
        let allowed = index.listed.number("max_result_window").unwrap_or(MOST_HITS).min(MOST_HITS);
        PageSize { hits: by_bytes.min(by_rate.min(allowed) as usize).max(1), most_bytes: self.page_bytes / 2 * 3 }
    }

    fn hand_on(&self, lane: &Lane<'_>, slice: &Slice<'_>, rows: &mut Rows, page: &Page) -> Result<()> {
        let index = &slice.member.index;
        let known = slice.ties.map(|ties| ties.known);
        let hits = Hits { index: &index.name, names_index: lane.target.is_alias, known };
        let mut next = page.first_hit;
        while let Some(start) = next {
            rows.begin();
            let pushed = hits.push(rows, &page.body, start)?;
            let bytes = pushed.rest.unwrap_or(page.body.len()) - start;
            index.mapping.hit_bytes.store(bytes / pushed.hits, Ordering::Relaxed);
            let _turn = lane.turn.lock();
            if let Settled::Batch(mut batch) = rows.settle()? {
                batch.changes = slice.change.map_or(Changes::Unknown, Changes::All);
                self.output.batch(lane.number, batch).map_err(|error| self.api.give_up(error))?;
                slice.ties.into_iter().for_each(|ties| ties.found.lock().extend(&pushed.hashes));
                next = pushed.rest;
            }
        }
        Ok(())
    }
}
