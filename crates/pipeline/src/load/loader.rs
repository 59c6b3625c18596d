//! Decides when batches become blocks, when a checkpoint is committed, and when a build is published.
//!
//! One rule keeps checkpoints true: a lane's covered batches are sealed and committed before any later batch of it is
//! sealed. So a commit always covers every block of its lanes so far.

use std::time::{Duration, Instant};

use serde_json::Value;

use chferry_core::source::{Checkpoint, StreamPlan};
use chferry_core::{Batch, Change, Error, ErrorKind, Report, Result};

use super::Budget;
use super::lane::{Counts, Lane};
use super::seal::Sealer;
use super::target::Target;
use crate::deliver::{Courier, Delivery};
use crate::plan::{NamedColumns, TablePlan};
use crate::state::{Entry, StreamRecord, SyncRecord, Writer};
use crate::table::Companion;
use crate::{StreamSummary, SyncSpec};

/// Nobody waits for a build's rows, so it is checkpointed by age only to bound what a crash repeats.
const BUILD_CHECKPOINT_AGE: Duration = Duration::from_secs(10);
/// How often a following sync with nothing to do says that it is up to date.
const IDLE_REPORT_AGE: Duration = Duration::from_secs(10);

pub(crate) struct Loader<'a> {
    writer: &'a Writer,
    courier: &'a Courier<'a>,
    spec: &'a SyncSpec,
    budget: Budget,
    targets: Vec<Target<'a>>,
    lanes: Vec<Lane>,
    gathered: usize,
    named: NamedColumns,
    /// Stored once the columns that it names are proved, so that a typing mistake is not remembered.
    sync_record: Option<SyncRecord>,
    shared_position: Option<Value>,
    shared_position_moved: bool,
    on_durable: Vec<Box<dyn FnOnce() + Send>>,
    heard_from_source: bool,
    last_commit: Instant,
    last_build_commit: Instant,
    /// Tables that were complete but must not be published, and why. The others go on.
    refused: Vec<(usize, Error)>,
    /// After a failure halfway through a step, nothing more may be committed.
    broken: Option<Error>,
    attention: Vec<String>,
}

pub(crate) struct Start {
    pub plans: Vec<TablePlan>,
    pub named: NamedColumns,
    pub sync_record: SyncRecord,
    pub shared_position: Option<Value>,
    pub attention: Vec<String>,
}

pub(crate) struct Ending {
    pub result: Result<()>,
    /// False if rows may have landed that no stored checkpoint covers.
    pub clean: bool,
    /// What to store as the run ends.
    pub records: Vec<(String, StreamRecord)>,
    pub sync_record: Option<SyncRecord>,
    pub streams: Vec<StreamSummary>,
    pub attention: Vec<String>,
}

impl Ending {
    pub fn before_any_row(error: Error) -> Self {
        Self {
            result: Err(error),
            clean: true,
            records: Vec::new(),
            sync_record: None,
            streams: Vec::new(),
            attention: Vec::new(),
        }
    }
}

impl<'a> Loader<'a> {
    pub fn new(writer: &'a Writer, courier: &'a Courier<'a>, spec: &'a SyncSpec, start: Start) -> Result<Self> {
        let (mut targets, mut lanes) = (Vec::new(), Vec::new());
        for plan in start.plans {
            let mut target = Target::new(writer, courier, plan)?;
            lanes.extend(
                target
                    .plan
                    .lanes
                    .drain(..)
                    .filter(|lane| !lane.already_read)
                    .map(|lane| Lane::new(lane, targets.len())),
            );
            targets.push(target);
        }
        let mut loader = Self {
            writer,
            courier,
            spec,
            budget: Budget::new(spec.memory_budget()),
            targets,
            lanes,
            gathered: 0,
            named: start.named,
            sync_record: Some(start.sync_record),
            shared_position: start.shared_position,
            shared_position_moved: false,
            on_durable: Vec::new(),
            heard_from_source: false,
            last_commit: Instant::now(),
            last_build_commit: Instant::now(),
            refused: Vec::new(),
            broken: None,
            attention: Vec::new(),
        };
        start.attention.into_iter().for_each(|message| loader.ask_attention(message));
        Ok(loader)
    }

