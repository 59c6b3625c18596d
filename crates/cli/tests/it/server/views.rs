//! Views: the recipes of the docs, backfills under writers, and rebuilds.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use chferry_core::Stop;
use chferry_pipeline::failpoint::Failpoint;
use serde_json::{Value, json};

use super::hook::{Hook, wait_until_live};
use crate::support::{Fault, Serve, Site, numbered, wait_until};

fn lines(ids: std::ops::Range<u64>) -> String {
    numbered(ids).join("\n") + "\n"
}

fn counting(name: &str, source: &str) -> Value {
    let settings = json!({"engine": {"type": "SUMMING_MERGE_TREE"}, "order_by": ["k"]});
    let sql = format!(
        "SELECT assumeNotNull(id % 3) AS k, count() AS n, sum(assumeNotNull(id)) AS total FROM {source} GROUP BY k"
    );
    json!({"name": name, "into": name, "sql": sql, "table_settings": settings})
}

#[track_caller]
fn check_counts(site: &Site, view: &str, ids: std::ops::Range<u64>) {
    site.check(
        &format!("SELECT sum(n), sum(total) FROM {view}"),
        &[&format!("{}|{}", ids.clone().count(), ids.sum::<u64>())],
    );
}

#[test]
fn every_recipe_of_the_docs_gives_its_result() {
    let site = Site::new();
    let page = include_str!("../../../../../docs/views.md").replace("shop.", &format!("{}.", site.database));
    let blocks = |text: &str| {
        Vec::from_iter(text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap().1.to_owned()))
    };
    let sections = Vec::from_iter(page.split_once("## Recipes").unwrap().1.split("\n### ").map(blocks));
    let recipes = Vec::from_iter(sections[1..].iter().map(|blocks| blocks.last_chunk::<4>().unwrap()));
    assert_eq!(recipes.len(), 9);

    let server = Serve::start(&site);
    site.sql("CREATE TABLE countries ENGINE = Log AS SELECT 'FR' AS code, 'France' AS name");
    let orders = Hook::create(
        &server,
        "orders",
        &["id STRING!", "at TIMESTAMP!", "country STRING!", "amount DOUBLE!"],
        json!({}),
    );
    let feeds = [(orders, &sections[0][0]), (Hook::create(&server, "changes", &[], json!({})), &sections[9][0])];
    let post = |skip, take| {
        for (hook, events) in &feeds {
            assert!(
                hook.post(Vec::from_iter(events.lines().skip(skip).take(take)).join("\n"))
                    .iter()
                    .all(|status| *status == 200)
            );
        }
        feeds.iter().for_each(|(hook, _)| hook.wait_until_delivered(&server));
    };
    post(0, 3);
    for [sql, fields, ..] in &recipes {
        let mut view: Value = serde_json::from_str(fields).unwrap();
        view["sql"] = sql.as_str().into();
        wait_until_live(&server, server.create("views", view)["name"].as_str().unwrap());
    }
    post(3, 100);
    for [.., query, result] in recipes {
        site.check(query, &Vec::from_iter(result.lines()));
    }

    let refuses = |sql: &str, into: &str, field| {
        server.post("views", json!({"name": "v", "sql": sql, "into": into})).refuses(field)
    };
    refuses("SELECT missing FROM orders", "t", "sql");
    refuses("SELECT id FROM orders; DROP TABLE orders", "t", "sql");
    refuses("SELECT 1 AS one", "t", "sql");
    refuses("SELECT id, NULL AS nothing FROM orders", "t", "sql");
    refuses("SELECT id FROM latest AS l FINAL", "t", "sql");
    refuses("SELECT id FROM orders WHERE id = {id:String}", "t", "sql");
    refuses("SELECT id AS other FROM orders", "large", "sql");
    refuses("SELECT id FROM large", "orders", "into");

    // A view that throws holds the pool's events up, and loses none.
    let sql = "SELECT toInt64(id) AS n FROM orders";
    server.create("views", json!({"name": "throws", "into": "numbers", "sql": sql, "backfill": false}));
    feeds[0].0.post(json!({"id": "x", "at": 0, "country": "US", "amount": 50}));
    server.wait_for("pools/orders", |pool| pool["error"].as_str().is_some_and(|error| error.contains("throws")));
    server.delete("views/throws").is(204);
    feeds[0].0.wait_until_delivered(&server);
    for table in ["orders", "large", "dues"] {
        site.check(&format!("SELECT count() FROM {table} WHERE id = 'x'"), &["1"]);
    }
    server.delete("views/large").is(204);
    // Its rows stay, and a backfill under another name would repeat them.
    refuses("SELECT id FROM orders", "large", "into");
    server.delete("views/lines?drop_data=true").is(204);
    site.check(
        "SELECT name FROM system.tables WHERE database = currentDatabase() AND match(name, 'large|lines|__')",
        &["large"],
    );
}

