//! Counts the rows that a source gives, and holds it to `--rate`.

use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use chferry_core::{Context, Report};

use crate::SyncSpec;

pub(crate) struct Pace<'a> {
    context: &'a Context,
    rate: Option<NonZeroU64>,
    started: Instant,
    rows: AtomicU64,
}

impl<'a> Pace<'a> {
    pub fn new(spec: &SyncSpec, context: &'a Context) -> Self {
        Self { context, rate: spec.rate, started: Instant::now(), rows: AtomicU64::new(0) }
    }

    pub fn pass(&self, rows: u64) {
        self.context.report(Report::Rows(rows));
        if let Some(rate) = self.rate {
            let due = (self.rows.fetch_add(rows, Ordering::Relaxed) + rows) as f64 / rate.get() as f64;
            self.context.stop.wait(Duration::from_secs_f64(due).saturating_sub(self.started.elapsed()));
        }
    }
}
