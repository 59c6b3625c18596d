//! A run that is under way, as its threads report it and the API shows it.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use chferry_api::run::{LogLevel, LogLine, Progress, Run};
use chferry_core::{Report, Reporter, Stop};

use crate::clock::{self, Millis};
use crate::meter::Meter;

const MOST_LOG_LINES: usize = 200;
/// In bytes.
const LONGEST_LOG_LINE: usize = 2000;
/// How long a continuous run may wait for one of its ends before that counts as a failure.
const LONGEST_OUTAGE: Millis = 10_000;

pub struct Live {
    pub started: Millis,
    pub follows: bool,
    pub stop: Stop,
    pub ended: Stop,
    meter: Arc<Meter>,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub run: Run,
    pub is_queued: bool,
    /// Its part of the memory budget, if it was left to the server to choose.
    pub fair_share: Option<usize>,
    pub stopped_for: Option<Reason>,
    pub has_caught_up: bool,
    /// Since when it has been waiting for one of its ends, and why.
    outage: Option<(Millis, String)>,
    pub has_read: bool,
    /// What it reads from, if the sync's positions come from elsewhere and it reads everything again.
    pub moves_to: Option<String>,
    pub stored_rows: u64,
    /// Stored, and not in the activity yet.
    pub new_rows: u64,
}

/// Why a run was told to stop.
#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    Cancelled,
    /// It is due again at once: after a restart, an edit or a pause.
    Interrupted,
}

impl Live {
    pub fn new(run: Run, started: Millis, follows: bool, meter: Arc<Meter>) -> Self {
        let state = Mutex::new(State { run, ..State::default() });
        Self { started, follows, stop: Stop::default(), ended: Stop::default(), meter, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// The run as it is now.
    pub fn view(&self, with_log: bool) -> Run {
        let run = &mut self.state().run;
        let log = std::mem::take(&mut run.log);
        let view = Run {
            seconds: clock::seconds_since(self.started),
            lag_seconds: self.meter.read().lag_seconds(),
            log: if with_log { log.clone() } else { Vec::new() },
            ..run.clone()
        };
        run.log = log;
        view
    }

    /// Why a continuous run, which never gives up, has been getting nowhere.
    pub fn lasting_outage(&self) -> Option<String> {
        let outage = self.state().outage.clone();
        outage.filter(|(since, _)| self.follows && clock::now() - since >= LONGEST_OUTAGE).map(|(_, why)| why)
    }

    pub fn request_stop(&self, reason: Reason, why: &str) {
        let mut state = self.state();
        if state.stopped_for.is_none() {
            state.stopped_for = Some(reason);
            state.log(LogLevel::Info, &format!("stopping: {why}"));
        }
        self.stop.request();
    }
}

impl State {
    /// When the log is full, details go first, so that they never push out a warning.
    pub fn log(&mut self, level: LogLevel, message: &str) {
        let (sync, run) = (&self.run.sync, self.run.id);
        match level {
            LogLevel::Debug => tracing::debug!(sync, run, "{message}"),
            LogLevel::Info => tracing::info!(sync, run, "{message}"),
            LogLevel::Warning => tracing::warn!(sync, run, "{message}"),
            LogLevel::Error => tracing::error!(sync, run, "{message}"),
        }
        let lines = &mut self.run.log;
        let message = message[..message.floor_char_boundary(LONGEST_LOG_LINE)].into();
        lines.push(LogLine { at: clock::text(clock::now()), level, message });
        if lines.len() > MOST_LOG_LINES {
            lines.remove(lines.iter().position(|line| line.level == LogLevel::Debug).unwrap_or(0));
        }
    }

    fn progress(&mut self) -> &mut Progress {
        self.run.progress.get_or_insert_default()
    }
}

impl Reporter for Live {
    fn report(&self, report: Report<'_>) {
        self.meter.record(report);
        let mut state = self.state();
        match report {
            Report::Warning(why) if why.ends_with("; trying again") => {
                state.outage.get_or_insert_with(|| (clock::now(), why.into()));
                state.has_caught_up = false;
            }
            Report::Activity("") | Report::Stored { .. } | Report::CaughtUp => state.outage = None,
            _ => {}
        }
        match report {
            Report::Activity("") => state.progress().activity = None,
            Report::Activity(now) if state.progress().activity.as_deref() == Some(now) => {}
            Report::Activity(now) => {
                state.progress().activity = Some(now.into());
                state.log(LogLevel::Debug, now);
            }
            Report::Input { read, total } => {
                state.progress().bytes_read = read;
                state.progress().bytes_total = total;
            }
            Report::ExpectedRows(rows) => state.progress().expected_rows = Some(rows),
            Report::Rows(rows) => {
                state.run.rows += rows;
                state.has_read = true;
            }
            Report::Stored { rows, rescued, rejected } => {
                state.has_read = true;
                state.stored_rows += rows;
                state.new_rows += rows;
                state.run.rescued += rescued;
                state.run.rejected += rejected;
            }
            Report::CaughtUp => state.has_caught_up = true,
            Report::Warning(message) => state.log(LogLevel::Warning, message),
            Report::Detail(message) => state.log(LogLevel::Debug, message),
        }
    }
}
