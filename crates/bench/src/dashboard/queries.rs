//! What the query routes add to ClickHouse's own time.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::milliseconds;
use crate::report::median;
use crate::run::Bench;
use crate::served::Served;

const CALLS_PER_ROUND: u32 = 30;
const IDLE_CALLS_PER_ROUND: u32 = 3;
/// Longer than the server remembers a table.
const IDLE: Duration = Duration::from_millis(1200);
const SUM: &str = "SELECT sum(amount) FROM bench.sales";

pub fn run(bench: &Bench, data_dir: &Path, rows: u64, rounds: u32) -> Result<Vec<String>> {
    bench.server.query(&format!(
        "CREATE TABLE bench.sales ENGINE = ReplacingMergeTree ORDER BY id AS SELECT number AS id, \
         toDateTime64('2024-01-01', 3, 'UTC') + number % 90 * 86400 AS at, concat('shop ', toString(number % 50)) AS shop, \
         toInt32(number % 1000) AS amount FROM numbers({rows})"
    ))?;
    bench.server.wait_until_idle()?;
    let served = Served::start(bench, data_dir)?;
    let engine = &bench.server.engine;
    let direct = |sql: &str| {
        let url = format!("http://127.0.0.1:{}/?final=1&default_format=JSONCompactEachRow", engine.http_port());
        let request = served.agent.post(url).header("x-clickhouse-user", engine.user());
        let mut response = request.header("x-clickhouse-key", engine.password()).send(sql)?;
        let text = response.body_mut().read_to_string()?;
        ensure!(response.status().is_success(), "{sql}: {text}");
        Ok(())
    };
    // In turns, so that both meet the same noise.
    let compare =
        |calls: u32, pause: Duration, request: &dyn Fn(u32) -> (&'static str, Value, String)| -> Result<String> {
            let (mut ours, mut own) = (Vec::new(), Vec::new());
            for call in 0..calls * rounds {
                let (route, body, sql) = request(call);
                std::thread::sleep(pause);
                ours.push(milliseconds(|| served.call(&format!("/api/v1/{route}"), Some(&body)))?);
                std::thread::sleep(pause);
                own.push(milliseconds(|| direct(&sql))?);
            }
            let (ours, own) = (median(ours), median(own));
            Ok(format!("{:.1} ms to {own:.1}", ours - own))
        };

    let mut figures = Vec::new();
    for (route, body, sql) in requests() {
        let added = compare(CALLS_PER_ROUND, Duration::ZERO, &|_| (route, body.clone(), sql.into()))?;
        figures.push(format!("{} {added}", route.trim_start_matches("query/")));
    }
    let sql = |sql: String| ("sql", json!({"query": sql}), sql);
    let unseen = compare(CALLS_PER_ROUND, Duration::ZERO, &|call| sql(format!("{SUM} WHERE id > {call}")))?;
    let idle = compare(IDLE_CALLS_PER_ROUND, IDLE, &|_| sql(SUM.into()))?;
    Ok(vec![format!(
        "queries: on {rows} rows, each route adds this to ClickHouse's own time: {}. SQL that is new each time adds \
         {unseen}, and SQL after an idle second {idle}.",
        figures.join("; ")
    )])
}

fn requests() -> Vec<(&'static str, Value, &'static str)> {
    let (table, metric) = ("bench.sales", json!({"type": "sum", "column": "amount"}));
    let by_shop = "SELECT shop, sum(amount) AS total FROM bench.sales GROUP BY shop ORDER BY total DESC, shop LIMIT 10";
    vec![
        ("sql", json!({"query": SUM}), SUM),
        (
            "query/counter",
            json!({"table": table, "metric": metric, "filter_sql": "shop != 'shop 1'"}),
            "SELECT sum(amount) FROM bench.sales WHERE shop != 'shop 1'",
        ),
        (
            "query/time-series",
            json!({"table": table, "metric": metric, "granularity": "DAY", "time_zone": "Europe/Berlin"}),
            "SELECT toDate(at, 'Europe/Berlin') AS day, sum(amount) FROM bench.sales GROUP BY day",
        ),
        ("query/leaderboard", json!({"table": table, "metric": metric, "dimensions": ["shop"]}), by_shop),
        (
            "query/data-grid",
            json!({"table": table, "columns": ["id", "shop"], "first": 100}),
            "SELECT id, shop FROM bench.sales ORDER BY at DESC, id DESC, shop DESC LIMIT 100",
        ),
        (
            "query/records",
            json!({"table": table, "columns": ["shop"], "unique_ids": ["1", "7"]}),
            "SELECT shop FROM bench.sales WHERE id IN (1, 7)",
        ),
        (
            "query/top-values",
            json!({"table": table, "column_name": "shop"}),
            "SELECT shop FROM bench.sales GROUP BY shop ORDER BY count() DESC, shop LIMIT 10",
        ),
        (
            "query/metric-report",
            json!({"table": table, "metrics": [{"metric": metric}], "dimensions": ["shop"]}),
            by_shop,
        ),
    ]
}
