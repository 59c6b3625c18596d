//! Every answered event is in its table once, whatever is killed.

use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use chferry_pipeline::failpoint::Failpoint;
use serde_json::json;

use super::hook::{Hook, wait_until_live};
use crate::support::http::Request;
use crate::support::{Serve, Server, Site, seeded, wait_until};

const CLIENTS: u64 = 64;

/// `CHFERRY_TEST_POOL_KILLS` says how often each of the two is killed.
#[test]
fn clients_that_retry_while_both_servers_are_killed() {
    let kills = std::env::var("CHFERRY_TEST_POOL_KILLS").map_or(3, |kills| kills.parse().unwrap());
    let (site, mut random) = (Site::on(Server::private()), seeded("pool kills"));
    let mut server = Serve::start(&site);
    let summing = json!({"table_settings": {"engine": {"type": "SUMMING_MERGE_TREE"}, "order_by": ["client"]}});
    let hooks = [
        Hook::create(&server, "events", &["id INT64!"], json!({})),
        Hook::create(&server, "sums", &["client INT64!", "id INT64!", "one INT64!"], summing),
    ];
    let (port, answers, is_over) = (AtomicU16::new(server.port), AtomicU64::new(0), AtomicBool::new(false));
    let post_until_answered = |client: u64, id: u64| {
        let (headers, target) =
            (vec![("idempotency-key".into(), id.to_string())], hooks[client as usize % 2].path.clone());
        let body = json!({"id": id, "client": client, "one": 1}).to_string().into();
        let request = Request { target, headers, body, ..Request::default() };
        // Whether the rest of a reply arrives or not, its status is the answer.
        while !request.send(port.load(SeqCst)).is_ok_and(|reply| reply.status == 200) {
            std::thread::sleep(Duration::from_millis(100));
        }
    };
    let sent: Vec<Vec<u64>> = std::thread::scope(|scope| {
        let clients = Vec::from_iter((0..CLIENTS).map(|client| {
            let (post_until_answered, answers, is_over) = (&post_until_answered, &answers, &is_over);
            scope.spawn(move || {
                let ids = (client..).step_by(CLIENTS as usize).take_while(|_| !is_over.load(SeqCst));
                Vec::from_iter(ids.inspect(|id| {
                    post_until_answered(client, *id);
                    // As if the answer had been lost.
                    if id % 5 == 0 {
                        post_until_answered(client, *id);
                    }
                    answers.fetch_add(1, SeqCst);
                    std::thread::sleep(Duration::from_millis(150));
                }))
            })
        }));
        let let_events_in = |count: u64| {
            let wanted = answers.load(SeqCst) + count;
            wait_until("more events are answered", || answers.load(SeqCst) >= wanted);
        };
        let let_rows_land = || {
            let count = || site.try_rows("SELECT count() FROM events");
            let before = count();
            wait_until("more rows land", || count().is_ok_and(|now| Ok(now) != before));
        };
        for _ in 0..kills {
            let_rows_land();
            let_events_in(random.u64(1..150));
            server.kill();
            server = Serve::start(&site);
            port.store(server.port, SeqCst);
            let_rows_land();
            let_events_in(random.u64(1..150));
            site.server.kill();
            let_events_in(50);
            site.server.revive();
        }
        is_over.store(true, SeqCst);
        let sent = clients.into_iter().map(|client| client.join().unwrap()).collect();
        hooks.iter().for_each(|hook| hook.wait_until_delivered(&server));
        sent
    });
    site.check_ids("events", sent.iter().step_by(2).flatten().copied());
    let sums = sent.iter().enumerate().skip(1).step_by(2);
    site.check_all(
        "SELECT client, sum(one), sum(id) FROM sums GROUP BY client",
        sums.map(|(client, ids)| format!("{client}|{}|{}", ids.len(), ids.iter().sum::<u64>())),
    );
}

/// A merge leaves no row of such a block to count, so a count alone would have it sent twice.
#[test]
fn a_block_in_doubt_is_not_added_up_twice() {
    let site = Site::new();
    let server = Serve::start(&site);
    let settings = json!({"engine": {"type": "SUMMING_MERGE_TREE", "columns": ["n"]}, "order_by": ["k"]});
    let hook = Hook::create(&server, "sums", &["k STRING!", "n INT64!"], json!({"table_settings": settings}));
    server.create("views", json!({"name": "v", "into": "copies", "sql": "SELECT n FROM sums", "backfill": false}));
    wait_until_live(&server, "v");
    hook.post(json!({"k": "a", "n": 1}));
    hook.wait_until_delivered(&server);
    server.stop();

    let server = Serve::run(site.call("serve --listen 127.0.0.1:0").killed_at(Failpoint::AfterInsert, 1));
    Hook { sender: server.with_token(""), ..hook.clone() }.post(json!([{"k": "a", "n": 10}, {"k": "a", "n": 100}]));
    server.process.wait().killed();
    site.sql("OPTIMIZE TABLE sums FINAL");
    hook.wait_until_delivered(&Serve::start(&site));
    site.check("SELECT (SELECT sum(n) FROM sums), (SELECT sum(n) FROM copies)", &["111|111"]);
}
