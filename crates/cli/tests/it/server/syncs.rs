//! Runs, schedules and what the server says of them.

use std::sync::{Arc, Mutex};

use chferry_pipeline::failpoint::Failpoint;
use serde_json::{Value, json};

use crate::support::http::{Listener, Reply};
use crate::support::{Fault, Serve, Site, numbered, wait_until};

fn lines(ids: impl IntoIterator<Item = u64>) -> String {
    numbered(ids).join("\n") + "\n"
}

/// Asks for `action`, and gives the run when it has ended.
pub fn run(server: &Serve, sync: &str, action: &str, body: Value) -> Value {
    let id = &server.post(&format!("syncs/{sync}/{action}"), body).is(202)["id"];
    server.wait_for(&format!("syncs/{sync}/runs/{id}"), |run| run["status"] != "running")
}

#[test]
fn a_sync_is_checked_run_changed_and_deleted() {
    let site = Site::new();
    site.write("orders.csv", "id;amount\n1;5\n2;7\n");
    let (server, mute) = (Serve::start(&site), Listener::start(|_| None));
    server.create("sources", json!({"name": "orders", "url": "orders.csv"}));
    let columns = &server.post("sources/orders/discover", json!({})).is(200)["streams"][0]["columns"];
    assert_eq!(columns[1], json!({"name": "amount", "type": "Nullable(Int64)"}));
    let checked = server.post("check", json!({"source": {"url": "orders.csv"}, "mode": "append"})).is(200);
    assert_eq!((&checked["ok"], &checked["modes"]), (&json!(true), &json!(["append"])), "{checked}");
    let checked = server
        .post("check", json!({"source": {"url": "no.csv"}, "destination": {"host": "127.0.0.1", "port": mute.port}}));
    assert_eq!(checked.is(200)["ok"], false);

    let sync = json!({"name": "it's", "source": "orders", "mode": "dedup", "key": "id", "types": ["amount=UInt8"]});
    let created = server.create("syncs", sync);
    assert_eq!(
        [&created["key"], &created["state"], &created["next_run_at"]],
        [&json!(["id"]), &json!("idle"), &Value::Null]
    );
    let first = run(&server, "it's", "run", json!({}));
    assert_eq!(
        [&first["status"], &first["rows"], &first["trigger"]],
        [&json!("succeeded"), &json!(2), &json!("manual")]
    );
    assert!(first["log"].to_string().contains("CREATE TABLE"), "{first}");
    site.check("SELECT id, amount, toTypeName(amount) FROM orders__current ORDER BY id", &["1|5|UInt8", "2|7|UInt8"]);

    site.append("orders.csv", "3;many\n;4\n");
    let second = run(&server, "it's", "run", json!({}));
    assert_eq!([&second["rows"], &second["rescued"], &second["rejected"]], [1, 1, 1], "{second}");
    assert_eq!(server.get("syncs/it's/rescued").is(200)[0]["rows"][0]["__rescued"], r#"{"amount":"many"}"#);
    assert!(server.get("syncs/it's/rejected").is(200)[0]["rows"][0]["record"].as_str().unwrap().contains('4'));
    assert_eq!(
        server
            .get("activity?hours=2")
            .is(200)
            .as_array()
            .unwrap()
            .iter()
            .map(|hour| hour["rows"].as_u64().unwrap())
            .sum::<u64>(),
        3
    );
    let metrics = server.get("/metrics").text;
    for line in ["rows_total{sync=\"it's\"} 3", "rescued_values_total{sync=\"it's\"} 1", "lag_seconds{sync=\"it's\"} "]
    {
        assert!(metrics.contains(&format!("chferry_sync_{line}")), "{metrics}");
    }

    site.write("orders.csv", "id;amount\n9;1\n");
    assert_eq!(run(&server, "it's", "resync", json!({}))["status"], "succeeded");
    site.check_ids("orders__current", [9]);
    let older = server.get(&format!("syncs/it's/runs?limit=1&log=false&before={}", second["id"])).is(200);
    assert_eq!([&older[0]["id"], &older[0]["log"]], [&first["id"], &json!([])]);

    assert!(server.delete("sources/orders").is(409)["detail"].as_str().unwrap().contains("it's"));
    server.create("syncs", json!({"name": "copy", "source": "orders", "into": format!("{}.copy", site.database)}));
    run(&server, "copy", "run", json!({}));
    server.delete("syncs/copy").is(204);
    server.delete("syncs/it's?drop_data=true").is(204);
    site.check_tables(&["copy"]);
    server.get("syncs/it's/runs").is(404);
}

fn listen_for_notices() -> (Listener, Arc<Mutex<Vec<String>>>) {
    let events = Arc::new(Mutex::new(Vec::new()));
    let heard = events.clone();
    let hook = Listener::start(move |request| {
        let event: Value = serde_json::from_slice(&request.body).unwrap();
        heard.lock().unwrap().push(format!("{} {}", event["sync"], event["event"]).replace('"', ""));
        Some(Reply::ok("content-type", "text/plain", ""))
    });
    (hook, events)
}

#[test]
fn a_continuous_sync_tells_of_an_outage_and_of_its_end() {
    let (site, (hook, events)) = (Site::new().proxied(), listen_for_notices());
    site.write("live.jsonl", lines(0..3));
    let server = Serve::start(&site);
    server.create("sources", json!({"name": "live", "url": "live.jsonl"}));
    let notify_url = format!("http://127.0.0.1:{}/", hook.port);
    server
        .create("syncs", json!({"name": "live", "source": "live", "schedule": "continuous", "notify_url": notify_url}));
    server.wait_for("syncs/live", |sync| sync["lag_seconds"].is_number());
    let _refused = site.proxy().spoil(|_| Some(Fault::Refuse));
    site.append("live.jsonl", lines(3..5));
    wait_until("the outage is told", || *events.lock().unwrap() == ["live failed"]);
    site.proxy().spoil(|_| None);
    wait_until("its end is told", || *events.lock().unwrap() == ["live failed", "live recovered"]);
    site.check_ids("live", 0..5);
}

#[test]
fn schedules_outlive_a_crash_and_a_failing_sync_disturbs_no_other() {
    let site = Site::new();
    let (hook, events) = listen_for_notices();
    site.write("timed.jsonl", lines(0..3));
    site.write("live.jsonl", lines(0..3));
    let server = Serve::start(&site);
    let notify_url = format!("http://127.0.0.1:{}/hook-secret", hook.port);
    for (name, schedule) in
        [("timed", "* * * * * * Europe/Paris"), ("live", "continuous"), ("late", "1s"), ("rare", "0 0 1 1 *")]
    {
        server.create("sources", json!({"name": name, "url": format!("{name}.jsonl")}));
        let sync =
            json!({"name": name, "source": name, "schedule": schedule, "mode": "append", "notify_url": notify_url});
        server.create("syncs", sync);
    }
    let failing =
        server.wait_for("syncs/late", |sync| sync["state"] == "failed" && sync["failures"].as_u64() > Some(1));
    assert!(failing["last_run"]["error"]["message"].as_str().unwrap().contains("late.jsonl"), "{failing}");
    site.write("late.jsonl", lines(0..1));
    server.wait_for("syncs/late", |sync| sync["failures"] == 0);
    server.post("syncs/late/pause", json!({})).is(200);
    wait_until("both events are told", || *events.lock().unwrap() == ["late failed", "late recovered"]);
    server.wait_for("syncs/live", |sync| sync["lag_seconds"].is_number() && sync["last_run"]["rows"] == 3);
    server.post("syncs/live/run", json!({})).is(409);
    let rare = server.get("syncs/rare").is(200);
    server.kill().never_says("hook-secret");

    for file in ["timed.jsonl", "live.jsonl"] {
        site.append(file, lines(3..5));
    }
    let server = Serve::start(&site);
    assert_eq!(server.get("syncs/rare").is(200), rare);
    assert_eq!(server.get("syncs/late").is(200)["paused"], true);
    for table in ["timed", "live"] {
        site.wait_for(&format!("SELECT count(), uniqExact(id) FROM {table}"), &["5|5"]);
    }
    server.post("syncs/timed/pause", json!({})).is(200);
    let statuses = |runs: &Value| Vec::from_iter(runs.as_array().unwrap().iter().map(|run| run["status"].clone()));
    assert_eq!(statuses(&server.get("syncs/live/runs").is(200)), ["running", "failed"]);

    server.post("syncs/live/pause", json!({})).is(200);
    server.wait_for("syncs/live", |sync| sync["state"] == "paused");
    site.append("live.jsonl", lines(5..6));
    server.post("syncs/live/resume", json!({})).is(200);
    site.wait_for("SELECT count() FROM live", &["6"]);
    server.post("syncs/live/resync", json!({"replace": true})).is(202);
    server.wait_for("syncs/live", |sync| sync["last_run"]["trigger"] == "resync" && sync["last_run"]["rows"] == 6);
    server.post("syncs/live/cancel", json!({})).is(200);
    server.wait_for("syncs/live/runs", |runs| statuses(runs)[..3] == ["cancelled"; 3]);
    site.check_ids("live", 0..6);
    server.stop();
}

#[test]
fn runs_share_one_memory_budget() {
    let site = Site::new();
    site.write("rows.jsonl", lines(0..3));
    let server = Serve::run(site.call("serve --listen 127.0.0.1:0 --memory 32MB"));
    server.create("sources", json!({"name": "rows", "url": "rows.jsonl"}));
    let sync = |name: &str, schedule: &str, memory: &str| {
        let into = format!("{}.{name}", site.database);
        json!({"name": name, "source": "rows", "into": into, "schedule": schedule, "memory": memory})
    };
    server.post("syncs", sync("greedy", "1h", "64MB")).refuses("memory");
    server.create("syncs", sync("holder", "continuous", "24MB"));
    site.wait_for("SELECT count() FROM holder", &["3"]);
    server.create("syncs", sync("waiter", "1h", "16MB"));
    server.wait_for("syncs/waiter", |sync| sync["state"] == "queued");
    server.delete("syncs/holder").is(204);
    server
        .wait_for("syncs/waiter", |sync| sync["last_run"]["status"] == "succeeded" && sync["next_run_at"].is_string());
    site.check_ids("waiter", 0..3);
}

#[test]
fn an_early_continuous_run_gives_up_memory_for_later_ones() {
    let site = Site::new();
    site.write("rows.jsonl", lines(0..3));
    // Six of the smallest shares, and the first sync starts with more than one.
    let server = Serve::run(site.call("serve --listen 127.0.0.1:0 --memory 96MB"));
    server.create("sources", json!({"name": "rows", "url": "rows.jsonl"}));
    for name in ["a", "b", "c", "d", "e", "f"] {
        let into = format!("{}.{name}", site.database);
        server.create("syncs", json!({"name": name, "source": "rows", "into": into, "schedule": "continuous"}));
        site.wait_for(&format!("SELECT count() FROM {name}"), &["3"]);
    }
    site.append("rows.jsonl", lines(3..4));
    site.wait_for("SELECT count(), uniqExact(_table, id) FROM merge('^[a-f]$')", &["24|24"]);
    assert!(server.get("syncs/a/runs").text.contains("a smaller share"));
}

#[test]
fn a_panic_fails_one_run_and_not_the_server() {
    for place in [Failpoint::StagingCreated, Failpoint::BeforeInsert] {
        let site = Site::new();
        site.write("rows.jsonl", lines(0..3));
        let call = site.call("serve --listen 127.0.0.1:0").env("RUST_BACKTRACE", "0");
        let server = Serve::run(call.failpoint(format!("{place:?}:1:panic")));
        server.create("sources", json!({"name": "rows", "url": "rows.jsonl"}));
        server.create("syncs", json!({"name": "rows", "source": "rows"}));
        assert_eq!(run(&server, "rows", "run", json!({}))["error"]["message"], "the run met a fault in chferry");
        assert_eq!(run(&server, "rows", "run", json!({}))["status"], "succeeded");
        site.check_ids("rows", 0..3);
    }
}

#[test]
fn a_lone_sync_serves_the_same_metrics() {
    let site = Site::new();
    site.write("rows.jsonl", lines(0..3));
    let sync = site.call("sync rows.jsonl --follow --name rows --metrics-listen 127.0.0.1:0 --verbose").start();
    sync.wait_until_it_says("Following");
    let said = sync.said();
    let port = said.split("metrics on 127.0.0.1:").nth(1).and_then(|rest| rest.lines().next()?.parse().ok()).unwrap();
    let api = crate::support::Api { port, token: String::new() };
    let wanted = ["chferry_sync_rows_total{sync=\"rows\"} 3", "chferry_sync_lag_seconds{sync=\"rows\"}"];
    wait_until("the rows are counted", || wanted.iter().all(|line| api.get("/metrics").text.contains(line)));
    sync.end_with(libc::SIGTERM).exited(0);
}
