//! Decides when batches become blocks, and when a checkpoint is committed.
//!
//! One rule keeps checkpoints true: a lane's covered batches are sealed and committed before any later batch of it is
//! sealed. So a commit always covers every block of its lanes so far.

mod ending;

use std::time::{Duration, Instant};

use serde_json::Value;

use chferry_core::source::{Checkpoint, StreamPlan};
use chferry_core::{Batch, Change, Error, Report, Result};

use super::Budget;
use super::lane::{Counts, Lane};
use super::seal::Sealer;
use super::target::Target;
use crate::SyncSpec;
use crate::deliver::{Courier, Delivery};
use crate::plan::{NamedColumns, TablePlan};
use crate::state::{Entry, SyncRecord, Writer};
pub(crate) use ending::Ending;

/// Nobody waits for a build's rows, so it is checkpointed by age only to bound what a crash repeats.
const BUILD_CHECKPOINT_AGE: Duration = Duration::from_secs(10);
/// How often a following sync with nothing to do says that it is up to date.
const IDLE_REPORT_AGE: Duration = Duration::from_secs(10);

const PUBLISH_DELAY: Duration = Duration::from_secs(2);
/// How long one stream's steady commits may keep the others waiting.
const LONGEST_GATHERING: Duration = Duration::from_secs(5);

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
    complete_since: Option<Instant>,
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

