//! Pages that are partial, refused or lost are never taken for the end of the data.

use serde_json::{Value, json};

use super::Rig;
use super::fake::{Real, Tally, answer, refusal, version};
use crate::support::http::{Reply, Request};
use crate::support::{for_each, wait_until};

type Spoil = fn(&Request, Real) -> Option<Reply>;

/// The real page, without its hits and with `change`.
fn partial(request: &Request, real: Real, change: fn(&mut Value)) -> Option<Reply> {
    real.edit(request, |page| {
        page["hits"]["hits"] = json!([]);
        change(page);
    })
}

fn failed_shard(request: &Request, real: Real) -> Option<Reply> {
    partial(request, real, |page| {
        let failure = json!({"shard": 0, "reason": {"type": "node_disconnected_exception", "reason": "gone"}});
        page["_shards"] = json!({"total": 1, "successful": 0, "failed": 1, "failures": [failure]});
    })
}

/// Spoils every other page of a first load, and then the only page of an increment.
fn a_spoiled_page_is_asked_for_again(spoil: Spoil) {
    let mut rig = Rig::with_docs(1, 350);
    let (searches, seen) = Tally::pair();
    let _fake = rig.fake(move |request, real| {
        let is_increment = request.target.starts_with("/docs/_search?");
        let is_spoiled = (request.turns_page() || is_increment) && searches.add() % 2 == 1;
        if is_spoiled { spoil(&request, real) } else { real.pass(&request) }
    });
    rig.sync("--mode append", 0);
    rig.cluster.put_numbered("docs", 350..360);
    rig.sync("", 0);
    assert!(seen.count() >= 8);
    rig.site.check_ids("docs", 0..360);
}

/// A scroll has moved on by then.
fn a_spoiled_page_of_a_scroll_stops_the_run(spoil: Spoil) {
    let mut rig = Rig::with_docs(1, 350);
    let _fake = rig.fake(move |request, real| match request.target.as_str() {
        "/" => version("7.10.2"),
        _ if request.turns_page() => spoil(&request, real),
        _ => real.pass(&request),
    });
    rig.sync("", 1).says("cannot read the index `docs`").briefly();
    rig.site.check_tables(&[]);
    assert_eq!(rig.cluster.open_views(), 0);
}

for_each!([a_spoiled_page_is_asked_for_again, a_spoiled_page_of_a_scroll_stops_the_run] {
    a_failed_shard: (failed_shard),
    an_absent_shard: (|request, real| partial(request, real, |page| page["_shards"]["successful"] = json!(0))),
    a_timeout: (|request, real| partial(request, real, |page| page["timed_out"] = json!(true))),
    too_many_requests: (|_, _| refusal(429, "es_rejected_execution_exception")),
    a_lost_reply: (|request, real| real.pass(request).and(None)),
});

/// Syncs 350 documents, adds more, and checks that the next run stops with `message` and leaves the table alone.
#[track_caller]
fn check_stops(mode: &str, spoil: Spoil, message: &str) {
    let mut rig = Rig::with_docs(1, 350);
    let (switch, is_on) = Tally::pair();
    let (pages, _) = Tally::pair();
    let _fake = rig.fake(move |request, real| {
        let is_spoiled = is_on.count() == 1 && request.turns_page() && pages.add() >= 2;
        if is_spoiled { spoil(&request, real) } else { real.pass(&request) }
    });
    rig.sync(mode, 0);
    rig.cluster.put_numbered("docs", 350..700);
    switch.add();
    rig.sync("", 1).says(message).briefly();
    rig.site.check_ids("docs", 0..350);
    switch.add();
    rig.sync("", 0);
    rig.site.check_ids("docs", 0..700);
}

#[test]
fn a_deleted_point_in_time_stops_the_run() {
    for mode in ["--mode overwrite", "--mode append"] {
        let delete_view: Spoil = |request, real| {
            real.call("DELETE", "/_search/point_in_time/_all", "");
            real.pass(request)
        };
        check_stops(mode, delete_view, "has lost the view");
    }
}

#[test]
fn a_shard_that_keeps_failing_stops_the_run() {
    check_stops("", failed_shard, "node_disconnected_exception");
}

#[test]
fn a_page_that_is_cut_short_or_is_none_stops_the_run() {
    let cut: Spoil = |request, real| {
        let mut reply = real.pass(request)?;
        reply.body.truncate(reply.body.len().min(2000));
        Some(reply)
    };
    check_stops("", cut, "cannot read the index `docs`");
    check_stops("", |_, _| answer(200, &json!({"acknowledged": true})), "a page lacks its hits");
}

#[test]
fn a_signal_ends_a_run_that_waits_for_a_page_and_frees_its_view() {
    let mut rig = Rig::with_docs(1, 350);
    let ((waiting, seen), (done, is_done)) = (Tally::pair(), Tally::pair());
    let _fake = rig.fake(move |request, real| {
        if request.turns_page() {
            waiting.add();
            wait_until("the test ends", || is_done.count() > 0);
        }
        real.pass(&request)
    });
    let running = rig.call("").start();
    wait_until("chferry waits for a page", || seen.count() > 0);
    running.end_with(libc::SIGTERM).exited(1).says("interrupted");
    assert_eq!(rig.cluster.open_views(), 0);
    done.add();
}

#[test]
fn following_waits_for_a_cluster_that_is_away() {
    let mut rig = Rig::with_docs(1, 10);
    let (switch, is_away) = Tally::pair();
    let _fake = rig.fake(move |request, real| if is_away.count() == 1 { None } else { real.pass(&request) });
    let running = rig.call("--follow").start();
    rig.site.wait_for("SELECT count() FROM docs", &["10"]);
    switch.add();
    rig.cluster.put_numbered("docs", 10..20);
    running.wait_until_it_says("trying again");
    switch.add();
    rig.site.wait_for("SELECT count() FROM docs", &["20"]);
    running.end_with(libc::SIGTERM).exited(0);
}

#[test]
fn a_proxy_that_drops_the_choice_of_a_shard_doubles_nothing() {
    let mut rig = Rig::with_docs(2, 10);
    let _fake = rig.fake(|mut request, real| {
        request.target = request.target.replace("preference=_shards", "preference=any");
        real.pass(&request)
    });
    rig.sync("", 1).says("answered by several");
    rig.site.check_tables(&[]);
}
