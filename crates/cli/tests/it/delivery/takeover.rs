//! Two writers of one sync.

use chferry_pipeline::failpoint::Failpoint;

use super::drill::{Drill, Mode::*, Phase::*, Scenario, Twist};
use crate::support::Via::*;
use crate::support::{Connector, Feed, Site, StreamSpec, for_each, numbered};

fn a_paused_writer_is_fenced_off(scenario: Scenario) {
    let last_step = if scenario.builds() { Failpoint::BeforeSwap } else { Failpoint::CommitOnDisk };
    let mut drill = Drill::new(scenario);
    for (failpoint, nth) in [(Failpoint::BeforeInsert, 3), (Failpoint::BeforeCheckpoint, 1), (last_step, 1)] {
        println!("== {failpoint:?}");
        drill.load(Twist::None);
        let mut paused =
            drill.call().env("CHFERRY_DATA_DIR", drill.path("elsewhere")).paused_at(failpoint, nth).start();
        paused.wait_until_paused();
        // A renewal that is still on its way would make the paused writer look alive.
        drill.wait_for_lease_to_expire();
        drill.finish_without_outbox();
        paused.end_with(libc::SIGCONT).exited(1).says("taken over");
        drill.check_landed();
    }
    drill.check_nothing_is_new();
}

for_each!([a_paused_writer_is_fenced_off] {
    file_overwrite: (Scenario(File, Later, Overwrite)),
    file_first_append: (Scenario(File, First, Append)),
    file_append: (Scenario(File, Later, Append)),
    file_append_full: (Scenario(File, Later, AppendFull)),
    file_dedup: (Scenario(File, Later, Dedup)),
    airbyte_overwrite: (Scenario(Airbyte, Later, Overwrite)),
    airbyte_first_dedup: (Scenario(Airbyte, First, Dedup)),
    airbyte_append: (Scenario(Airbyte, Later, Append)),
    airbyte_append_full: (Scenario(Airbyte, Later, AppendFull)),
    airbyte_dedup: (Scenario(Airbyte, Later, Dedup)),
});

#[test]
fn a_second_writer_is_turned_away_while_the_first_lives() {
    let mut feed = Feed::new(File).with(&numbered(0..3));
    let first = feed.call_sync("--follow").start();
    feed.wait_for("SELECT count() FROM events", &["3"]);
    feed.sync("", 1).says("another chferry");
    feed.call_sync("").env("CHFERRY_DATA_DIR", feed.path("elsewhere")).exits(1).says("another chferry");
    feed.add(&numbered(3..5));
    feed.wait_for("SELECT count() FROM events", &["5"]);
    first.end_with(libc::SIGTERM).exited(0);
    feed.check_ids("events", 0..5);
}

#[test]
fn a_restart_with_the_same_outbox_does_not_wait_for_the_lease() {
    let feed = Feed::new(File).with(&numbered(0..3));
    feed.call_sync("--mode append").env("CHFERRY_LEASE", "10h").killed_at(Failpoint::AfterInsert, 1).run().killed();
    feed.sync("--mode append", 0);
    feed.check_ids("events", 0..3);
}

#[test]
fn writers_that_start_together_land_each_row_once() {
    let mut feed = Feed::new(File);
    for round in 0..3 {
        feed.add(&numbered(round * 100..(round + 1) * 100));
        let start = |folder| feed.call_sync("--mode append").env("CHFERRY_DATA_DIR", feed.path(folder)).start();
        let ended = ["a", "b", "c", "d"].map(start).map(|running| running.wait());
        assert!(ended.iter().any(|ended| ended.status.success()));
        for loser in ended.into_iter().filter(|ended| !ended.status.success()) {
            loser.exited(1).says("another chferry");
        }
        feed.check_ids("events", 0..(round + 1) * 100);
    }
}

#[test]
fn workers_share_a_source_and_a_new_database_and_one_takes_over_from_another() {
    let (site, streams) = (Site::new(), ["a", "b", "c"]);
    let mut connector = Connector::new(&site, streams.map(StreamSpec::new));
    let (source, database) = (connector.source(), format!("{}_workers", site.database));
    let worker = |stream: &str, machine: &str| {
        let options = format!("--name worker-{stream} --stream {stream} --into {database} --mode append");
        site.call(&format!("sync {source} {options}")).env("CHFERRY_DATA_DIR", site.path(machine)).short_lease()
    };
    streams.iter().for_each(|stream| connector.append(&site, stream, &numbered(0..100)));
    streams.map(|stream| worker(stream, stream).start()).into_iter().for_each(|run| drop(run.wait().exited(0)));

    streams.iter().for_each(|stream| connector.append(&site, stream, &numbered(100..200)));
    let others = ["b", "c"].map(|stream| worker(stream, stream).start());
    worker("a", "a").killed_at(Failpoint::AfterInsert, 1).run().killed();
    worker("a", "spare").exits(0);
    others.into_iter().for_each(|run| drop(run.wait().exited(0)));
    streams.iter().for_each(|stream| site.check_ids(&format!("{database}.{stream}"), 0..200));
}