    pub fn stream_plans(&self) -> Vec<StreamPlan> {
        let plan = |lane: &Lane| StreamPlan {
            stream: lane.stream.clone(),
            extent: lane.extent,
            position: lane.record.pass.as_ref().map_or(&lane.record.position, |pass| &pass.position).clone(),
            shape: self.targets[lane.target].shape.clone(),
            can_restart: self.targets[lane.target].is_building() && self.lanes_of(lane.target).count() == 1,
        };
        self.lanes.iter().map(plan).collect()
    }

    pub fn shared_position(&self) -> Option<Value> {
        self.shared_position.clone()
    }

    /// Runs one step, unless an earlier one has failed.
    pub fn guard(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if let Some(error) = &self.broken {
            return Err(error.clone());
        }
        step(self).inspect_err(|error| self.broken = Some(error.clone()))
    }

    pub fn batch(&mut self, index: usize, batch: Batch) -> Result<()> {
        if batch.rows == 0 && batch.rejects.is_empty() {
            return Ok(());
        }
        let target = self.lanes[index].target;
        if !self.named.all_proved() {
            self.prove_names(target);
            if batch.rows == 0 && !self.lanes[index].has_given_rows() {
                self.named.refuse(|flag, tables| flag == "--key" && tables == [target])?;
            }
        }
        // Rows of the narrower types go in first, and are widened with the table.
        for other in self.lanes_of(target).collect::<Vec<_>>() {
            if self.lanes[other].last_pending().is_some_and(|earlier| is_retyped(earlier, &batch)) {
                self.flush(other, 0)?;
            }
        }
        self.gathered += batch.size();
        self.lanes[index].push(batch);
        if self.lanes[index].bytes >= self.budget.block {
            self.flush(index, self.budget.block / 2)?;
        }
        while self.gathered > self.budget.gathering {
            let fullest = (0..self.lanes.len()).max_by_key(|lane| self.lanes[*lane].bytes).unwrap_or(index);
            self.flush(fullest, 0)?;
        }
        Ok(())
    }

    pub fn checkpoint(&mut self, checkpoint: Checkpoint) -> Result<()> {
        let covered: Vec<_> = checkpoint.streams.iter().map(|(index, _)| *index).collect();
        for (index, position) in checkpoint.streams {
            self.lanes[index].mark(position);
        }
        if checkpoint.shared_position.is_some() && checkpoint.shared_position != self.shared_position {
            (self.shared_position, self.shared_position_moved) = (checkpoint.shared_position, true);
        }
        self.on_durable.extend(checkpoint.on_durable);
        self.heard_from_source = true;
        // Blocks that wait in the outbox are large already, and a look-up of unchanged cells needs them in the table.
        let waiting: Vec<_> = covered.into_iter().filter(|lane| !self.lanes[*lane].held.is_empty()).collect();
        if waiting.is_empty() { self.commit_by_age() } else { self.commit(waiting) }
    }

    pub fn truncate(&mut self, index: usize, change: Change) {
        self.lanes[index].truncate(change);
    }

    pub fn ask_attention(&mut self, message: String) {
        // The summary of a sync that follows may be days away.
        if self.spec.follow {
            self.writer.server.context.report(Report::Warning(&message));
        }
        self.attention.push(message);
    }

    pub fn published_position(&self, index: usize) -> Option<Value> {
        self.lanes[index].record.position.clone().filter(|_| self.lanes[index].can_keep)
    }

    pub fn keep(&mut self, index: usize) -> Result<()> {
        let lane = &mut self.lanes[index];
        if !lane.can_keep || lane.has_given_rows() {
            return Err(Error::new(format!("the source cannot leave `{}` as it is", lane.label)));
        }
        (lane.kept, lane.completed, lane.record.pass) = (true, true, None);
        Ok(())
    }

