//! One sync in the scheduler: its schedule, and the run that it has under way.

use std::sync::Arc;

use serde_json::json;

use chferry_api::run::{LogLevel, Run, RunError, RunStatus};
use chferry_api::sync::{Sync, SyncState, SyncStatus};
use chferry_core::{ErrorKind, Result};
use chferry_pipeline::Summary;

use super::history::{self, Standing};
use super::live::{Live, Reason};
use super::notify::notify;
use super::schedule::{Schedule, backoff};
use crate::clock::{self, Millis};
use crate::meter::Meter;
use crate::{App, Reply};

/// How long a cancelled continuous sync rests. To rest for good, it is paused.
const REST_AFTER_CANCEL: Millis = 60_000;

pub struct Slot {
    pub sync: Sync,
    pub schedule: Option<Schedule>,
    pub standing: Standing,
    pub meter: Arc<Meter>,
    pub live: Option<Arc<Live>>,
    /// The latest run that has ended, without its streams and log.
    pub last_run: Option<Run>,
    /// Nothing starts while the sync is being deleted or moved.
    pub is_halted: bool,
    pub saved_at: Millis,
}

impl Slot {
    pub fn load(app: &App, sync: &Sync) -> Reply<Self> {
        let standing = history::standing(&app.store, &sync.name)?;
        let latest = history::Page { through: i64::MAX, limit: 1, with_log: false };
        let last_run = history::runs(&app.store, &sync.name, &latest)?.pop().map(brief);
        let meter = Arc::<Meter>::default();
        meter.update(|readings| readings.up_to_date_at = standing.up_to_date_at);
        Ok(Self {
            sync: sync.clone(),
            schedule: None,
            standing,
            meter,
            live: None,
            last_run,
            is_halted: false,
            saved_at: 0,
        })
    }

    /// When the schedule starts the next run; never while one is under way.
    pub fn due_at(&self) -> Option<Millis> {
        self.standing.next_at.filter(|_| self.live.is_none() && !self.sync.paused && !self.is_halted)
    }

    pub fn status(&self) -> SyncStatus {
        let state = match &self.live {
            Some(live) if live.state().is_queued => SyncState::Queued,
            Some(_) => SyncState::Running,
            None if self.sync.paused => SyncState::Paused,
            None if self.last_run.as_ref().is_some_and(|run| run.status == RunStatus::Failed) => SyncState::Failed,
            None => SyncState::Idle,
        };
        let readings = self.meter.read();
        SyncStatus {
            state,
            lag_seconds: readings.lag_seconds(),
            last_success_at: readings.up_to_date_at.map(clock::text),
            next_run_at: self.due_at().map(clock::text),
            failures: self.standing.failures,
            last_run: self.live.as_ref().map(|live| live.view(false)).or_else(|| self.last_run.clone()),
            has_notify_url: false,
        }
    }

    /// Takes up a change to the sync, its source or its destination: a continuous run starts again, and a schedule
    /// that has been failing tries at once.
    pub fn refresh(&mut self, why: &str) {
        self.live.iter().filter(|live| live.follows).for_each(|live| live.request_stop(Reason::Interrupted, why));
        if self.schedule.is_some() && self.standing.failures > 0 {
            self.standing.next_at = Some(clock::now());
        }
    }

    /// Records how far the run has come. A following one fails by a long outage, and recovers by catching up.
    pub fn save_progress(&mut self, app: &Arc<App>, live: &Live) {
        let run = live.view(true);
        if live.state().has_caught_up {
            self.recover(app, live, &live.view(false));
        } else if let Some(message) = live.lasting_outage().filter(|_| self.standing.failures == 0) {
            self.standing.failures = 1;
            self.meter.update(|readings| readings.failures += 1);
            notify(app, &self.sync, &Run { error: Some(RunError { message, hint: None }), ..live.view(false) });
        }
        self.save(app, live, run);
    }

