//! A sync's metrics, which are the same under `chferry serve` and `chferry sync --metrics-listen`.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use chferry_core::Report;

use crate::clock::{self, Millis};

#[derive(Debug, Default)]
pub struct Meter(Mutex<Readings>);

#[derive(Clone, Copy, Debug, Default)]
pub struct Readings {
    pub rows: u64,
    pub rescued: u64,
    pub rejected: u64,
    pub failures: u64,
    /// Read from the source, and not stored yet.
    pub queued: u64,
    pub is_running: bool,
    pub up_to_date_at: Option<Millis>,
}

impl Meter {
    pub fn record(&self, report: Report<'_>) {
        let readings = &mut *self.0.lock();
        match report {
            Report::Rows(rows) => readings.queued += rows,
            Report::Stored { rows, rescued, rejected } => {
                readings.queued = readings.queued.saturating_sub(rows);
                readings.rows += rows;
                readings.rescued += rescued;
                readings.rejected += rejected;
            }
            Report::CaughtUp => readings.up_to_date_at = Some(clock::now()),
            _ => {}
        }
    }

    pub(crate) fn read(&self) -> Readings {
        *self.0.lock()
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut Readings)) {
        change(&mut self.0.lock());
    }
}

impl Readings {
    pub fn lag_seconds(&self) -> Option<f64> {
        self.up_to_date_at.map(clock::seconds_since)
    }
}

/// The meters of all syncs, by name.
#[derive(Debug, Default)]
pub struct Meters(pub Mutex<BTreeMap<String, Arc<Meter>>>);

type Reading<T> = (&'static str, &'static str, fn(&Readings) -> T);

const COUNTERS: [Reading<u64>; 4] = [
    ("sync_rows", "Rows stored at the destination", |readings| readings.rows),
    ("sync_rescued_values", "Values that did not fit their column", |readings| readings.rescued),
    ("sync_rejected_records", "Records that could not be rows", |readings| readings.rejected),
    ("sync_failures", "Runs that failed", |readings| readings.failures),
];
const GAUGES: [Reading<Option<f64>>; 3] = [
    ("sync_lag_seconds", "The time since the tables were last known to be up to date", Readings::lag_seconds),
    ("sync_queued_rows", "Rows that were read and are not stored yet", |readings| Some(readings.queued as f64)),
    ("sync_running", "1 while a run is under way", |readings| Some(readings.is_running.into())),
];

impl Collector for Meters {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let all = Vec::from_iter(self.0.lock().iter().map(|(sync, meter)| ([("sync", sync.clone())], meter.read())));
        for (name, help, read) in COUNTERS {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
            for (labels, readings) in &all {
                family.encode_family(labels)?.encode_counter::<[(&str, &str); 0], _, u64>(&read(readings), None)?;
            }
        }
        for (name, help, read) in GAUGES {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (labels, value) in all.iter().filter_map(|(labels, readings)| Some((labels, read(readings)?))) {
                family.encode_family(labels)?.encode_gauge(&value)?;
            }
        }
        Ok(())
    }
}
