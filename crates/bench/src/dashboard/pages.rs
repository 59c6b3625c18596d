//! How long the server takes over all that each page asks for.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::milliseconds;
use crate::report::median;
use crate::run::Bench;
use crate::served::Served;

const SYNCS: usize = 500;
const RUNS_EACH: usize = 200;
const LOADS_PER_ROUND: u32 = 10;

/// The calls that each page makes when it opens.
const PAGES: [(&str, &[&str]); 10] = [
    ("overview", &["syncs", "activity"]),
    (
        "a sync",
        &[
            "syncs/sync-250",
            "syncs/sync-250/runs?limit=1",
            "syncs/sync-250/runs?limit=10&log=false",
            "activity?sync=sync-250",
        ],
    ),
    ("new sync", &["sources"]),
    ("pools", &["pools"]),
    ("views", &["views"]),
    ("jobs", &["jobs"]),
    ("SQL", &["destinations", "query/tables"]),
    ("sources", &["sources"]),
    ("destinations", &["destinations"]),
    ("tokens", &["tokens"]),
];

pub fn run(bench: &Bench, data_dir: &Path, rounds: u32) -> Result<Vec<String>> {
    add_syncs(&Served::start(bench, data_dir)?, data_dir)?;
    copy_run(data_dir)?;
    for table in 0..SYNCS {
        bench.server.query(&format!("CREATE TABLE bench.table_{table} AS bench.rows"))?;
    }
    bench.server.wait_until_idle()?;
    let served = Served::start(bench, data_dir)?;
    let runs: Vec<Value> = serde_json::from_str(&served.call("/api/v1/syncs/sync-250/runs?limit=1000", None)?)?;
    ensure!(runs.len() == RUNS_EACH, "a sync has {} runs, not {RUNS_EACH}", runs.len());

    let mut figures = Vec::new();
    for (page, routes) in PAGES {
        let load = || {
            served.call("/", None)?;
            ["tokens"]
                .iter()
                .chain(routes)
                .try_for_each(|route| served.call(&format!("/api/v1/{route}"), None).map(drop))
        };
        let times = (0..LOADS_PER_ROUND * rounds).map(|_| milliseconds(load)).collect::<Result<Vec<_>>>()?;
        let slowest = times.iter().copied().fold(0.0, f64::max);
        figures.push(format!("{page} {:.1} ({slowest:.1})", median(times)));
    }
    Ok(vec![format!(
        "pages: with {SYNCS} syncs and {} runs, a page and all its calls take these milliseconds (at worst): {}.",
        SYNCS * RUNS_EACH,
        figures.join("; ")
    )])
}

/// The first one runs.
fn add_syncs(served: &Served, data_dir: &Path) -> Result<()> {
    let file = data_dir.join("rows.jsonl");
    fs_err::write(&file, "{\"id\": 1, \"name\": \"one\", \"at\": \"2024-01-01T00:00:00Z\"}\n")?;
    served.run_sync("sync-0", &file, None)?;
    (1..SYNCS).try_for_each(|number| served.add_sync(&format!("sync-{number}"), &file, None))
}

/// Real runs would take hours, so the one is copied in the stopped server's records, with a month of activity.
fn copy_run(data_dir: &Path) -> Result<()> {
    let records = rusqlite::Connection::open(data_dir.join("server/records.sqlite"))?;
    let numbers =
        |count: usize| format!("WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {count})");
    let name = format!("'sync-' || (i % {SYNCS})");
    Ok(records.execute_batch(&format!(
        "{} INSERT INTO runs (sync, document, log) SELECT {name}, json_set(document, '$.sync', {name}), log \
         FROM n, (SELECT * FROM runs LIMIT 1) WHERE i > 0;
         {} INSERT OR REPLACE INTO activity SELECT unixepoch() / 3600 - i / {SYNCS}, {name}, 1000 FROM n;",
        numbers(SYNCS * RUNS_EACH),
        numbers(SYNCS * 31 * 24),
    ))?)
}
