//! `kill -9` at moments that nobody has named.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::drill::{Drill, Scenario, Twist};
use crate::support::{DEADLINE, seeded};

/// Sixteen scenarios make over two hundred.
const KILLS: usize = 13;

fn survives_kills_at_random_moments(scenario: Scenario) {
    check_random_kills(&mut Drill::new(scenario), KILLS);
}

pub fn check_random_kills(drill: &mut Drill, wanted: usize) {
    let mut random = seeded(&format!("{:?}", drill.scenario));
    // Follows how long a run takes on this machine, at this time.
    let mut span = Duration::from_millis(400);
    let mut kills = 0;
    while kills < wanted {
        drill.load(if random.u8(..3) == 0 { Twist::NewField } else { Twist::None });
        let ended = with_reader(drill, || {
            loop {
                let before = last_success(drill);
                let (started, mut running) = (Instant::now(), drill.call().start());
                let moment = if kills < wanted { span.mul_f64(random.f64()) } else { DEADLINE };
                running.ends_within(moment);
                let ended = running.end_with(libc::SIGKILL);
                if !ended.was_killed() {
                    span = started.elapsed();
                    return Some(ended);
                }
                (kills, span) = (kills + 1, span.mul_f64(1.2));
                if last_success(drill) != before {
                    return None;
                }
            }
        });
        // A run that was killed after its last word has left nothing to report.
        assert!(ended.is_none_or(|ended| matches!(ended.status.code(), Some(0 | 3))), "the last run failed");
        drill.check_landed();
    }
    drill.check_nothing_is_new();
}

/// A full append that was killed after its last word is finished, and running it again rightly appends again.
fn last_success(drill: &Drill) -> Option<Vec<String>> {
    if drill.scenario.2 != AppendFull {
        return None;
    }
    drill.proxy().wait_until_idle();
    let successes = drill.try_rows("SELECT version FROM _chferry_state FINAL WHERE kind = 'success'");
    Some(successes.unwrap_or_default())
}

/// Runs `work` while a reader keeps looking at the table.
fn with_reader<T>(drill: &Drill, work: impl FnOnce() -> T) -> T {
    struct Done<'a>(&'a AtomicBool);
    impl Drop for Done<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                drill.check_never_half_built();
                thread::sleep(Duration::from_millis(30));
            }
        });
        let _done = Done(&is_done);
        work()
    })
}

super::for_every_scenario!([survives_kills_at_random_moments]);
