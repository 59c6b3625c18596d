//! `kill -9` at every named place.

use chferry_pipeline::failpoint::Failpoint;

use super::drill::{Drill, Scenario, Twist};

/// Threads race, so a run may now and then finish by a path that misses the place.
const ATTEMPTS: usize = 8;

/// How a run is made to pass a failpoint.
#[derive(Clone, Copy)]
struct Route {
    /// Where an earlier run must have been killed.
    after: Option<(Failpoint, u32)>,
    loses_outbox: bool,
    twist: Twist,
    nth: u32,
}

/// `None` if the scenario never passes the failpoint.
fn route(failpoint: Failpoint, scenario: Scenario) -> Option<Route> {
    use Failpoint::*;
    let plain = Route { after: None, loses_outbox: false, twist: Twist::None, nth: 1 };
    let after = |earlier, nth| Route { after: Some((earlier, nth)), ..plain };
    let builds = scenario.builds();
    match failpoint {
        LeaseClaimed | BeforeCheckpoint | AfterCheckpoint | BeforeRelease => Some(plain),
        BeforeInsert | AfterInsert => Some(Route { nth: 3, ..plain }),
        Rebased => Some(after(AfterInsert, 3)),
        Fenced => Some(Route { loses_outbox: true, ..after(AfterInsert, 3) }),
        StagingCreated | BeforeSwap | AfterSwap => builds.then_some(plain),
        StagingCopied => builds.then_some(Route { twist: Twist::NewField, ..plain }),
        StagingResumed => (builds && scenario.resumes()).then(|| after(AfterCheckpoint, 1)),
        ColumnsAdded => (!builds).then_some(Route { twist: Twist::NewField, ..plain }),
        BlockHeld => (!builds).then_some(Route { nth: 3, ..plain }),
        CommitOnDisk => (!builds).then_some(plain),
        OutboxReplayed => (!builds).then(|| after(CommitOnDisk, 1)),
    }
}

/// Whether the run was killed there. The outcome is checked either way.
fn check(drill: &mut Drill, failpoint: Failpoint, route: Route) -> bool {
    println!("== {failpoint:?}");
    drill.load(route.twist);
    if let Some((earlier, nth)) = route.after {
        drill.call().killed_at(earlier, nth).run().killed();
    }
    if route.loses_outbox {
        drill.lose_outbox();
    }
    let ended = drill.call().killed_at(failpoint, route.nth).run();
    drill.check_never_half_built();
    match ended.was_killed() {
        true if route.loses_outbox => drill.finish_without_outbox(),
        true => drill.finish(),
        false => drill.check_finished(&ended),
    }
    if matches!(failpoint, Failpoint::AfterSwap | Failpoint::BeforeRelease | Failpoint::StagingResumed) {
        drill.check_nothing_is_new();
    }
    ended.was_killed()
}

fn survives_a_kill_at_each_failpoint(scenario: Scenario) {
    check_failpoints(&mut Drill::new(scenario), Failpoint::ALL);
}

pub fn check_failpoints(drill: &mut Drill, failpoints: &[Failpoint]) {
    for &failpoint in failpoints {
        if let Some(route) = route(failpoint, drill.scenario) {
            let was_hit = (0..ATTEMPTS).any(|_| check(drill, failpoint, route));
            assert!(was_hit, "{failpoint:?} was never hit; was the binary built with failpoints?");
        }
    }
}

super::for_every_scenario!([survives_a_kill_at_each_failpoint]);

#[test]
fn a_resumable_full_refresh_survives_a_kill_at_each_failpoint() {
    survives_a_kill_at_each_failpoint(Scenario(AirbyteRefresh, Later, Overwrite));
    survives_a_kill_at_each_failpoint(Scenario(AirbyteRefresh, Later, AppendFull));
}

/// The tests above insist on hitting every failpoint that has a route.
#[test]
fn every_failpoint_has_a_route() {
    for &failpoint in Failpoint::ALL {
        let has_route = |phase| route(failpoint, Scenario(File, phase, Append)).is_some();
        assert!(has_route(First) || has_route(Later), "no scenario passes {failpoint:?}");
    }
}
