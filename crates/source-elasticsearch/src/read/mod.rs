//! A run's reading: each stream once, and then, while following, whatever is new.

mod cursor;
mod hits;
mod position;
mod sequence;
mod shard;
mod snapshot;
mod threads;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;

use chferry_core::source::{Checkpoint, Extent, Output, ReadPlan, StreamPlan};
use chferry_core::{Error, Operation, Report, Result, Stop};

use crate::api::Api;
use crate::catalog::{self, Catalog, Member, Stats, Target};
use crate::search::{Product, Views};
use position::Position;
use threads::{Slots, each};

/// Larger pages are no faster, and the cluster holds each in memory several times over.
const PAGE_BYTES: usize = 8 << 20;
const SMALLEST_PAGE_BYTES: usize = 1 << 20;
/// A reader holds two pages and a batch, any of which may be larger than planned.
const PAGES_PER_READER: usize = 4;
/// Each look that finds something refreshes the index, which by default happens this often anyway.
const POLL_PERIOD: Duration = Duration::from_secs(1);
pub(crate) const LISTING_PERIOD: Duration = Duration::from_secs(5);

pub(crate) struct Reading<'a> {
    api: &'a Api<'a>,
    catalog: &'a Catalog,
    product: Product,
    user_query: Option<&'a Value>,
    plan: &'a ReadPlan,
    output: &'a dyn Output,
    views: Views,
    /// How many shards are read at once.
    readers: usize,
    slots: Slots,
    page_bytes: usize,
}

/// One of the planned streams.
struct Lane<'a> {
    number: usize,
    plan: &'a StreamPlan,
    target: &'a Target,
    /// Held while a batch is settled and handed on. The streams of one table share it.
    turn: Arc<Mutex<()>>,
    position: Mutex<Position>,
}

impl<'a> Reading<'a> {
    pub fn new(
        api: &'a Api<'a>,
        catalog: &'a Catalog,
        product: Product,
        user_query: Option<&'a Value>,
        plan: &'a ReadPlan,
        output: &'a dyn Output,
    ) -> Self {
        let readers = plan.workers.get().min(plan.memory / PAGES_PER_READER / SMALLEST_PAGE_BYTES).max(1);
        let page_bytes = PAGE_BYTES.min(plan.memory / PAGES_PER_READER / readers);
        let (views, slots) = (Views::new(product), Slots::new(readers));
        Self { api, catalog, product, user_query, plan, output, views, readers, slots, page_bytes }
    }

    /// A following read returns `Ok` when the cluster's indices have changed.
    pub fn run(&self) -> Result<()> {
        let lanes = self.lanes()?;
        let done = Stop::default();
        std::thread::scope(|scope| {
            scope.spawn(|| self.views.renew_until(self.api, &done));
            let read = self.catch_up(&lanes).and_then(|()| if self.plan.follow { self.follow(&lanes) } else { Ok(()) });
            done.request();
            read
        })
    }

