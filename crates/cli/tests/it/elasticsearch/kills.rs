//! `kill -9` at random moments, while documents are written.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use super::Rig;
use crate::support::{for_each, seeded};

const KILLS: usize = 15;
const BULK: u64 = 40;

fn kills_among_writes_lose_and_double_nothing(options: &str, table: &str) {
    let rig = Rig::with_docs(2, BULK * 20);
    let (server, is_done) = (rig.cluster.server(), AtomicBool::new(false));
    let mut random = seeded(options);
    // Only a table that folds versions, or is replaced, equals a source whose documents change.
    let updates = !options.contains("append");
    let written = thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut written = BULK * 20;
            while !is_done.load(Ordering::Relaxed) && written < 20_000 {
                let ids = (written..written + BULK).chain(updates.then_some(0));
                let action =
                    |id| format!("{}\n{}\n", json!({"index": {"_id": id}}), json!({"id": id, "round": written}));
                server.call("POST /docs/_bulk", String::from_iter(ids.map(action))).unwrap();
                written += BULK;
                thread::sleep(Duration::from_millis(40));
            }
            written
        });
        // Follows how long a run takes on this machine, at this time.
        let (mut span, mut kills) = (Duration::from_millis(300), 0);
        while kills < KILLS {
            let (started, moment, mut running) =
                (Instant::now(), span.mul_f64(random.f64()), rig.call(options).start());
            while started.elapsed() < moment && !running.has_ended() {
                thread::sleep(Duration::from_millis(1));
            }
            let ended = running.end_with(libc::SIGKILL);
            if ended.was_killed() {
                (kills, span) = (kills + 1, span.mul_f64(1.15));
            } else {
                ended.exited(0);
                span = started.elapsed();
            }
        }
        is_done.store(true, Ordering::Relaxed);
        writer.join().unwrap()
    });
    rig.sync(options, 0);
    rig.site.check_ids(table, 0..written);
    if updates {
        rig.site.check(&format!("SELECT round FROM {table} WHERE id = 0"), &[&(written - BULK).to_string()]);
    }
    rig.site.check_no_staging();
}

for_each!([kills_among_writes_lose_and_double_nothing] {
    overwrite: ("--mode overwrite", "docs"),
    append: ("--mode append", "docs"),
    dedup: ("--mode dedup", "docs__current"),
});