    pub fn finish(&mut self, app: &Arc<App>, live: &Live, outcome: Result<Summary>) {
        let (has_caught_up, stopped_for) = {
            let state = live.state();
            (state.has_caught_up, state.stopped_for)
        };
        if has_caught_up {
            self.recover(app, live, &live.view(false));
        }
        let status = match (&outcome, stopped_for) {
            (Ok(_), None) => RunStatus::Succeeded,
            (Ok(_), Some(_)) if !live.follows => RunStatus::Succeeded,
            (Err(_), None) => RunStatus::Failed,
            (_, Some(_)) => RunStatus::Cancelled,
        };
        let ended = clock::now();
        self.meter.update(|readings| {
            (readings.is_running, readings.queued) = (false, 0);
            readings.failures += u64::from(status == RunStatus::Failed);
            readings.up_to_date_at = if status == RunStatus::Succeeded { Some(ended) } else { readings.up_to_date_at };
        });
        let is_lasting = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Usage);
        let run = conclude(live, status, outcome, ended);
        let summary = brief(run.clone());
        let regular = self.schedule.as_ref().and_then(|schedule| schedule.after(live.started, ended));
        let is_continuous = matches!(self.schedule, Some(Schedule::Continuous));
        self.standing.next_at = match status {
            RunStatus::Failed => {
                self.standing.failures += 1;
                if self.standing.failures == 1 {
                    notify(app, &self.sync, &summary);
                }
                let retry = ended + backoff(self.standing.failures);
                // A wrong call fails the same way until someone changes something.
                let sooner = |regular: Millis| if is_lasting { regular } else { regular.min(retry) };
                if is_continuous { Some(retry) } else { regular.map(sooner) }
            }
            RunStatus::Cancelled if stopped_for == Some(Reason::Interrupted) => regular.map(|_| ended),
            RunStatus::Cancelled if is_continuous => Some(ended + REST_AFTER_CANCEL),
            RunStatus::Cancelled => regular,
            _ => {
                self.standing.has_reached_both_ends = true;
                self.recover(app, live, &summary);
                regular
            }
        };
        self.save(app, live, run);
        (self.live, self.last_run) = (None, Some(summary));
    }

    fn recover(&mut self, app: &Arc<App>, live: &Live, run: &Run) {
        if let Some(origin) = live.state().moves_to.take() {
            self.standing.origin = Some(origin);
        }
        if std::mem::take(&mut self.standing.failures) > 0 {
            notify(app, &self.sync, run);
        }
    }

    /// A full disk costs history, and stops no run.
    fn save(&mut self, app: &App, live: &Live, run: Run) {
        let new_rows = std::mem::take(&mut live.state().new_rows);
        self.standing.has_reached_both_ends |= live.state().has_read;
        self.standing.up_to_date_at = self.meter.read().up_to_date_at;
        self.saved_at = clock::now();
        if let Err(problem) = history::save(&app.store, run, &self.standing, new_rows) {
            tracing::error!(sync = self.sync.name, cause = problem.detail, "cannot record a run");
        }
    }
}

fn conclude(live: &Live, status: RunStatus, outcome: Result<Summary>, ended: Millis) -> Run {
    let mut state = live.state();
    state.run.rows = state.stored_rows;
    match outcome {
        Ok(summary) => {
            summary.attention.iter().for_each(|message| state.log(LogLevel::Warning, message));
            state.log(LogLevel::Info, &format!("synced {} rows to {}", summary.rows, summary.destination));
            (state.run.rows, state.run.rescued, state.run.rejected) = (summary.rows, summary.rescued, summary.rejected);
            state.run.streams = summary.streams.iter().map(|stream| json!(stream)).collect();
            state.run.attention = summary.attention;
        }
        Err(error) if status == RunStatus::Failed => {
            state.log(LogLevel::Error, &error.to_string());
            state.run.error = Some(RunError { message: error.to_string(), hint: error.hint().map(Into::into) });
        }
        Err(error) => state.log(LogLevel::Info, &error.to_string()),
    }
    drop(state);
    Run { status, finished_at: Some(clock::text(ended)), progress: None, ..live.view(true) }
}

fn brief(run: Run) -> Run {
    Run { streams: Vec::new(), log: Vec::new(), ..run }
}
