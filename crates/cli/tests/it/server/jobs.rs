//! Deletes, updates and new columns, on the tables of pools and of syncs.

use serde_json::{Value, json};

use super::hook::{Hook, wait_for_job};
use crate::support::{Api, Serve, Site};

#[track_caller]
fn run(api: &Api, job: Value) -> Value {
    wait_for_job(api, &api.create("jobs", job))
}

fn delete(table: &str, filter: &str) -> Value {
    json!({"kind": "delete", "table": table, "filter_sql": filter})
}

fn update(table: &str, filter: &str, column: &str, expression: &str) -> Value {
    json!({"kind": "update", "table": table, "filter_sql": filter, "set": [{"column": column, "expression": expression}]})
}

fn add_column(table: &str, column: Value) -> Value {
    json!({"kind": "add_column", "table": table, "column": column})
}

#[test]
fn jobs_on_a_pool_cover_its_queue_and_happen_once() {
    let site = Site::new().proxied();
    let server = Serve::start(&site);
    let hook = Hook::create(&server, "events", &["id INT64!", "n INT8!"], json!({"unique_id": "id"}));
    let event = |id: u64, n: u64| json!({"id": id, "n": n, "more": {"at": 1_700_000_000_123i64, "count": id * 100, "text": "é\"'"}});

    let insert = site.proxy().hold(1, |request| request.inserts_rows());
    hook.post(json!([event(1, 0), event(2, 0), event(3, 1), event(4, 1)]));
    let insert = insert.wait();
    hook.post(json!([event(3, 0), event(2, 1)]));
    let queued = server.create("jobs", delete("events", "n = 1"));
    hook.post(event(5, 1));
    insert.let_through();
    assert_eq!(wait_for_job(&server, &queued)["rows"], 2);
    hook.wait_until_delivered(&server);
    site.check_ids("events FINAL", [1, 3, 5]);

    let mut dry = delete("events", "n = 0");
    dry["dry_run"] = true.into();
    assert_eq!(run(&server, dry)["rows"], 2);
    let refuses = |job: Value, field| server.post("jobs", job).refuses(field);
    refuses(json!({"kind": "delete", "table": "events"}), "filter_sql");
    refuses(json!({"kind": "delete", "table": "events", "filters": []}), "filters");
    for filter in ["", " ", "1) OR (1", "missing = 1"] {
        refuses(delete("events", filter), "filter_sql");
    }
    for table in ["missing", "_chferry_state"] {
        refuses(delete(table, "true"), "table");
    }
    refuses(update("events", "true", "id", "1"), "set[0].column");
    refuses(update("events", "true", "n", "missing"), "set[0].expression");
    refuses(add_column("events", json!({"name": "n", "type": "STRING"})), "column.name");
    refuses(add_column("events", json!({"name": "x", "type": "String) --"})), "column.type");
    let overflow = server.create("jobs", update("events", "true", "n", "id * 100"));
    server.wait_for(&format!("jobs/{}", overflow["id"].as_str().unwrap()), |job| job["status"] == "FAILED");

    // ClickHouse gets the statement, but the server never hears of it.
    let statement = site.proxy().hold(1, |request| request.sql().contains(" UPDATE "));
    let increment = server.create("jobs", update("events", "id < 5", "n", "n + 1"));
    let statement = statement.wait();
    server.kill();
    statement.let_through();
    site.wait_for("SELECT sum(n) FROM events FINAL", &["3"]);
    let server = Serve::start(&site);
    assert_eq!(wait_for_job(&server, &increment)["rows"], 2);
    site.check("SELECT id, n FROM events FINAL ORDER BY id", &["1|1", "3|1", "5|1"]);

    run(&server, add_column("events", json!({"name": "count", "type": "INT8", "json_property": "more.count"})));
    let mut columns = server.get("pools/events").is(200)["columns"].as_array().unwrap().clone();
    columns.extend(
        [("at", "TIMESTAMP"), ("text", "STRING")]
            .map(|(name, kind)| json!({"name": name, "type": kind, "json_property": format!("more.{name}")})),
    );
    server.patch("pools/events", json!({"columns": columns})).is(200);
    let hook = Hook { sender: server.with_token(""), ..hook };
    assert_eq!(hook.post(json!([event(0, 0), event(6, 0)])), [200, 400]);
    wait_for_job(&server, &server.get("jobs").is(200)[0]);
    hook.wait_until_delivered(&server);
    site.check("SELECT id, count FROM events FINAL ORDER BY id", &["0|0", "1|100", "3|NULL", "5|NULL"]);
    site.check("SELECT DISTINCT at, text FROM events FINAL", &["2023-11-14 22:13:20.123|é\"'"]);
    site.check_tables(&["events"]);
    server.delete(&format!("jobs/{}", queued["id"].as_str().unwrap())).is(204);
}

#[test]
fn jobs_on_synced_tables_bring_no_old_version_back() {
    let site = Site::new();
    let server = Serve::start(&site);
    let sync = |mode: &str| site.run(&format!("sync rows.jsonl --into {{db}}.{mode} --mode {mode} --key id"), 0);
    site.write("rows.jsonl", "{\"id\":1,\"s\":\"old\"}\n{\"id\":2,\"s\":\"bad\"}\n{\"id\":3,\"s\":\"ok\"}\n");
    site.append("rows.jsonl", "{\"id\":1,\"s\":\"bad\"}\n{\"id\":2,\"s\":\"new\"}\n");
    for mode in ["dedup", "history"] {
        sync(mode);
        let filters = json!([{"column": "s", "operator": "EQUALS", "value": "bad"}]);
        run(&server, json!({"kind": "delete", "table": mode, "filters": filters}));
        run(&server, update(mode, "id = 3", "s", "concat(s, '!')"));
        run(&server, add_column(mode, json!({"name": "price", "type": "Decimal(9, 2)"})));
        site.check(&format!("SELECT id, s, price FROM {mode}__current ORDER BY id"), &["2|new|NULL", "3|ok!|NULL"]);
        server.post("jobs", delete(&format!("{mode}__current"), "true")).refuses("table");
    }
    site.check_ids("history", [2, 3]);
    site.append("rows.jsonl", "{\"id\":4,\"price\":1.5}\n");
    sync("dedup");
    site.check("SELECT price FROM dedup__current WHERE id = 4", &["1.5"]);
}
