//! How builds and runs end: publishing what is complete, and saying what landed.

use std::num::NonZeroUsize;

use parking_lot::Mutex;

use chferry_core::parallel::in_order;
use chferry_core::{Error, ErrorKind, Result};

use super::{Lane, Loader, Target};
use crate::StreamSummary;
use crate::state::{StreamRecord, SyncRecord};
use crate::table::{Companion, Permits};

const PUBLISHERS: usize = 4;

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

impl Loader<'_> {
    /// Publishes the builds whose streams are all complete. One with an unproved name waits, unless it `must` not.
    pub(super) fn publish_complete(&mut self, must: bool) -> Result<()> {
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
        self.for_each_table(&ready, |_, target, lanes| {
            lanes.first().map_or(Ok(()), |lane| target.create_for(lane.pending()))
        })?;
        self.commit(lanes.clone())?;
        self.courier.drain()?;
        // A later writer fences off every staging table that exists while the lease is still ours.
        self.writer.verify()?;
        self.publish(&ready)?;
        if self.spec.follow {
            // After a crash, only a table that is known to be live has its uncovered rows undone.
            self.commit(lanes)?;
            self.courier.drain()?;
            self.writer.verify()?;
            return self.refused.first().map_or(Ok(()), |(_, refusal)| Err(refusal.clone()));
        }
        Ok(())
    }

    fn publish(&mut self, ready: &[usize]) -> Result<()> {
        let (permits, refused) = (self.spec.permits(), Mutex::new(Vec::new()));
        let published = self.for_each_table(ready, |index, target, lanes| {
            let refusal = publish_table(target, lanes, permits)?;
            refused.lock().extend(refusal.map(|refusal| (index, refusal)));
            Ok(())
        });
        self.refused.append(&mut refused.into_inner());
        published
    }

    /// Several at a time, since each is a few short waits for the server.
    fn for_each_table(
        &mut self,
        chosen: &[usize],
        step: impl Fn(usize, &mut Target<'_>, Vec<&mut Lane>) -> Result<()> + Sync,
    ) -> Result<()> {
        let mut lanes = self.lanes.iter_mut().peekable();
        let tables = self.targets.iter_mut().enumerate().map(|(index, target)| {
            (index, target, Vec::from_iter(std::iter::from_fn(|| lanes.next_if(|lane| lane.target == index))))
        });
        let mut tables = tables.filter(|(index, ..)| chosen.binary_search(index).is_ok());
        let next = |table: &mut Option<_>| {
            *table = tables.next();
            Ok(table.is_some())
        };
        let workers = NonZeroUsize::new(chosen.len().min(PUBLISHERS)).unwrap_or(NonZeroUsize::MIN);
        in_order(
            workers,
            || None,
            next,
            |table, _| {
                let (index, target, lanes) = table.take().expect("just filled");
                step(index, target, lanes)
            },
        )
    }

    /// Lands what the source's checkpoints cover, also if it has failed, and publishes what it has completed.
    pub fn finish(mut self, read: Result<()>) -> Ending {
        let landed = self.guard(|loader| {
            loader.publish_complete(read.is_ok() && !loader.spec.follow)?;
            loader.commit_all()?;
            loader.courier.drain()?;
            loader.targets.iter_mut().try_for_each(Target::end_first_load)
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
        // What a platform was told is safe stays, whatever went wrong.
        let is_wrong_call =
            self.spec.orders.is_empty() && result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Usage);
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
            rescued_in: target.plan.shaping.design().rescues_into(),
            rescued_where: target.plan.shaping.design().rescued_where,
            rejected: lane.counts.rejected,
            published: !target.is_building(),
            unchanged: lane.kept,
            read_from: target.is_visible().then(|| readable.to_string()),
            rejects_table: (lane.counts.rejected > 0)
                .then(|| table.with_suffix(Companion::Rejects.suffix()).to_string()),
        }
    }
}

/// Gives the reason if the build must not replace its table.
fn publish_table(target: &mut Target<'_>, mut lanes: Vec<&mut Lane>, permits: Permits) -> Result<Option<Error>> {
    let keeps_some = lanes.extract_if(.., |lane| lane.kept).count() > 0;
    if lanes.is_empty() && keeps_some {
        target.cancel_build();
        return Ok(None);
    }
    let (rows, rejected) =
        lanes.iter().fold((0, 0), |(rows, rejected), lane| (rows + lane.counts.rows, rejected + lane.counts.rejected));
    // In a shared table, streams that had no rows take none away: the rows are those of streams that are gone.
    let had_no_rows = |lane: &&mut Lane| {
        !lane.record.landed
            || lane.record.published.is_some_and(|old| old.rows == 0 && lane.record.mode == crate::Mode::Overwrite)
    };
    let loses_nothing =
        keeps_some || (target.carries_other_streams() && rejected == 0 && lanes.iter().all(had_no_rows));
    if let Some(refusal) = target.refusal(rows, rejected, permits).filter(|_| !loses_nothing) {
        return Ok(Some(refusal));
    }
    target.publish(&Vec::from_iter(lanes.iter().map(|lane| lane.label.as_str())), permits)?;
    for lane in lanes {
        lane.record.mode = target.plan.mode;
        lane.record.mark_published();
    }
    Ok(None)
}