    /// What cannot be read is dealt with before anything is.
    fn lanes(&self) -> Result<Vec<Lane<'a>>> {
        let (mut lanes, mut turns) = (Vec::new(), HashMap::new());
        for (number, plan) in self.plan.streams.iter().enumerate() {
            let label = plan.stream.label();
            let target = &self.catalog.targets[&label];
            if let Err(obstacle) = target.check_readable(&label) {
                self.leave_as_it_is(number, plan, obstacle)?;
                continue;
            }
            if let Some(index) = target.indices().find(|index| index.mapping.trims_source) {
                let warning =
                    format!("the index `{}` leaves fields out of _source, so they cannot be read", index.name);
                self.api.context.report(Report::Warning(&warning));
            }
            let turn = Arc::clone(turns.entry(Arc::as_ptr(&plan.shape)).or_default());
            lanes.push(Lane {
                number,
                plan,
                target,
                turn,
                position: Mutex::new(self.starting_position(plan, &label)?),
            });
        }
        Ok(lanes)
    }

    /// Lifecycle management closes old indices. One that has been synced before must not stop the others.
    fn leave_as_it_is(&self, number: usize, plan: &StreamPlan, obstacle: Error) -> Result<()> {
        match &plan.position {
            _ if self.output.published_position(number).is_some() => self.output.keep(number)?,
            Some(position) if !plan.can_restart => self.output.complete(number, Some(position.clone()))?,
            _ => return Err(obstacle),
        }
        let cure = obstacle.hint().unwrap_or_default();
        self.output.ask_attention(format!("{obstacle}; its rows stay as they were, and may be behind: {cure}"));
        Ok(())
    }

    fn starting_position(&self, plan: &StreamPlan, label: &str) -> Result<Position> {
        let start = Position::start(plan.stream.cursor.clone(), self.user_query.cloned());
        let Some(saved) = &plan.position else { return Ok(start) };
        let saved = Position::load(saved, label)?;
        if saved.cursor != start.cursor {
            let by = saved.cursor.map_or("sequence numbers".into(), |cursor| format!("--cursor {cursor}"));
            return Err(Error::usage(format!("`{label}` has been read by {by} so far"))
                .with_hint("go on that way, or add --resync to rebuild the table"));
        }
        if saved.query != start.query {
            self.output.ask_attention(format!(
                "--query has changed, and applies only to what is new in `{label}`; --resync applies it to all"
            ));
        }
        Ok(Position { query: start.query, ..saved })
    }

    fn catch_up(&self, lanes: &[Lane<'_>]) -> Result<()> {
        let stats = self.stats(lanes)?;
        let is_whole = |lane: &&Lane<'_>| lane.plan.position.is_none() && self.user_query.is_none();
        let expected = lanes.iter().map(|lane| Some(lane).filter(is_whole)?.plan.stream.estimated_rows).sum();
        if let Some(rows) = expected {
            self.api.context.report(Report::ExpectedRows(rows));
        }
        each(self.api, self.readers, lanes.iter().collect(), |lane| self.catch_up_with(lane, stats.as_ref()))
    }

    fn catch_up_with(&self, lane: &Lane<'_>, stats: Option<&Stats>) -> Result<()> {
        let position = &mut *lane.position.lock();
        let has_sequences =
            stats.is_some() && !lane.target.indices().any(|index| index.listed.is_set("disable_sequence_numbers"));
        let is_first = lane.plan.position.is_none();
        let is_once = lane.plan.extent == Extent::Everything && is_first && !self.plan.follow;
        match &lane.plan.stream.cursor {
            _ if self.output.is_overwritten(lane.number) => return self.snapshot(lane, stats),
            Some(field) => self.by_cursor(lane, field, position, Some(stats.unwrap_or(&Stats::new())))?,
            None if is_once && !has_sequences => return self.snapshot(lane, stats),
            None => {
                let newer = stats.map_or(Ok(None), |stats| self.await_writes(lane, stats))?;
                let stats = newer.as_ref().or(stats);
                self.by_sequence(lane, position, stats, if is_first { Operation::Read } else { Operation::Update })?;
                // A document that was updated meanwhile has moved beyond the windows, and would be missing.
                if is_first || lane.plan.can_restart {
                    let stats = catalog::stats(self.api, lane.target.indices())?;
                    self.by_sequence(lane, position, stats.as_ref(), Operation::Update)?;
                }
            }
        }
        // An index that only left an alias may come back.
        let exists = |name: &String| lane.target.part.is_some() || self.catalog.listing.contains_key(name);
        position.sequences.retain(|name, _| exists(name));
        position.ties.retain(|name, _| exists(name));
        self.output.complete(lane.number, Some(position.saved()))
    }

    fn follow(&self, lanes: &[Lane<'_>]) -> Result<()> {
        let mut listed = Instant::now();
        while !self.api.context.stop.wait(self.plan.flush_every.max(POLL_PERIOD)) {
            if listed.elapsed() >= LISTING_PERIOD {
                if catalog::list(self.api)? != self.catalog.listing {
                    break;
                }
                listed = Instant::now();
            }
            let stats = self.stats(lanes.iter().filter(|lane| lane.plan.stream.cursor.is_none()))?;
            // One that is gone or replaced shows in the next listing; one without a primary shard is waited for.
            let is_there = |lane: &&Lane<'_>| match (&lane.plan.stream.cursor, &stats) {
                (None, Some(stats)) => lane.target.indices().all(|index| {
                    stats.get(&index.name).is_some_and(|stats| index.listed.setting("uuid") == Some(&stats.uuid))
                }),
                _ => true,
            };
            let present: Vec<_> = lanes.iter().filter(is_there).collect();
            let is_up_to_date = present.len() == lanes.len();
            each(self.api, self.readers, present, |lane| {
                let position = &mut *lane.position.lock();
                match &lane.plan.stream.cursor {
                    Some(field) => self.by_cursor(lane, field, position, None),
                    None => self.by_sequence(lane, position, stats.as_ref(), Operation::Update),
                }
            })?;
            if is_up_to_date {
                self.output.checkpoint(Checkpoint::default())?;
            }
        }
        Ok(())
    }

    fn stats<'l>(&self, lanes: impl IntoIterator<Item = &'l Lane<'l>>) -> Result<Option<Stats>> {
        Ok(catalog::stats(self.api, lanes.into_iter().flat_map(|lane| lane.target.indices()))?)
    }

    fn refresh(&self, member: &Member) -> Result<bool> {
        let refreshed = member.index.refresh(self.api);
        refreshed.map_err(|failure| {
            self.explain(failure.into(), || format!("cannot read the index `{}`", member.index.name))
        })
    }

    /// An interruption needs no more words.
    fn explain(&self, error: Error, doing: impl FnOnce() -> String) -> Error {
        if self.api.context.stop.is_requested() { error } else { error.while_doing(doing()) }
    }
}
