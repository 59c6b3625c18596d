//! A pool's metrics.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use super::{Pools, Running};

#[derive(Default)]
pub struct Counts {
    pub refused_events: AtomicU64,
    pub failed_requests: AtomicU64,
}

type Metric = (&'static str, &'static str, MetricType, fn(&Running) -> u64);

const METRICS: [Metric; 7] = [
    ("pool_accepted_events", "Events that were put on disk", MetricType::Counter, |it| {
        it.pool.queue.progress().0.events
    }),
    ("pool_rows", "Events that are known to be in ClickHouse", MetricType::Counter, |it| {
        it.pool.queue.progress().1.events
    }),
    ("pool_refused_events", "Events that were invalid", MetricType::Counter, |it| {
        it.counts.refused_events.load(Relaxed)
    }),
    ("pool_failed_requests", "Requests that failed whole", MetricType::Counter, |it| {
        it.counts.failed_requests.load(Relaxed)
    }),
    ("pool_queue_events", "Events that wait on disk", MetricType::Gauge, |it| it.backlog().0),
    ("pool_queue_bytes", "Their size", MetricType::Gauge, |it| it.backlog().1),
    ("pool_failing", "Whether they cannot be delivered at present", MetricType::Gauge, |it| {
        (it.backlog().1 > 0 && it.pool.trouble().is_some()).into()
    }),
];

impl Running {
    /// In events and in bytes.
    pub(super) fn backlog(&self) -> (u64, u64) {
        let (accepted, delivered) = self.pool.queue.progress();
        (accepted.events.saturating_sub(delivered.events), accepted.offset.saturating_sub(delivered.offset))
    }
}

impl Collector for Pools {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let pools = self.all();
        for (name, help, kind, read) in METRICS {
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for running in &pools {
                let labels = [("pool", running.name.as_str())];
                let mut metric = family.encode_family(&labels)?;
                match kind {
                    MetricType::Counter => metric.encode_counter::<[(&str, &str); 0], _, u64>(&read(running), None)?,
                    _ => metric.encode_gauge(&read(running))?,
                }
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Pools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Pools")
    }
}
