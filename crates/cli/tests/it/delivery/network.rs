//! Requests that are lost, answers that are lost, and answers that lie.

use std::collections::HashSet;
use std::time::Duration;

use super::drill::{Drill, Scenario, Twist};
use crate::support::http::Request;
use crate::support::{Fault, Feed, Site, Via, for_each, numbered};

/// Of the requests that `picks` accepts, spoils each block once, each kind of statement once, and every second write
/// of the state.
fn check(drill: &mut Drill, twist: Twist, fault: Fault, picks: fn(&Request) -> bool) {
    println!("== {fault:?}");
    drill.load(twist);
    let (mut state_writes, mut seen) = (0, HashSet::new());
    let spoiled = drill.proxy().spoil(move |request| {
        let is_due = if !picks(request) {
            false
        } else if request.writes_state() {
            state_writes += 1;
            state_writes % 2 == 1
        } else if request.inserts_block() {
            // A block ends with its number.
            seen.insert(request.body[request.body.len() - 32..].to_vec())
        } else {
            seen.insert(request.sql().bytes().filter(|byte| !byte.is_ascii_digit()).collect())
        };
        is_due.then_some(fault)
    });
    drill.call().exits(3);
    assert!(spoiled.try_recv().is_ok(), "no request was spoiled");
    drill.proxy().spoil(|_| None);
    drill.check_landed();
}

fn survives_lost_requests_and_replies(scenario: Scenario) {
    let mut drill = Drill::new(scenario);
    check(&mut drill, Twist::None, Fault::LoseReply, Request::inserts_block);
    check(&mut drill, Twist::NewField, Fault::LoseReply, |request| !request.inserts_block());
    check(&mut drill, Twist::NewField, Fault::Refuse, |_| true);
    drill.check_nothing_is_new();
}

super::for_every_scenario!([survives_lost_requests_and_replies]);

fn an_exception_header_is_no_acknowledgement(scenario: Scenario) {
    let mut drill = Drill::new(scenario);
    check(&mut drill, Twist::None, Fault::ExceptionHeader(209), |request| request.sql().starts_with("INSERT"));
}

fn a_kill_with_a_reply_outstanding_repeats_nothing(scenario: Scenario) {
    let mut drill = Drill::new(scenario);
    drill.load(Twist::None);
    let trap = drill.proxy().hold(2, Request::inserts_rows);
    let running = drill.call().start();
    let held = trap.wait();
    assert_eq!(held.request.send(drill.server.port()).unwrap().status, 200);
    running.end_with(libc::SIGKILL).killed();
    drill.finish();
}

fn an_insert_that_arrives_after_its_retry_repeats_nothing(scenario: Scenario) {
    let mut drill = Drill::new(scenario);
    drill.load(Twist::None);
    let trap = drill.proxy().hold(1, Request::inserts_rows);
    let running = drill.call().start();
    let late = trap.wait().spoil(Fault::Refuse);
    running.wait().exited(3);
    // A server that refuses it may hang up before it has read it all.
    let _ = late.send(drill.server.port());
    drill.check_landed();
}

fn an_insert_that_arrives_after_a_restart_repeats_nothing(scenario: Scenario) {
    let mut drill = Drill::new(scenario);
    for loses_outbox in [false, true] {
        drill.load(Twist::None);
        let trap = drill.proxy().hold(1, Request::inserts_rows);
        let running = drill.call().start();
        let held = trap.wait();
        running.end_with(libc::SIGKILL).killed();
        if loses_outbox {
            drill.lose_outbox();
            drill.finish_without_outbox();
        } else {
            drill.finish();
        }
        held.let_through();
        drill.proxy().wait_until_idle();
        drill.check_landed();
    }
}

/// What a server leaves that dies between writing a block's token and its part.
fn a_token_kept_without_its_rows_loses_nothing(scenario: Scenario) {
    let mut drill = Drill::new(scenario);
    for is_killed in [false, true] {
        drill.load(Twist::None);
        let trap = drill.proxy().hold(1, Request::inserts_rows);
        let running = drill.call().start();
        let held = trap.wait();
        let (table, token) = (held.request.sql().split(' ').nth(2).unwrap(), held.request.token());
        drill.sql(&format!("INSERT INTO {table} (id) SETTINGS insert_deduplication_token = '{token}' VALUES (-1)"));
        drill.sql(&format!("ALTER TABLE {table} DELETE WHERE id = -1"));
        if is_killed {
            running.end_with(libc::SIGKILL).killed();
            drill.finish();
        } else {
            held.spoil(Fault::Refuse);
            drill.check_finished(&running.wait());
        }
    }
}

