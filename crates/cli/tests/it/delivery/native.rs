//! Lost replies, kills and closed connections, over the native protocol.

use chferry_pipeline::failpoint::Failpoint;

use super::drill::Mode::*;
use super::drill::Phase::*;
use super::drill::{Drill, Scenario, Twist};
use crate::support::Via::*;
use crate::support::{Feed, Relay, for_each, numbered, wait_until};

fn survives_lost_replies_and_a_kill(scenario: Scenario) {
    let mut drill = Drill::new(scenario);
    let relay = Relay::listening(drill.server.native_port());
    let url = drill.url_at("clickhouse", relay.port);
    drill.load(Twist::NewField);
    relay.lose_replies(2);
    drill.call().env("CHFERRY_TO", &url).killed_at(Failpoint::AfterInsert, 3).run().killed();
    drill.check_finished(&drill.call().env("CHFERRY_TO", &url).run());
    assert!(!relay.has_replies_to_lose());
}

for_each!([survives_lost_replies_and_a_kill] {
    overwrite: (Scenario(File, Later, Overwrite)),
    first_append: (Scenario(Airbyte, First, Append)),
    append: (Scenario(File, Later, Append)),
    dedup: (Scenario(File, Later, Dedup)),
});

#[test]
fn a_connection_closed_while_idle_puts_no_block_in_doubt() {
    let mut feed = Feed::new(File).with(&numbered([0]));
    let relay = Relay::listening(feed.server.native_port());
    let sync = |options| feed.call_sync(options).env("CHFERRY_TO", feed.url_at("clickhouse", relay.port));
    sync("--mode append").exits(0);
    let running = sync("--follow").start();
    for id in 1..4 {
        let before = relay.acknowledged();
        feed.add(&numbered([id]));
        wait_until("the block is acknowledged", || relay.acknowledged() > before);
        relay.hang_up();
    }
    running.end_with(libc::SIGTERM).exited(0);
    feed.check_ids("events", 0..4);
    assert!(!relay.take_heard().contains("KILL QUERY WHERE query_id ="));
}