    pub fn restart(&mut self, index: usize) -> Result<()> {
        let lane = &mut self.lanes[index];
        self.gathered -= lane.bytes;
        lane.restart();
        self.targets[lane.target].restart()
    }

    pub fn complete(&mut self, index: usize, position: Option<Value>) -> Result<()> {
        let lane = &mut self.lanes[index];
        // The lane must know that it is a build's before its position is put away.
        if let Some(pass) = &mut lane.record.pass {
            pass.build = self.targets[lane.target].build_record();
        }
        lane.complete(position);
        self.heard_from_source = true;
        // What follows is live, so the source must not decode it under the build's rules.
        if self.spec.follow { self.publish_complete(true) } else { Ok(()) }
    }

    /// Called every few milliseconds.
    pub fn tick(&mut self) -> Result<()> {
        self.writer.check_not_lost()?;
        self.commit_by_age()?;
        self.publish_complete(false)
    }

    /// While one commit is on its way the next one gathers, so parts grow when the server is slow.
    fn commit_by_age(&mut self) -> Result<()> {
        if self.last_commit.elapsed() < self.spec.half_flush() || self.courier.is_busy()? {
            return Ok(());
        }
        let builds_too = self.last_build_commit.elapsed() >= BUILD_CHECKPOINT_AGE;
        if builds_too {
            self.last_build_commit = Instant::now();
        }
        let is_due = |lane: &Lane| lane.marked && (builds_too || !self.targets[lane.target].is_building());
        let due: Vec<_> = (0..self.lanes.len()).filter(|lane| is_due(&self.lanes[*lane])).collect();
        let moved = (self.shared_position_moved || !self.on_durable.is_empty())
            && (builds_too || !self.lanes.iter().any(|lane| lane.marked));
        let idle = self.spec.follow && self.heard_from_source && self.last_commit.elapsed() >= IDLE_REPORT_AGE;
        if due.is_empty() && !moved && !idle { Ok(()) } else { self.commit(due) }
    }

    /// Commits what a lane's checkpoint covers, and seals the rest too if it is more than `keep` bytes.
    fn flush(&mut self, index: usize, keep: usize) -> Result<()> {
        if self.lanes[index].marked {
            self.commit(vec![index])?;
        }
        if self.lanes[index].bytes > keep { self.with_sealer(index, |sealer| sealer.seal()) } else { Ok(()) }
    }

    fn commit(&mut self, mut lanes: Vec<usize>) -> Result<()> {
        // What belongs to no one stream is true only together with all of them.
        if self.shared_position_moved || !self.on_durable.is_empty() {
            lanes = (0..self.lanes.len()).filter(|lane| self.lanes[*lane].marked || lanes.contains(lane)).collect();
        }
        let (mut held, mut removals) = (Vec::new(), Vec::new());
        for index in &lanes {
            if self.lanes[*index].marked {
                removals.extend(self.with_sealer(*index, |sealer| sealer.seal().and_then(|()| sealer.truncate()))?);
                held.append(&mut self.lanes[*index].held);
                let before = self.lanes[*index].counts;
                self.lanes[*index].advance();
                self.warn_of_misfits(*index, before);
            }
            let lane = &mut self.lanes[*index];
            if let Some(pass) = &mut lane.record.pass {
                pass.build = self.targets[lane.target].build_record();
            }
        }
        let sync_record = self.sync_record.take_if(|_| self.named.all_proved());
        let mut entries: Vec<_> =
            lanes.iter().map(|lane| Entry::Stream(&self.lanes[*lane].label, Some(&self.lanes[*lane].record))).collect();
        entries.extend(sync_record.iter().map(Entry::Sync));
        entries.extend(self.shared_position.iter().filter(|_| self.shared_position_moved).map(Entry::SharedPosition));
        if self.spec.follow && self.heard_from_source && self.lanes.iter().all(|lane| lane.completed) {
            entries.push(Entry::Success);
        }
        let delivery = Delivery {
            rows: self.writer.rows(&entries),
            held,
            removals,
            on_durable: std::mem::take(&mut self.on_durable),
        };
        (self.shared_position_moved, self.heard_from_source, self.last_commit) = (false, false, Instant::now());
        self.courier.commit(delivery)
    }

