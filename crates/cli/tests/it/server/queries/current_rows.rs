//! No query sees a row's older version, or a deleted row.

use serde_json::{Value, json};

use super::Dashboard;
use crate::support::{Server, Site};

/// Row 1 was 10 and is 11; row 2 was deleted; row 3 is 30.
#[track_caller]
fn check(dashboard: &Dashboard, table: &str) {
    let ask = |kind, body| dashboard.ask(kind, table, body);
    let sum = json!({"type": "sum", "column": "n"});
    assert_eq!(ask("counter", json!({"metric": sum}))["value"], "41", "{table}");
    assert_eq!(ask("counter", json!({"metric": {"type": "count"}}))["value"], "2", "{table}");
    assert_eq!(ask("counter", json!({"metric": sum, "filter_sql": "n IN (10, 20)"}))["value"], "0", "{table}");
    let records = ask("records", json!({"columns": ["n"], "unique_ids": ["3", "2", "1"], "destination": "native"}));
    assert_eq!(records["values"], json!([["30"], ["11"]]), "{table}");
    let metrics = json!([{"metric": sum, "filter_sql": "n < 25"}]);
    assert_eq!(
        ask("metric-report", json!({"dimensions": ["id"], "metrics": metrics}))["rows"],
        json!([["1", "11"], ["3", "0"]])
    );
}

#[test]
fn every_layout_shows_its_current_rows() {
    let site = Site::on(Server::cluster(2));
    let event = |place: usize, (op, id, n): (&str, i64, i64)| {
        let (row, source) = (
            json!({"id": id, "n": n}),
            json!({"connector": "postgresql", "table": "t", "lsn": place + 1, "ts_ms": 1000}),
        );
        let (before, after) = if op == "d" { (row, Value::Null) } else { (Value::Null, row) };
        format!("{}\n", json!({"op": op, "before": before, "after": after, "source": source}))
    };
    let changes = [("c", 1, 10), ("c", 2, 20), ("c", 3, 30), ("u", 1, 11), ("d", 2, 20)];
    site.write(
        "changes.jsonl",
        changes.into_iter().enumerate().map(|(place, change)| event(place, change)).collect::<String>(),
    );
    for mode in ["dedup", "history"] {
        let sync = format!("sync changes.jsonl --format debezium --key id --mode {mode} --into {{db}}.{mode}");
        site.run(&sync, 0);
        site.run(&format!("{sync}_spread --cluster shards"), 0);
    }
    let dashboard = Dashboard::open(site, "");
    let Dashboard { site, serve, .. } = &dashboard;
    let columns =
        json!([{"name": "id", "type": "INT64"}, {"name": "n", "type": "INT64"}, {"name": "at", "type": "TIMESTAMP"}]);
    let pool = serve.create("pools", json!({"name": "pool", "columns": columns, "timestamp": "at", "unique_id": "id"}));
    let door = pool["webhook_url"].as_str().unwrap().strip_prefix(&serve.url()).unwrap();
    let at = "2024-01-01T00:00:00Z";
    for (place, (op, id, n)) in changes.into_iter().enumerate() {
        let method = if op == "d" { "DELETE" } else { "POST" };
        serve.send(method, door, &[], json!([{"id": id, "n": n, "at": at}]).to_string()).is(200);
        site.append(
            "rows.jsonl",
            format!("{}\n", json!({"id": id, "n": n, "v": place, "_ab_cdc_deleted_at": (op == "d").then_some(at)})),
        );
    }
    for layout in ["airbyte", "propel"] {
        site.run(
            &format!("sync rows.jsonl --mode dedup --key id --cursor v --layout {layout} --into {{db}}.{layout}"),
            0,
        );
    }
    serve.wait_for("pools/pool", |pool| pool["queued_events"] == 0);
    let series = dashboard.ask("time-series", "pool", json!({"metric": {"type": "count"}, "granularity": "DAY"}));
    assert_eq!((&series["labels"], &series["values"]), (&json!(["2024-01-01T00:00:00.000Z"]), &json!(["2"])));

    for table in ["dedup", "dedup_spread", "history", "history_spread", "history__current", "airbyte", "propel", "pool"]
    {
        check(&dashboard, table);
    }
    assert_eq!(dashboard.sql("SELECT sum(n), count() FROM dedup_spread", json!({})), json!([["41", "2"]]));
    for table in ["dedup", "history__current", "airbyte", "propel", "pool"] {
        let query =
            format!("SELECT sum(a.n), (SELECT count() FROM {table}) FROM {table} AS a JOIN {table} AS b USING id");
        assert_eq!(dashboard.sql(&query, json!({})), json!([["41", "2"]]), "{table}");
    }
}
