//! Writers that never pause, while chferry, its outbox and both servers are killed at random.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use chferry_services::Restart;
use fastrand::Rng;

use super::{Pair, Source};
use crate::support::http::Request;
use crate::support::{Moment, Running, Site, seeded, wait_until};

/// Few keys, so that changes meet.
const HOT_KEYS: u32 = 40;
pub const ROWS: u32 = 12_000;

/// A database on a server that no other test uses.
pub trait Private {
    fn apart(site: &Site) -> Self;
    fn server(&self) -> &dyn Restart;
}

/// A database with the tables `kept` and `emptied` (id, n, body), and `ledger` (id).
pub trait Tormented: Source + Private + Sync {
    /// Runs them one after the other, each with a row in `ledger`. Only a conflict or a restart may make one fail.
    fn write(&self, transactions: &[Transaction]);
    /// Gives rows a `tier` of 7. False if that must be tried again.
    fn add_tier(&self, table: &str) -> bool;
}

pub struct Transaction {
    pub writes: Vec<(&'static str, Write)>,
    pub commits: bool,
}

/// The first number is a key.
#[derive(Clone, Copy)]
pub enum Write {
    Truncate,
    /// Unless the key is taken.
    Insert(u32, u32, Body),
    SetNumber(u32, u32),
    /// In the six keys from this one on.
    ClearNumbers(u32),
    SetBody(u32, Body),
    /// To another key, unless that is taken.
    Move(u32, u32),
    Delete(u32),
}

impl Write {
    /// For those that every SQL spells alike.
    pub fn plain_sql(self, table: &str) -> String {
        match self {
            Self::Truncate => format!("TRUNCATE {table}"),
            Self::SetNumber(id, n) => format!("UPDATE {table} SET n = {n} WHERE id = {id}"),
            Self::ClearNumbers(id) => format!("UPDATE {table} SET n = NULL WHERE id BETWEEN {id} AND {id} + 5"),
            Self::Delete(id) => format!("DELETE FROM {table} WHERE id = {id}"),
            Self::Insert(..) | Self::SetBody(..) | Self::Move(..) => panic!("each database spells this in its own way"),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Body {
    Null,
    Short,
    /// With a seed.
    Long(u32),
}

#[derive(Clone, Copy, Debug)]
enum Blow {
    Kill,
    LoseOutbox,
    CrashSource,
    RestartSource,
    KillClickHouse,
    /// Each of these begins a snapshot, which the next blow may hit.
    Resync,
    AddColumn,
}

/// Runs `work` while `write` is repeated in as many threads, each with its own random numbers.
pub fn beside_writers(random: &mut Rng, writers: usize, write: impl Fn(&mut Rng) + Sync, work: impl FnOnce(&mut Rng)) {
    struct Done<'a>(&'a AtomicBool);
    impl Drop for Done<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (is_done, write) = (&AtomicBool::new(false), &write);
    thread::scope(|scope| {
        for mut random in Vec::from_iter((0..writers).map(|_| random.fork())) {
            scope.spawn(move || {
                while !is_done.load(Ordering::Relaxed) {
                    write(&mut random);
                }
            });
        }
        let _done = Done(is_done);
        work(random);
    });
}

/// Kills the first snapshot three times, and then deals every blow to a sync that follows. `table` is the largest.
pub fn torment(pair: &Pair<impl Tormented>, options: &str, table: &str, random: &mut Rng) -> Running {
    let call_with = |more: &str| {
        pair.call_sync(&format!("{options} --follow --memory 16MB --flush-every 100ms {more}")).short_lease()
    };
    let call = || call_with("");
    for moment in [
        Moment::After(random.usize(2..4), Request::saves_position),
        Moment::After(random.usize(2..4), Request::inserts_rows),
        Moment::Before(1, Request::swaps),
    ] {
        pair.proxy().kill_at(moment, call()).killed();
    }
    let mut running = call().start();
    let mut blows = [Blow::Kill, Blow::Kill, Blow::Kill, Blow::LoseOutbox, Blow::LoseOutbox].to_vec();
    blows.extend([Blow::CrashSource, Blow::RestartSource, Blow::KillClickHouse, Blow::Resync, Blow::AddColumn]);
    random.shuffle(&mut blows);
    for blow in blows {
        let latest = || pair.try_rows(&format!("SELECT max(__version) FROM {table}")).ok();
        // The first to arrive may be an INSERT that has outlived the run before.
        for _ in 0..2 {
            let before = latest();
            wait_until("changes arrive", || {
                // Its lease is short, so it may rightly give up while ClickHouse is away or the machine is busy.
                if running.has_ended() {
                    std::mem::replace(&mut running, call().start()).wait().exited(1).says("lease");
                }
                latest().is_some_and(|latest| Some(latest) != before)
            });
        }
        thread::sleep(Duration::from_millis(random.u64(..150)));
        println!("{blow:?}");
        match blow {
            Blow::Kill | Blow::LoseOutbox => {
                running.end_with(libc::SIGKILL);
                if matches!(blow, Blow::LoseOutbox) {
                    pair.lose_outbox();
                }
                running = call().start();
            }
            Blow::Resync => {
                running.end_with(libc::SIGKILL);
                let moment = Moment::After(random.usize(1..6), Request::saves_position);
                pair.proxy().kill_at(moment, call_with(&format!("--resync={table}")));
                running = call().start();
            }
            Blow::AddColumn => wait_until("the column is added", || pair.source.add_tier(table)),
            Blow::CrashSource => pair.source.server().restart(false).unwrap(),
            Blow::RestartSource => pair.source.server().restart(true).unwrap(),
            Blow::KillClickHouse => {
                pair.server.kill();
                pair.server.revive();
            }
        }
    }
    running
}

pub fn check_no_change_twice(pair: &Site, table: &str, key: &str) {
    pair.check(&format!("SELECT {key}, __version FROM {table} GROUP BY ALL HAVING count() > 1 LIMIT 5"), &[]);
}

fn write(random: &mut Rng) -> (&'static str, Write) {
    let table = if random.u8(..4) == 0 { "emptied" } else { "kept" };
    let mut key = || if random.u8(..4) == 0 { random.u32(..ROWS) } else { random.u32(..HOT_KEYS) * (ROWS / HOT_KEYS) };
    let (id, other, n) = (key(), key(), random.u32(..1_000_000));
    let body = [Body::Null, Body::Short, Body::Long(n)][random.usize(..6).min(2)];
    match random.u8(..100) {
        0 => ("emptied", Write::Truncate),
        1..20 => (table, Write::Insert(id, n, body)),
        20..45 => (table, Write::SetNumber(id, n)),
        45..50 => (table, Write::ClearNumbers(id)),
        50..60 => (table, Write::SetBody(id, body)),
        60..85 => (table, Write::Move(id, other)),
        _ => (table, Write::Delete(id)),
    }
}

/// `ledger` shows whether a history has every commit once.
pub fn random_changes_end_equal(pair: &Pair<impl Tormented>, mode: &str) {
    let transaction = |random: &mut Rng| Transaction {
        writes: (0..random.u8(1..6)).map(|_| write(random)).collect(),
        commits: random.u8(..10) > 0,
    };
    let source = &pair.source;
    let write = |random: &mut Rng| source.write(&Vec::from_iter((0..20).map(|_| transaction(random))));
    beside_writers(&mut seeded(mode), 3, write, |random| drop(torment(pair, mode, "kept", random)));
    pair.sync("", 0);
    for (table, columns) in [("kept", "id, n, body, tier"), ("emptied", "id, n, body"), ("ledger", "id")] {
        pair.check_equal(table, columns);
        if mode.ends_with("history") {
            check_no_change_twice(pair, table, "id");
        }
    }
    if mode.ends_with("history") {
        pair.check("SELECT id FROM ledger WHERE __op = 'c' GROUP BY id HAVING count() > 1", &[]);
        pair.check("SELECT arraySort(groupUniqArray(toString(__op))) FROM kept", &["['c','d','r','t','u']"]);
    }
    pair.check_no_staging();
}
