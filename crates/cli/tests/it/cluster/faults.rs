//! `kill -9` of chferry, or of a shard.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use chferry_pipeline::failpoint::Failpoint;

use super::feed;
use crate::delivery::drill::Mode::*;
use crate::delivery::drill::Phase::*;
use crate::delivery::drill::{Drill, Scenario, Twist};
use crate::delivery::failpoints::check_failpoints;
use crate::delivery::random_kills::check_random_kills;
use crate::support::Via::*;
use crate::support::{Server, for_each, numbered, seeded};

fn survives_kills_at_failpoints(shards: usize, scenario: Scenario) {
    use Failpoint::*;
    let few = [AfterInsert, Fenced, StagingResumed, StagingCopied, OutboxReplayed, AfterSwap];
    check_failpoints(
        &mut Drill::on(Server::cluster(shards), scenario),
        if is_thorough() { Failpoint::ALL } else { &few },
    );
}

fn survives_kills_at_random_moments(shards: usize, scenario: Scenario) {
    for shards in sizes(shards) {
        check_random_kills(&mut Drill::on(Server::cluster(shards), scenario), if is_thorough() { 20 } else { 3 });
    }
}

fn survives_the_death_of_a_shard(shards: usize, scenario: Scenario) {
    let mut random = seeded(&format!("{scenario:?}"));
    for shards in sizes(shards) {
        let mut drill = Drill::on(Server::private_cluster(shards), scenario);
        // Follows how long a run takes on this machine, at this time.
        let (mut span, mut deaths) = (Duration::from_millis(600), 0);
        while deaths < if is_thorough() { 8 } else { 2 } {
            drill.load(Twist::None);
            let (started, mut running) = (Instant::now(), drill.call().start());
            if running.ends_within(span.mul_f64(random.f64())) {
                span = started.elapsed();
            } else {
                (deaths, span) = (deaths + 1, span.mul_f64(1.2));
                drill.server.nodes()[random.usize(..shards)].kill();
                // The run may die too, before the shard is back.
                if random.bool() {
                    running.signal(libc::SIGKILL);
                }
                drill.server.nodes().iter().for_each(|node| node.revive());
            }
            drill.check_never_half_built();
            // A run that finds a shard down at its start gives up, and one may be killed after its last word.
            let ended = Some(running.wait()).filter(|ended| !ended.was_killed() && !ended.mentions("of the cluster"));
            let ended = ended.unwrap_or_else(|| drill.call().run());
            assert!(matches!(ended.status.code(), Some(0 | 3)), "{ended}");
            drill.check_landed();
        }
        drill.check_nothing_is_new();
    }
}

fn sizes(usual: usize) -> RangeInclusive<usize> {
    if is_thorough() { 2..=3 } else { usual..=usual }
}

fn is_thorough() -> bool {
    std::env::var_os("CHFERRY_TEST_THOROUGH").is_some()
}

for_each!([survives_kills_at_failpoints, survives_kills_at_random_moments, survives_the_death_of_a_shard] {
    overwrite: (3, Scenario(File, Later, Overwrite)),
    append: (2, Scenario(File, Later, Append)),
    first_dedup: (2, Scenario(File, First, Dedup)),
    history: (3, Scenario(File, Later, History)),
});

#[test]
fn a_writer_that_lost_its_lease_cannot_add_to_a_build_that_goes_on() {
    let mut drill = Drill::on(Server::cluster(2), Scenario(File, Later, Overwrite));
    drill.load(Twist::None);
    let mut first = drill.call().paused_at(Failpoint::BeforeInsert, 9).start();
    first.wait_until_paused();
    drill.check_finished(&drill.call().env("CHFERRY_DATA_DIR", drill.path("other")).run());
    first.signal(libc::SIGCONT);
    first.wait().exited(1);
    drill.check_landed();
}

#[test]
fn a_shard_that_is_down_is_named_and_nothing_changes() {
    let feed = feed(2).with(&numbered(0..3));
    feed.sync("--cluster broken", 1).says("shard 2 of the cluster `broken`");
    feed.check_tables_everywhere(&[]);
}

#[test]
fn recovery_waits_for_a_share_that_is_detached() {
    let mut feed = feed(2).with(&numbered(0..10));
    feed.sync("--cluster shards --mode append", 0);
    let local = feed.local("events");
    for (failpoint, nth, end) in [(Failpoint::CommitOnDisk, 1, 20), (Failpoint::AfterInsert, 2, 30)] {
        feed.add(&numbered(end - 10..end));
        feed.call_sync("").killed_at(failpoint, nth).run().killed();
        feed.on_shard(1, &format!("DETACH TABLE {local}"));
        feed.sync("", 1).says("detached on shard 2");
        feed.on_shard(1, &format!("ATTACH TABLE {local}"));
        feed.sync("", 0);
        feed.check_ids("events", 0..end);
    }
}

#[test]
fn a_drop_that_was_cut_short_is_finished_and_rows_that_lost_their_name_stay() {
    let feed = feed(2).with(&numbered(0..10));
    feed.sync("--cluster shards --mode history --key id", 0);
    let local = feed.local("events");
    feed.check_everywhere("ALTER TABLE events MODIFY COMMENT 'mine'", &[]);
    feed.sync("", 2);
    feed.check_everywhere("SELECT count() FROM events", &["10"]);
    let front =
        feed.sql("SELECT engine_full FROM system.tables WHERE database = currentDatabase() AND name = 'events'");

    feed.check_everywhere("DROP TABLE events", &[]);
    feed.sync("", 0).says(&format!("{local} has rows"));
    let engine = front[0].replace("\\'", "'");
    feed.sql(&format!("CREATE TABLE {local}__drop_00000000 AS {local} ENGINE = {engine} COMMENT 'chferry/1 '"));
    feed.check(&format!("SELECT count() FROM {local}__drop_00000000"), &["10"]);
    feed.sync("", 0).never_says("has rows");
    feed.check_tables_everywhere(&["events", "events__current", "events__local"]);
}
