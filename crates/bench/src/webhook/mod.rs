//! Events posted to a pool, beside the same rows as direct INSERTs.

mod http;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde_json::{Value, json};

use crate::SCRATCH;
use crate::measure::cpu_of_process;
use crate::run::Bench;
use crate::served::Served;
use crate::server::{DATABASE, READ_SETTINGS, Server, TABLE};
use http::{Connection, flood, post};

/// Each with its type in the pool, and in the table of the direct INSERTs.
const COLUMNS: [(&str, &str, &str); 6] = [
    ("id", "STRING", "String"),
    ("at", "TIMESTAMP", "DateTime64(3, 'UTC')"),
    ("kind", "STRING", "String"),
    ("user_id", "INT64", "Int64"),
    ("amount", "DOUBLE", "Float64"),
    ("paid", "BOOLEAN", "Bool"),
];
const DISTINCT_EVENTS: usize = 200_000;
/// Delays until visible are too high by up to this.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Case {
    /// One event in each request, on 64 connections, beside one INSERT each
    WebhookSingle,
    /// 500 events in each request, on 8 connections for a minute, beside INSERTs of 500
    WebhookBatch,
}

struct Load {
    batch: usize,
    connections: usize,
    duration: Duration,
}

struct Outcome {
    /// Until the last one is in the table.
    per_second: f64,
    events: u64,
    p99: Duration,
    refusals: u64,
    longest_delay: Duration,
    server_cpu: Duration,
}

impl Case {
    /// Fewer `rows` than the default shorten the run in proportion.
    pub fn run(self, name: &str, bench: &Bench, rows: u64) -> Result<Vec<String>> {
        let (batch, connections, seconds) = if self == Self::WebhookSingle { (1, 64, 20.0) } else { (500, 8, 60.0) };
        let load = Load { batch, connections, duration: Duration::from_secs_f64(seconds * rows as f64 / 1_600_000.0) };
        let direct = Load { duration: load.duration / 2, ..load }.insert_directly(&bench.server)?;
        let mut sentence = format!("`{name}`: direct INSERTs {}.", direct.describe());
        if bench.chferry.is_some() {
            let (ours, cpu) = load.post_to_pool(bench)?;
            sentence += &format!(
                " The pool {}, and {:.1} of ours. That is {:.1}x, and every event was visible within {:.2} s.",
                ours.describe(),
                cpu.as_secs_f64() * 1e6 / ours.events as f64,
                ours.per_second / direct.per_second,
                ours.longest_delay.as_secs_f64()
            );
        }
        Ok(vec![sentence])
    }
}

impl Load {
    fn insert_directly(&self, server: &Server) -> Result<Outcome> {
        server.reset()?;
        let columns = COLUMNS.map(|(name, _, type_name)| format!("{name} {type_name}")).join(", ");
        let added = "_propel_received_at DateTime64(3, 'UTC') DEFAULT now64(3), _propel_payload String";
        server.query(&format!("CREATE TABLE {TABLE} ({columns}, {added}) ENGINE = MergeTree ORDER BY at"))?;
        let target = format!("/?query=INSERT+INTO+{TABLE}+FORMAT+JSONEachRow&{READ_SETTINGS}");
        let with_payload = |mut event: Value| {
            event["_propel_payload"] = event.to_string().into();
            event.as_object_mut().map(|fields| fields.shift_remove("context"));
            event.to_string()
        };
        let rows = Vec::from_iter(events().map(with_payload));
        let requests = rows.chunks(self.batch).map(|rows| post(&target, &login(server), &rows.join("\n")));
        self.measure(server, server.engine.http_port(), &Vec::from_iter(requests))
    }

    /// Also gives the CPU time of chferry.
    fn post_to_pool(&self, bench: &Bench) -> Result<(Outcome, Duration)> {
        bench.server.reset()?;
        let scratch = tempfile::tempdir_in(bench.root.join(SCRATCH))?;
        let served = Served::start(bench, scratch.path())?;
        let columns = COLUMNS.map(|(name, kind, _)| json!({"name": name, "type": kind, "nullable": false}));
        let pool = json!({"name": "events", "into": DATABASE, "columns": columns, "timestamp": "at"});
        let created = served.call("/api/v1/pools", Some(&pool))?;
        let key =
            created.split("/v1/").nth(1).and_then(|rest| rest.split('"').next()).context("the pool has no URL")?;
        let events = Vec::from_iter(events().map(|event| event.to_string()));
        let body =
            |events: &[String]| if self.batch == 1 { events.concat() } else { format!("[{}]", events.join(",")) };
        let request = |events| post(&format!("/v1/{key}"), "Content-Type: application/json\r\n", &body(events));
        let outcome =
            self.measure(&bench.server, served.port, &Vec::from_iter(events.chunks(self.batch).map(request)))?;
        Ok((outcome, cpu_of_process(served.process.id())?))
    }

