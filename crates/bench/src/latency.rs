//! How soon a commit can be read while a sync follows.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};

use crate::SCRATCH;
use crate::measure::output_of;
use crate::run::Bench;
use crate::server::DATABASE;

pub const COMMITS_PER_SECOND: u64 = 20;
/// Figures are too high by up to this, and the time of a query.
const POLL: Duration = Duration::from_millis(25);
const PATIENCE: Duration = Duration::from_secs(120);

/// Ends the sync when dropped.
struct Following(Child);

/// Gives a sentence. `write` makes the commits in `events`, and says when each was made, in seconds since 1970.
pub fn measure(
    name: &str,
    bench: &Bench,
    commits: u64,
    sync: impl FnOnce(&Path) -> Result<Command>,
    write: impl FnOnce() -> Result<Vec<f64>> + Send,
) -> Result<Vec<String>> {
    if bench.chferry.is_none() {
        return Ok(Vec::new());
    }
    let scratch = tempfile::tempdir_in(bench.root.join(SCRATCH))?;
    bench.server.reset()?;
    let mut sync = sync(scratch.path())?;
    output_of(sync.args(["--mode", "dedup", "--quiet"]))?;
    let mut following = Following(sync.arg("--follow").stdin(Stdio::null()).spawn()?);
    let (written, watched) = thread::scope(|scope| {
        let writer = scope.spawn(write);
        let watched = watch(bench, commits, &mut following);
        (writer.join().expect("the writer does not panic"), watched)
    });
    let (seen, parts) = watched?;
    let mut delays = Vec::from_iter(written?.into_iter().zip(seen).map(|(written, seen)| seen - written));
    delays.sort_by(f64::total_cmp);
    let [median, most, all] = [50, 95, 100].map(|percent| delays[(delays.len() * percent).div_ceil(100) - 1]);
    Ok(vec![format!(
        "{name}: of {commits} commits at {COMMITS_PER_SECOND} a second, half were visible within {median:.2} s, 95% within \
         {most:.2} s and all within {all:.2} s. No table had more than {parts} active parts."
    )])
}

/// One on each line.
pub fn parse_times(lines: &str) -> Result<Vec<f64>> {
    Ok(lines.lines().map(str::parse).collect::<Result<_, _>>()?)
}

/// When each row was first seen, in seconds since 1970, and the highest count of parts in any table.
fn watch(bench: &Bench, commits: u64, following: &mut Following) -> Result<(Vec<f64>, u64)> {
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
        let answer = bench.server.query(&sql)?;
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