    /// A sync that follows has no summary for days, so it speaks at the first misfit and at each tenfold.
    fn warn_of_misfits(&self, index: usize, before: Counts) {
        let (lane, magnitude) =
            (&self.lanes[index], |counts: Counts| (counts.rescued + counts.rejected).checked_ilog10());
        if self.spec.follow && magnitude(lane.counts) > magnitude(before) {
            let Counts { rescued, rejected, .. } = lane.counts;
            let warning =
                format!("`{}` so far: {rescued} values in __rescued, {rejected} records rejected", lane.label);
            self.writer.server.context.report(Report::Warning(&warning));
        }
    }

    fn commit_all(&mut self) -> Result<()> {
        let marked: Vec<_> = (0..self.lanes.len()).filter(|lane| self.lanes[*lane].marked).collect();
        if marked.is_empty() && !self.shared_position_moved && self.on_durable.is_empty() {
            Ok(())
        } else {
            self.commit(marked)
        }
    }

    /// Runs `step` on a lane's sealer.
    fn with_sealer<T>(&mut self, index: usize, step: impl FnOnce(&mut Sealer<'a, '_>) -> Result<T>) -> Result<T> {
        let lane = &mut self.lanes[index];
        let (before, was_whole) = (lane.bytes, lane.unfilled == 0);
        let (writer, courier, target) = (self.writer, self.courier, &mut self.targets[lane.target]);
        let result = step(&mut Sealer { writer, courier, target, lane, block_bytes: self.budget.block })?;
        self.gathered -= before - lane.bytes;
        if was_whole && lane.unfilled > 0 {
            let lost = format!(
                "an update in `{}` left out unchanged values of a row that the table does not have",
                lane.label
            );
            self.ask_attention(format!("{lost}, so they are null; --resync reads them again"));
        }
        Ok(result)
    }

    fn prove_names(&mut self, target: usize) {
        let fields = self.targets[target].shape.fields();
        self.named
            .prove(target, fields.iter().filter(|field| field.evidence.is_seen()).map(|field| field.name.as_str()));
    }

    /// Publishes the builds whose streams are all complete. One with an unproved name waits, unless it `must` not.
    fn publish_complete(&mut self, must: bool) -> Result<()> {
        let mut ready: Vec<_> = self.targets.iter().map(Target::is_building).collect();
        self.lanes.iter().for_each(|lane| ready[lane.target] &= lane.completed);
        self.refused.iter().for_each(|(target, _)| ready[*target] = false);
        let mut ready: Vec<_> = (0..ready.len()).filter(|target| ready[*target]).collect();
        for target in ready.clone() {
            let has_rows = self.lanes_of(target).any(|lane| self.lanes[lane].has_given_rows());
            match self.named.refuse(|_, tables| has_rows && tables.contains(&target)) {
                Err(_) if !must => ready.retain(|other| *other != target),
                proved => proved?,
            }
        }
        if ready.is_empty() {
            return Ok(());
        }
        let lanes: Vec<_> = (0..self.lanes.len()).filter(|lane| ready.contains(&self.lanes[*lane].target)).collect();
        self.commit(lanes.clone())?;
        self.courier.drain()?;
        ready.into_iter().try_for_each(|target| self.publish(target))?;
        if self.spec.follow {
            // After a crash, only a table that is known to be live has its uncovered rows undone.
            self.commit(lanes)?;
            self.courier.drain()?;
            self.writer.verify()?;
            return self.refused.first().map_or(Ok(()), |(_, refusal)| Err(refusal.clone()));
        }
        Ok(())
    }