    fn measure(&self, server: &Server, port: u16, requests: &[Vec<u8>]) -> Result<Outcome> {
        let (answered, is_over, mut waits) = (AtomicU64::new(0), AtomicBool::new(false), Vec::new());
        let (started, cpu_before) = (Instant::now(), server.cpu()?);
        let (refusals, longest_delay) = thread::scope(|scope| {
            let watcher = scope.spawn(|| watch(server, &answered, &is_over));
            let refusals = flood(port, self.connections, self.duration, requests, |wait| {
                waits.push(wait);
                answered.fetch_add(self.batch as u64, Relaxed);
            });
            is_over.store(true, Relaxed);
            (refusals, watcher.join().expect("the watcher does not panic"))
        });
        let (refusals, longest_delay, seconds) = (refusals?, longest_delay?, started.elapsed().as_secs_f64());
        let (events, server_cpu, loaded) = (answered.into_inner(), server.cpu()? - cpu_before, server.count_rows()?);
        ensure!(loaded == events && events > 0, "{loaded} rows are there, and {events} events were acknowledged");
        waits.sort();
        let p99 = waits[(waits.len() * 99).div_ceil(100) - 1];
        Ok(Outcome { per_second: events as f64 / seconds, events, p99, refusals, longest_delay, server_cpu })
    }
}

/// Returns when all that was answered is in the table, and gives the longest that an event took from one to the other.
fn watch(server: &Server, answered: &AtomicU64, is_over: &AtomicBool) -> Result<Duration> {
    let request = post("/", &login(server), &format!("SELECT 'rows=', count() FROM {TABLE}"));
    let (mut unseen, mut longest, mut last_look) = (Vec::new(), Duration::ZERO, Instant::now());
    loop {
        thread::sleep(LOOK_INTERVAL);
        let was_over = is_over.load(Relaxed);
        unseen.push((std::mem::replace(&mut last_look, Instant::now()), answered.load(Relaxed)));
        let reply = Connection::open(server.engine.http_port())?.call(&request)?;
        let rows: u64 =
            reply.split("rows=\t").nth(1).and_then(|rest| rest.lines().next()).context("no count")?.parse()?;
        longest = longest.max(unseen[0].0.elapsed());
        unseen.retain(|(_, events)| *events > rows);
        ensure!(longest < Duration::from_secs(300), "acknowledged events do not arrive");
        if was_over && unseen.is_empty() {
            return Ok(longest);
        }
    }
}

fn login(server: &Server) -> String {
    format!("X-ClickHouse-User: {}\r\nX-ClickHouse-Key: {}\r\n", server.engine.user(), server.engine.password())
}

/// Of about 250 bytes each.
fn events() -> impl Iterator<Item = Value> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..DISTINCT_EVENTS).map(move |index| {
        json!({
            "id": format!("{:032x}", random.u128(..)),
            "at": format!("2025-03-01T12:{:02}:{:02}.{:03}Z", index / 60_000, index / 1000 % 60, index % 1000),
            "kind": random.choice(["page_view", "click", "add_to_cart", "purchase"]),
            "user_id": random.u32(..1_000_000),
            "amount": f64::from(random.u32(..100_000)) / 100.0,
            "paid": random.bool(),
            "context": {
                "page": format!("/products/{}", random.u32(..5000)),
                "country": random.choice(["DE", "FR", "JP", "US"]),
                "agent": "Mozilla/5.0 (X11; Linux x86_64)",
            },
        })
    })
}

impl Outcome {
    fn describe(&self) -> String {
        format!(
            "took {:.0} events a second, with a p99 of {:.1} ms and {} refused requests; an event cost {:.1} µs of ClickHouse's CPU",
            self.per_second,
            self.p99.as_secs_f64() * 1000.0,
            self.refusals,
            self.server_cpu.as_secs_f64() * 1e6 / self.events as f64
        )
    }
}