impl<'a> Loader<'a> {
    pub fn new(writer: &'a Writer, courier: &'a Courier<'a>, spec: &'a SyncSpec, start: Start) -> Result<Self> {
        let (mut targets, mut lanes) = (Vec::new(), Vec::new());
        for plan in start.plans {
            let (mode, mut target) = (plan.mode, Target::new(writer, courier, plan)?);
            lanes.extend(
                target
                    .plan
                    .lanes
                    .drain(..)
                    .filter(|lane| !lane.already_read)
                    .map(|lane| Lane::new(lane, targets.len(), mode)),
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
            complete_since: None,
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
            if self.lanes[other].pending().last().is_some_and(|earlier| is_retyped(earlier, &batch)) {
                self.flush(other, 0)?;
            }
        }
        self.with_lane(index, |lane| lane.push(batch));
        if self.lanes[index].bytes >= self.budget.block {
            self.flush(index, self.budget.block / 2)?;
        }
        while self.gathered > self.budget.gathering && self.gathered + self.courier.memory() > self.budget.rows {
            let fullest = (0..self.lanes.len()).max_by_key(|lane| self.lanes[*lane].bytes).unwrap_or(index);
            self.flush(fullest, 0)?;
        }
        Ok(())
    }

    pub fn checkpoint(&mut self, checkpoint: Checkpoint) -> Result<()> {
        let covered: Vec<_> = checkpoint.streams.iter().map(|(index, _)| *index).collect();
        for (index, position) in checkpoint.streams {
            self.with_lane(index, |lane| lane.mark(position));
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

    pub fn is_overwritten(&self, index: usize) -> bool {
        self.targets[self.lanes[index].target].plan.mode == crate::Mode::Overwrite
    }

    pub fn is_appended(&self, index: usize) -> bool {
        self.targets[self.lanes[index].target].plan.mode == crate::Mode::Append
    }

    pub fn has_unplaced_rows(&self, index: usize) -> bool {
        self.lanes[index].has_unplaced_rows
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
        self.with_lane(index, Lane::restart);
        self.targets[self.lanes[index].target].restart()
    }

    pub fn complete(&mut self, index: usize, position: Option<Value>) -> Result<()> {
        let lane = &mut self.lanes[index];
        // The lane must know that it is a build's before its position is put away.
        if let Some(pass) = &mut lane.record.pass {
            pass.build = self.targets[lane.target].build_record();
        }
        self.with_lane(index, |lane| lane.complete(position));
        self.complete_since.get_or_insert_with(Instant::now);
        self.heard_from_source = true;
        // What follows is live, so the source must not decode it under the build's rules.
        if self.spec.follow { self.publish_complete(true) } else { Ok(()) }
    }

    /// Called every few milliseconds.
    pub fn tick(&mut self) -> Result<()> {
        self.writer.check_not_lost()?;
        self.commit_by_age()?;
        // Tables that are complete at about the same time share one wait for their blocks.
        let is_due = self.complete_since.take_if(|since| since.elapsed() >= PUBLISH_DELAY).is_some();
        if is_due { self.publish_complete(false) } else { Ok(()) }
    }

    /// While one commit is on its way the next one gathers, so parts grow when the server is slow.
    fn commit_by_age(&mut self) -> Result<()> {
        let age = self.last_commit.elapsed();
        if age < self.spec.half_flush() || (self.courier.is_busy()? && age < LONGEST_GATHERING) {
            return Ok(());
        }
        // A platform does wait, for its states.
        let builds_too = self.last_build_commit.elapsed() >= BUILD_CHECKPOINT_AGE || !self.spec.orders.is_empty();
        if builds_too {
            self.last_build_commit = Instant::now();
        }
        let is_due = |lane: &Lane| lane.marked && (builds_too || !self.targets[lane.target].is_building());
        let due: Vec<_> = (0..self.lanes.len()).filter(|lane| is_due(&self.lanes[*lane])).collect();
        let moved = (self.shared_position_moved || !self.on_durable.is_empty())
            && (builds_too || !self.lanes.iter().any(|lane| lane.marked));
        let idle = self.spec.follow && self.heard_from_source && age >= IDLE_REPORT_AGE;
        if due.is_empty() && !moved && !idle { Ok(()) } else { self.commit(due) }
    }

    /// Commits what a lane's checkpoint covers, and seals the rest too if it is more than `keep` bytes.
    fn flush(&mut self, index: usize, keep: usize) -> Result<()> {
        if self.lanes[index].marked {
            self.commit(vec![index])?;
        }
        if self.lanes[index].bytes > keep { self.with_sealer(&[index], |sealer| sealer.seal()) } else { Ok(()) }
    }

    fn commit(&mut self, mut lanes: Vec<usize>) -> Result<()> {
        for (index, lane) in self.lanes.iter_mut().enumerate().filter(|_| self.shared_position_moved) {
            if self.targets[lane.target].is_building() && lane.record.landed && !lane.record.behind_log {
                lane.record.behind_log = true;
                lanes.push(index);
            }
        }
        // What belongs to no one stream is true only together with all of them.
        if self.shared_position_moved || !self.on_durable.is_empty() {
            lanes = (0..self.lanes.len()).filter(|lane| self.lanes[*lane].marked || lanes.contains(lane)).collect();
        }
        let (mut held, mut removals, mut reports) = (Vec::new(), Vec::new(), Vec::new());
        lanes.sort_unstable();
        let marked = Vec::from_iter(lanes.iter().copied().filter(|lane| self.lanes[*lane].marked));
        for of_table in Vec::from_iter(marked.chunk_by(|a, b| self.lanes[*a].target == self.lanes[*b].target)) {
            self.with_sealer(of_table, |sealer| {
                sealer.seal()?;
                (0..sealer.lanes.len())
                    .try_for_each(|lane| sealer.truncate(lane).map(|removal| removals.extend(removal)))
            })?;
        }
        for index in &lanes {
            if self.lanes[*index].marked {
                held.append(&mut self.lanes[*index].held);
                let before = self.lanes[*index].counts;
                let Counts { rows, rescued, rejected } = self.lanes[*index].advance();
                reports.push(Report::Stored { rows, rescued, rejected });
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
            reports.push(Report::CaughtUp);
        }
        let delivery = Delivery {
            rows: self.writer.rows(&entries),
            held,
            removals,
            on_durable: std::mem::take(&mut self.on_durable),
            reports,
        };
        (self.shared_position_moved, self.heard_from_source) = (false, false);
        if !self.lanes.iter().any(|lane| lane.marked && !self.targets[lane.target].is_building()) {
            self.last_commit = Instant::now();
        }
        self.courier.commit(delivery)
    }

    /// A sync that follows has no summary for days, so it speaks at the first misfit and at each tenfold.
    fn warn_of_misfits(&self, index: usize, before: Counts) {
        let (lane, magnitude) =
            (&self.lanes[index], |counts: Counts| (counts.rescued + counts.rejected).checked_ilog10());
        if self.spec.follow && magnitude(lane.counts) > magnitude(before) {
            let Counts { rescued, rejected, .. } = lane.counts;
            let column = self.targets[lane.target].plan.shaping.design().rescues_into();
            let warning = format!("`{}` so far: {rescued} values in {column}, {rejected} records rejected", lane.label);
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

    /// Runs `step` on a lane, and keeps count of the memory that it gains or frees.
    fn with_lane(&mut self, index: usize, step: impl FnOnce(&mut Lane)) {
        let lane = &mut self.lanes[index];
        self.gathered -= lane.bytes;
        step(lane);
        self.gathered += lane.bytes;
    }

    /// Runs `step` on the sealer of some lanes of one table, given in rising order.
    fn with_sealer(&mut self, chosen: &[usize], step: impl FnOnce(&mut Sealer<'a, '_>) -> Result<()>) -> Result<()> {
        let before =
            Vec::from_iter(chosen.iter().map(|lane| (self.lanes[*lane].bytes, self.lanes[*lane].unfilled == 0)));
        let (writer, courier, target) = (self.writer, self.courier, &mut self.targets[self.lanes[chosen[0]].target]);
        let span = self.lanes.iter_mut().enumerate().skip(chosen[0]);
        let lanes = span.filter(|(index, _)| chosen.binary_search(index).is_ok()).take(chosen.len());
        let lanes = lanes.map(|(_, lane)| lane).collect();
        step(&mut Sealer { writer, courier, target, lanes, block_bytes: self.budget.block })?;
        for (index, (bytes, was_whole)) in chosen.iter().zip(before) {
            let lane = &self.lanes[*index];
            self.gathered -= bytes - lane.bytes;
            if was_whole && lane.unfilled > 0 {
                let lost = format!(
                    "an update in `{}` left out unchanged values of a row that the table does not have",
                    lane.label
                );
                self.ask_attention(format!("{lost}, so they are null; --resync reads them again"));
            }
        }
        Ok(())
    }

    fn prove_names(&mut self, target: usize) {
        let fields = self.targets[target].shape.fields();
        self.named
            .prove(target, fields.iter().filter(|field| field.evidence.is_seen()).map(|field| field.name.as_str()));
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