mod one_block {
    use super::*;

    for_each!([
        an_exception_header_is_no_acknowledgement,
        a_kill_with_a_reply_outstanding_repeats_nothing,
        an_insert_that_arrives_after_its_retry_repeats_nothing,
        an_insert_that_arrives_after_a_restart_repeats_nothing,
        a_token_kept_without_its_rows_loses_nothing,
    ] {
        overwrite: (Scenario(File, Later, Overwrite)),
        first_append: (Scenario(Airbyte, First, Append)),
        append: (Scenario(File, Later, Append)),
        append_full: (Scenario(Airbyte, Later, AppendFull)),
        dedup: (Scenario(Airbyte, Later, Dedup)),
    });
}

/// An EXCHANGE, or in a first load a RENAME.
fn a_swap_in_doubt_happens_once(scenario: Scenario) {
    let mut drill = Drill::new(scenario);
    for fault in [Fault::LoseReply, Fault::Refuse] {
        drill.load(Twist::None);
        let trap = drill.proxy().hold(1, Request::swaps);
        let running = drill.call().start();
        let swap = trap.wait().spoil(fault);
        drill.check_finished(&running.wait());
        swap.send(drill.server.port()).unwrap();
        drill.check_landed();
    }
}

for_each!([a_swap_in_doubt_happens_once] {
    exchange: (Scenario(File, Later, Overwrite)),
    rename: (Scenario(Airbyte, First, Dedup)),
});

fn appending() -> Feed {
    let feed = Feed::at(Site::new().proxied(), Via::File).with(&numbered(0..1));
    feed.sync("--mode append", 0);
    feed
}

#[test]
fn a_retry_has_the_same_bytes_and_token() {
    let feed = appending().with(&numbered(1..10_000));
    let trap = feed.proxy().hold(1, Request::inserts_rows);
    let running = feed.call_sync("").start();
    let first = trap.wait();
    let trap = feed.proxy().hold(1, Request::inserts_rows);
    let first = first.spoil(Fault::Refuse);
    let second = trap.wait();
    assert!(first.body == second.request.body && first.target == second.request.target);

    running.end_with(libc::SIGKILL).killed();
    let trap = feed.proxy().hold(1, Request::inserts_rows);
    let running = feed.call_sync("").start();
    let third = trap.wait().spoil(Fault::LoseReply);
    assert!(first.body == third.body && first.token() == third.token());
    running.wait().exited(0);
    feed.check_ids("events", 0..10_000);
}

#[test]
fn no_checkpoint_passes_a_block_that_is_never_acknowledged() {
    let feed = appending().with(&numbered(1..100));
    feed.proxy().spoil(|request| request.inserts_rows().then_some(Fault::ExceptionHeader(209)));
    let running = feed.call_sync("").short_lease().start();
    running.wait_until_it_says("trying again");
    running.end_with(libc::SIGTERM).exited(1);
    feed.proxy().spoil(|_| None);
    feed.call_sync("").env("CHFERRY_DATA_DIR", feed.path("elsewhere")).exits(0);
    feed.check_ids("events", 0..100);
}

#[test]
fn a_connection_that_the_server_has_closed_is_retried() {
    const KEEP_ALIVE: Duration = Duration::from_millis(50);
    let mut feed = appending();
    let closed = feed.proxy().spoil(|request| (request.connection_idle > KEEP_ALIVE).then_some(Fault::Refuse));
    let running = feed.call_sync("--follow").start();
    for id in 1..4 {
        feed.add(&numbered([id]));
        feed.wait_for("SELECT max(id) FROM events", &[&id.to_string()]);
    }
    running.end_with(libc::SIGTERM).exited(0);
    assert!(closed.try_recv().is_ok());
    feed.check_ids("events", 0..4);
}