    fn publish(&mut self, index: usize) -> Result<()> {
        let target = &mut self.targets[index];
        let mut lanes: Vec<_> = self.lanes.iter_mut().filter(|lane| lane.target == index).collect();
        let keeps_some = lanes.extract_if(.., |lane| lane.kept).count() > 0;
        if lanes.is_empty() && keeps_some {
            target.cancel_build();
            return Ok(());
        }
        let (rows, rejected) = lanes
            .iter()
            .fold((0, 0), |(rows, rejected), lane| (rows + lane.counts.rows, rejected + lane.counts.rejected));
        if let Some(refusal) = target.refusal(rows, rejected, self.spec.permits()).filter(|_| !keeps_some) {
            self.refused.push((index, refusal));
            return Ok(());
        }
        target.publish(&Vec::from_iter(lanes.iter().map(|lane| lane.label.as_str())), self.spec.permits())?;
        for lane in &mut lanes {
            lane.record.mode = target.plan.mode;
            lane.record.mark_published();
        }
        Ok(())
    }

    /// Lands what the source's checkpoints cover, also if it has failed, and publishes what it has completed.
    pub fn finish(mut self, read: Result<()>) -> Ending {
        let landed = self.guard(|loader| {
            loader.publish_complete(read.is_ok() && !loader.spec.follow)?;
            loader.commit_all()?;
            loader.courier.drain()
        });
        let is_stray =
            |lane: &Lane| lane.is_ahead() && lane.held.is_empty() && !self.targets[lane.target].is_building();
        let clean = landed.is_ok() && !self.lanes.iter().any(is_stray);
        let unfinished = self.lanes.iter().find(|lane| !lane.completed && !self.spec.follow);
        let result = landed
            .and(read)
            .and(self.refused.first().map_or(Ok(()), |(_, refusal)| Err(refusal.clone())))
            .and(unfinished.map_or(Ok(()), |lane| {
                Err(Error::new(format!("the source ended before the stream `{}` did", lane.label)))
            }));
        if !clean {
            self.writer.server.abandon.request();
        }
        let is_wrong_call = result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Usage);
        for index in 0..self.targets.len() {
            let can_resume = self
                .lanes_of(index)
                .all(|lane| self.lanes[lane].record.pass.as_ref().is_some_and(|pass| pass.can_resume()));
            // After an unclean end the staging name may hold the old table, which only recovery can tell.
            if self.targets[index].is_building() && (is_wrong_call || clean && !can_resume) {
                // If this fails, the next run drops it.
                let _ = self.targets[index].drop_staging();
            }
        }
        let streams = self.lanes.iter().map(|lane| self.summary(lane)).collect();
        let sync_record = self.sync_record.filter(|_| result.is_ok() && self.named.all_proved());
        let records = self.lanes.into_iter().filter(|_| clean).map(|lane| (lane.label, lane.record)).collect();
        Ending { result, clean, records, sync_record, streams, attention: self.attention }
    }

    fn summary(&self, lane: &Lane) -> StreamSummary {
        let target = &self.targets[lane.target];
        let (table, mode) = (&target.plan.name, target.plan.mode);
        let readable = if mode.has_versions() { table.with_suffix(Companion::Current.suffix()) } else { table.clone() };
        StreamSummary {
            stream: lane.label.clone(),
            table: table.to_string(),
            mode,
            rows: lane.counts.rows,
            rescued: lane.counts.rescued,
            rejected: lane.counts.rejected,
            published: !target.is_building(),
            unchanged: lane.kept,
            read_from: target.is_visible().then(|| readable.to_string()),
            rejects_table: (lane.counts.rejected > 0)
                .then(|| table.with_suffix(Companion::Rejects.suffix()).to_string()),
        }
    }

    fn lanes_of(&self, target: usize) -> impl Iterator<Item = usize> + use<> {
        // A table's lanes stand together, in the order of the tables.
        self.lanes.partition_point(|lane| lane.target < target)
            ..self.lanes.partition_point(|lane| lane.target <= target)
    }
}

/// Whether a field that could hold values in `earlier` has another type in `later`.
fn is_retyped(earlier: &Batch, later: &Batch) -> bool {
    let mut pairs = earlier.schema.fields.iter().zip(&later.schema.fields);
    !std::sync::Arc::ptr_eq(&earlier.schema, &later.schema)
        && pairs.any(|(old, new)| old.data_type.is_known() && old.data_type != new.data_type)
}
