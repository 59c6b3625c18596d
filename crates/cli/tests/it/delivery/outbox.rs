//! An outbox that is lost, damaged or out of date.

use std::fs;
use std::path::PathBuf;

use chferry_pipeline::failpoint::Failpoint;

use super::drill::{Drill, Scenario, Twist};
use crate::support::for_each;

fn survives_a_lost_outbox(scenario: Scenario) {
    let mut drill = Drill::new(scenario);
    drill.load(Twist::None);
    drill.call().killed_at(Failpoint::BeforeCheckpoint, 1).run().killed();
    drill.lose_outbox();
    drill.finish_without_outbox();
    drill.check_nothing_is_new();
}

super::for_every_scenario!([survives_a_lost_outbox]);

fn files(drill: &Drill, extension: &str) -> Vec<PathBuf> {
    let list = |folder| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let all = list(drill.path("data/outbox")).flat_map(list);
    all.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

fn survives_a_damaged_outbox(scenario: Scenario) {
    let flip: fn(&PathBuf) = |path| {
        let mut bytes = fs::read(path).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        fs::write(path, bytes).unwrap();
    };
    let empty: fn(&PathBuf) = |path| fs::write(path, "").unwrap();
    let remove: fn(&PathBuf) = |path| fs::remove_file(path).unwrap();
    let mut drill = Drill::new(scenario);
    for (extension, damage) in [("block", flip), ("block", remove), ("commit", flip), ("commit", empty)] {
        drill.load(Twist::None);
        drill.call().killed_at(Failpoint::AfterInsert, 1).run().killed();
        let damaged = files(&drill, extension);
        assert!(!damaged.is_empty(), "the outbox should have a .{extension} file");
        damaged.iter().for_each(damage);
        drill.finish_without_outbox();
    }
}

fn an_outbox_is_discarded_once_another_has_held_the_lease(scenario: Scenario) {
    let mut drill = Drill::new(scenario);
    drill.load(Twist::None);
    drill.call().killed_at(Failpoint::CommitOnDisk, 1).run().killed();
    drill.call().env("CHFERRY_DATA_DIR", drill.path("elsewhere")).exits(3);
    drill.load(Twist::None);
    drill.finish();
}

fn a_finished_run_leaves_no_rows_on_disk(scenario: Scenario) {
    let mut drill = Drill::new(scenario);
    drill.load(Twist::None);
    drill.call().killed_at(Failpoint::BlockHeld, 3).run().killed();
    drill.finish();
    assert_eq!(["block", "sent", "commit", "draft"].map(|extension| files(&drill, extension).len()), [0; 4]);
}

for_each!([
    survives_a_damaged_outbox,
    an_outbox_is_discarded_once_another_has_held_the_lease,
    a_finished_run_leaves_no_rows_on_disk,
] {
    append: (Scenario(File, Later, Append)),
    append_full: (Scenario(Airbyte, Later, AppendFull)),
    dedup: (Scenario(Airbyte, Later, Dedup)),
});

#[test]
fn a_view_that_counted_undone_rows_is_named() {
    let mut drill = Drill::new(Scenario(File, Later, Append));
    drill.load(Twist::None);
    drill.call().killed_at(Failpoint::BeforeCheckpoint, 1).run().killed();
    drill.lose_outbox();
    drill.call().exits(3).says("watcher");
}