#[test]
fn a_backfill_meets_writers_and_a_kill_with_no_gap_and_no_double() {
    let site = Site::new().proxied();
    let server = Serve::start(&site);
    let hook = Hook::create(&server, "events", &["id INT64!"], json!({}));
    site.write("log.jsonl", lines(0..10));
    let follower = site.call("sync log.jsonl --follow --mode append --flush-every 100ms").start();
    site.wait_for("SELECT count() FROM log", &["10"]);
    hook.post(lines(0..10));
    site.sql("CREATE TABLE own (id Int64) ENGINE = MergeTree ORDER BY id AS SELECT 1000000");

    let is_over = AtomicBool::new(false);
    let fill = site
        .proxy()
        .hold(1, |request| request.sql().starts_with("INSERT INTO") && request.sql().contains("_of_log__backfill"));
    let (end, fill) = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut next = 10;
            while !is_over.load(SeqCst) {
                hook.post(lines(next..next + 5));
                site.append("log.jsonl", lines(next..next + 5));
                next += 5;
                std::thread::sleep(std::time::Duration::from_millis(15));
            }
            next
        });
        let views = [
            counting("of_events", "events"),
            counting("of_log", "log"),
            json!({"name": "copy", "into": "copy", "sql": "SELECT id FROM events"}),
            counting("of_copy", "copy"),
            json!({"name": "own", "into": "own", "sql": "SELECT id FROM events"}),
            json!({"name": "last", "into": "last", "unique_id": "k", "sql": "SELECT id % 2 AS k, id FROM events"}),
        ];
        views.into_iter().for_each(|view| _ = server.create("views", view));
        for view in ["of_events", "copy", "of_copy", "own", "last"] {
            wait_until_live(&server, view);
        }
        let fill = fill.wait();
        is_over.store(true, SeqCst);
        (writer.join().unwrap(), fill)
    });
    assert_eq!(server.get("views/of_log").is(200)["status"], "building");
    server.kill();
    fill.let_through();
    site.append("log.jsonl", lines(end..end + 7));

    let server = Serve::start(&site);
    wait_until_live(&server, "of_log");
    hook.wait_until_delivered(&server);
    site.wait_for("SELECT count() FROM log", &[&(end + 7).to_string()]);
    follower.end_with(libc::SIGTERM).exited(0);
    check_counts(&site, "of_log", 0..end + 7);
    for view in ["of_events", "of_copy"] {
        check_counts(&site, view, 0..end);
    }
    site.check_ids("own", (0..end).chain([1_000_000]));
    site.check_ids("last FINAL", end - 2..end);
    let leftovers = "match(name, 'snapshot|backfill|rebuild') OR position(create_table_query, '__hold') > 0";
    site.check(&format!("SELECT name FROM system.tables WHERE database = currentDatabase() AND ({leftovers})"), &[]);
}

#[test]
fn a_backfill_into_a_new_table_refuses_no_other_writer() {
    let site = Site::new();
    site.sql("CREATE TABLE theirs (id Int64) ENGINE = MergeTree ORDER BY id AS SELECT 0");
    let server = Serve::start(&site);
    let (next, is_over) = (AtomicU64::new(1), Stop::default());
    std::thread::scope(|scope| {
        let _ending = is_over.on_drop();
        for _ in 0..2 {
            scope.spawn(|| {
                while !is_over.wait(std::time::Duration::from_millis(15)) {
                    site.sql(&format!(
                        "INSERT INTO theirs SETTINGS async_insert = 0 VALUES ({})",
                        next.fetch_add(1, SeqCst)
                    ));
                }
            });
        }
        server.create("views", counting("sums", "theirs"));
        wait_until_live(&server, "sums");
    });
    check_counts(&site, "sums", 0..next.into_inner());
}

