//! `kill -9`: whatever state was echoed, its records are there, and a retry from it ends with every record.

use std::io::Write;
use std::time::Duration;

use chferry_pipeline::failpoint::Failpoint::{self, *};

use super::*;
use crate::support::{for_each, seeded};

const LAST: u64 = 400;

/// The records after `after`, with a state after every hundredth.
fn messages_after(after: u64, with_status: bool) -> Vec<Value> {
    let records =
        (after + 1..=LAST).flat_map(|id| std::iter::once(row("t", id)).chain((id % 100 == 0).then(|| state("t", id))));
    records.chain(with_status.then(|| complete("t"))).collect()
}

/// Each attempt dies at the next place, and goes on from the last echo, as the platform does.
fn a_retry_from_the_last_echo_loses_nothing(mode: &str, replaces: bool, places: &[Failpoint]) {
    let platform = Platform::new();
    let configured = keyed(stream("t", mode, "id:integer"), &["id"], &[]);
    platform.send(std::slice::from_ref(&configured), &[row("t", 0)], 0);
    let streams = [if replaces { refresh(configured, 2) } else { configured }];
    let mut after = 0;
    for place in places {
        let input = lines(&messages_after(after, mode != "overwrite"));
        let ended = platform.call_write(&streams).input(input).killed_at(*place, 1).run().killed();
        after = echoes(&ended).last().map_or(after, |(id, _)| *id);
        let everywhere = "merge('^t(__staging.*)?$')";
        platform.check(
            &format!("SELECT uniqExact(id) FROM {everywhere} WHERE id BETWEEN 1 AND {after}"),
            &[&after.to_string()],
        );
    }
    assert_eq!(after, LAST, "the last attempts came after the last echo");
    platform.send(&streams, &messages_after(after, mode != "overwrite"), 0);
    platform.check_ids("(SELECT DISTINCT id FROM t)", u64::from(replaces)..=LAST);
    platform.check_no_staging();
}

const LIVE: &[Failpoint] = &[BlockHeld, CommitOnDisk, AfterInsert, AfterCheckpoint, BeforeRelease];
const BUILT: &[Failpoint] = &[StagingCreated, AfterInsert, BeforeSwap, StagingResumed, AfterSwap, BeforeRelease];

for_each!([a_retry_from_the_last_echo_loses_nothing] {
    append: ("append", false, LIVE),
    dedup_refresh: ("append_dedup", true, BUILT),
    overwrite: ("overwrite", true, BUILT),
});

/// Each attempt has a new data folder, as a new pod has. `CHFERRY_TEST_KILLS` asks for more of them.
#[test]
fn killed_at_any_moment_with_its_disk_lost() {
    let (platform, mut random) = (Platform::new().with("flush_seconds", 0.02), seeded("destination kills"));
    let kills = std::env::var("CHFERRY_TEST_KILLS").map_or(3, |kills| kills.parse().unwrap());
    let mut after = 0;
    for attempt in 0..kills {
        let call = platform.call_write(&[stream("t", "append", "id:integer")]).short_lease();
        let mut running = call.env("CHFERRY_DATA_DIR", platform.path(attempt.to_string())).piped().start();
        let mut input = running.input();
        let mut send = |ids: std::ops::RangeInclusive<u64>| {
            let messages = Vec::from_iter(ids.clone().map(|id| row("t", id)).chain([state("t", *ids.end())]));
            input.write_all(lines(&messages).as_bytes()).unwrap();
        };
        send(after + 1..=after + 10);
        running.wait_until_it_prints("destinationStats");
        for lot in 1..random.u64(2..20) {
            send(after + lot * 10 + 1..=after + lot * 10 + 10);
            std::thread::sleep(Duration::from_millis(random.u64(..30)));
        }
        after = echoes(&running.end_with(libc::SIGKILL).killed()).last().unwrap().0;
        platform.check(&format!("SELECT uniqExact(id) FROM t WHERE id <= {after}"), &[&after.to_string()]);
    }
    platform.send(&[stream("t", "append", "id:integer")], &[], 0);
    platform.check(&format!("SELECT uniqExact(id) FROM t WHERE id <= {after}"), &[&after.to_string()]);
}

/// With no state at all, large blocks still go on their way.
#[test]
fn merges_that_a_first_load_holds_are_released_at_its_end_or_after_its_death() {
    let (platform, text) = (Platform::new(), "x".repeat(1 << 20));
    let input = String::from_iter(
        (0..72).map(|id| format!("{}\n", record("t", json!({"id": id, "text": "?"}))).replace('?', &text)),
    );
    let streams = [stream("t", "append", "id:integer,text:string")];
    let is_held = "engine_full LIKE '%max_bytes_to_merge%'";
    platform.call_write(&streams).input(&input).killed_at(AfterInsert, 2).run().killed();
    platform.check_table("t", is_held, "1");
    platform.send(&streams, &[], 0);
    platform.check_table("t", is_held, "0");
    platform.sql("DROP TABLE t");
    platform.call_write(&streams).input(&input).exits(0);
    platform.check_table("t", &format!("{is_held}, total_rows"), "0|72");
}
