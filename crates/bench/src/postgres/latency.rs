//! How soon a commit can be read while a sync follows.

use std::process::{Child, Stdio};
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};

use super::rig::Rig;
use crate::SCRATCH;
use crate::measure::output_of;
use crate::server::DATABASE;

const COMMITS_PER_SECOND: u64 = 20;
/// Figures are too high by up to this, and the time of a query.
const POLL: Duration = Duration::from_millis(25);
const PATIENCE: Duration = Duration::from_secs(120);

/// Ends the sync when dropped.
struct Following(Child);

pub fn measure(rig: &Rig<'_>, commits: u64) -> Result<String> {
    let scratch = tempfile::tempdir_in(rig.bench.root.join(SCRATCH))?;
    rig.bench.server.reset()?;
    rig.sql("CREATE TABLE events (id int8 PRIMARY KEY, at timestamptz NOT NULL)")?;
    let mut sync = rig.sync_command(scratch.path())?;
    output_of(sync.args(["--mode", "dedup", "--quiet"]))?;
    let mut following = Following(sync.arg("--follow").stdin(Stdio::null()).spawn()?);
    let script = format!(
        "DO $$ DECLARE start timestamptz := clock_timestamp(); BEGIN FOR id IN 1..{commits} LOOP
            PERFORM pg_sleep_until(start + id * interval '1 s' / {COMMITS_PER_SECOND});
            INSERT INTO events VALUES (id, clock_timestamp()); COMMIT;
         END LOOP; END $$; SELECT extract(epoch FROM at) FROM events ORDER BY id"
    );
    let (written, watched) = thread::scope(|scope| {
        let writer = scope.spawn(|| rig.postgres.sql("postgres", &script));
        let watched = watch(rig, commits, &mut following);
        (writer.join().expect("the writer does not panic"), watched)
    });
    let (seen, parts) = watched?;
    let delay = |(written, seen): (&str, f64)| Ok(seen - written.parse::<f64>()?);
    let mut delays = written?.lines().zip(seen).map(delay).collect::<Result<Vec<_>>>()?;
    delays.sort_by(f64::total_cmp);
    let [median, most, all] = [50, 95, 100].map(|percent| delays[(delays.len() * percent).div_ceil(100) - 1]);
    Ok(format!(
        "of {commits} commits at {COMMITS_PER_SECOND} a second, half were visible within {median:.2} s, 95% within \
         {most:.2} s and all within {all:.2} s. No table had more than {parts} active parts."
    ))
}

/// When each row was first seen, in seconds since 1970, and the highest count of parts in any table.
fn watch(rig: &Rig<'_>, commits: u64, following: &mut Following) -> Result<(Vec<f64>, u64)> {
    let sql = format!(
        "SELECT count(), (SELECT max(n) FROM (SELECT count() AS n FROM system.parts \
         WHERE database = '{DATABASE}' AND active GROUP BY table)) FROM {DATABASE}.events__current"
    );
    let (mut seen, mut parts) = (Vec::new(), 0);
    let deadline = Instant::now() + Duration::from_secs(commits / COMMITS_PER_SECOND) + PATIENCE;
    while (seen.len() as u64) < commits {
        ensure!(following.0.try_wait()?.is_none(), "chferry ended while following");
        ensure!(Instant::now() < deadline, "chferry loaded {} rows of {commits}", seen.len());
        thread::sleep(POLL);
        let answer = rig.bench.server.query(&sql)?;
        let (rows, active) = answer.split_once('\t').context("ClickHouse gave no counts")?;
        seen.resize(rows.parse()?, SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs_f64());
        parts = active.parse::<u64>()?.max(parts);
    }
    Ok((seen, parts))
}

impl Drop for Following {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