#[test]
fn views_follow_a_source_that_is_overwritten_or_undone() {
    let site = Site::new();
    site.write("all.jsonl", lines(0..10));
    site.run("sync all.jsonl", 0);
    site.write("log.jsonl", lines(0..10));
    site.run("sync log.jsonl --mode append", 0);
    site.sql("CREATE TABLE empty (id Float64) ENGINE = MergeTree ORDER BY id");
    site.sql("CREATE TABLE filled (id Float64) ENGINE = MergeTree ORDER BY id AS SELECT 99");
    let server = Serve::start(&site);
    let plain = |name: &str| json!({"name": name, "into": name, "sql": "SELECT id FROM `all`"});
    let refreshed = json!({"name": "total", "into": "total", "sql": "SELECT count() AS n FROM `all`", "refresh": "1s"});
    for view in [
        plain("copy"),
        plain("empty"),
        plain("filled"),
        counting("of_copy", "copy"),
        counting("of_log", "log"),
        refreshed,
    ] {
        wait_until_live(&server, server.create("views", view)["name"].as_str().unwrap());
    }
    site.check("SELECT n FROM total", &["10"]);
    server.stop();

    // The run after a crash finishes the rebuild, although it finds nothing new in its file.
    site.write("all.jsonl", lines(100..112));
    site.call("sync all.jsonl").killed_at(Failpoint::AfterSwap, 1).run().killed();
    site.run("sync all.jsonl", 3).says("cannot be rebuilt");
    for table in ["copy", "empty"] {
        site.check_ids(table, 100..112);
    }
    check_counts(&site, "of_copy", 100..112);
    site.check_ids("filled", (0..10).chain([99]));

    site.append("log.jsonl", lines(10..20));
    site.call("sync log.jsonl").short_lease().killed_at(Failpoint::AfterInsert, 1).run().killed();
    std::fs::remove_dir_all(site.path("data/outbox")).unwrap();
    site.run("sync log.jsonl", 0);
    check_counts(&site, "of_log", 0..20);

    // This block has landed and will be sent again, after new views have read it.
    let server = Serve::start(&site);
    server.create("views", json!({"name": "relay", "into": "relay", "sql": "SELECT id FROM log"}));
    wait_until_live(&server, "relay");
    // Else the relay is rebuilt too, which would hide a fault behind it.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    site.append("log.jsonl", lines(20..30));
    site.call("sync log.jsonl").killed_at(Failpoint::AfterInsert, 1).run().killed();
    for (view, source) in [("late", "log"), ("later", "relay")] {
        server.create("views", counting(view, source));
        wait_until_live(&server, view);
    }
    site.run("sync log.jsonl", 0);
    for view in ["of_log", "late", "later"] {
        check_counts(&site, view, 0..30);
    }

    server.wait_for("views/filled", |view| view["status"] == "failed");
    site.wait_for("SELECT n FROM total", &["12"]);
    for view in ["of_copy", "filled"] {
        server.delete(&format!("views/{view}")).is(204);
    }
    site.write("all.jsonl", lines(100..111) + "{\"id\":0.5}\n");
    site.run("sync all.jsonl", 0);
    wait_until("the copy has the wider type", || site.sql("SELECT min(id) FROM copy") == ["0.5"]);
}

#[test]
fn a_rebuild_does_not_overlook_rows_that_are_undone_meanwhile() {
    let site = Site::new().proxied();
    site.write("log.jsonl", lines(0..10));
    site.run("sync log.jsonl --mode append", 0);
    site.append("log.jsonl", lines(10..20));
    site.call("sync log.jsonl").short_lease().killed_at(Failpoint::AfterInsert, 1).run().killed();
    std::fs::remove_dir_all(site.path("data/outbox")).unwrap();
    site.write("log.jsonl", lines(0..10));

    // Such a table is filled by a rebuild, which is held just before it says that it is done.
    let server = Serve::start(&site);
    let done = site.proxy().hold(1, |request| request.sql().contains(r#""state":"live""#));
    server.create(
        "views",
        json!({"name": "copy", "into": "copy", "unique_id": "id", "sql": "SELECT assumeNotNull(id) AS id FROM log"}),
    );
    let done = done.wait();
    let mend = site.proxy().hold(1, |request| request.sql().contains(r#""state":"stale""#));
    let (sync, mend) = (site.call("sync log.jsonl").start(), mend.wait());
    drop(sync);
    mend.spoil(Fault::Refuse);
    done.let_through();
    site.wait_for("SELECT count() FROM copy", &["10"]);
    site.wait_for("SHOW TABLES LIKE '%doubt%'", &[]);
}
