//! Writers that never pause, while chferry, its outbox and both servers are killed at random.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use chferry_pipeline::failpoint::Failpoint;
use chferry_services::answer_of;
use fastrand::Rng;

use super::pair::{Pair, in_both_modes, long_text, private};
use crate::support::{Running, Server, Site, seeded, wait_until};

/// Few keys, so that changes meet.
const HOT_KEYS: u32 = 40;
const ROWS: u32 = 12_000;

#[derive(Clone, Copy, Debug)]
enum Blow {
    Kill,
    LoseOutbox,
    CrashPostgres,
    RestartPostgres,
    KillClickHouse,
    /// Each of these begins a snapshot, which the next blow may hit.
    Resync,
    AddColumn,
}

/// Runs `work` while `write` is repeated in as many threads, each with its own random numbers.
fn beside_writers(random: &mut Rng, writers: usize, write: impl Fn(&mut Rng) + Sync, work: impl FnOnce(&mut Rng)) {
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
fn torment(pair: &Pair, options: &str, table: &str, random: &mut Rng) -> Running {
    let call_with = |more: &str| {
        pair.call_sync(&format!("{options} --follow --memory 16MB --flush-every 100ms {more}")).short_lease()
    };
    let call = || call_with("");
    for failpoint in [Failpoint::AfterCheckpoint, Failpoint::AfterInsert, Failpoint::BeforeSwap] {
        call()
            .killed_at(failpoint, if failpoint == Failpoint::BeforeSwap { 1 } else { random.u32(2..4) })
            .run()
            .killed();
    }
    let mut running = call().start();
    let mut blows = [Blow::Kill, Blow::Kill, Blow::Kill, Blow::LoseOutbox, Blow::LoseOutbox].to_vec();
    blows.extend([Blow::CrashPostgres, Blow::RestartPostgres, Blow::KillClickHouse, Blow::Resync, Blow::AddColumn]);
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
        let postgres = &pair.source.server;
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
                call_with(&format!("--resync={table}")).killed_at(Failpoint::AfterCheckpoint, random.u32(1..6)).run();
                running = call().start();
            }
            Blow::AddColumn => wait_until("the column is added", || {
                pair.source.try_rows(&format!("ALTER TABLE {table} ADD tier int NOT NULL DEFAULT 7")).is_ok()
            }),
            Blow::CrashPostgres => {
                postgres.crash();
                postgres.revive().unwrap();
            }
            Blow::RestartPostgres => postgres.shut_down().and_then(|()| postgres.revive()).unwrap(),
            Blow::KillClickHouse => {
                pair.server.kill();
                pair.server.revive();
            }
        }
    }
    running
}

fn check_no_change_twice(pair: &Pair, table: &str, key: &str) {
    pair.check(&format!("SELECT {key}, __version FROM {table} GROUP BY ALL HAVING count() > 1 LIMIT 5"), &[]);
}

fn statement(random: &mut Rng) -> String {
    let table = if random.u8(..4) == 0 { "emptied" } else { "kept" };
    let mut key = || if random.u8(..4) == 0 { random.u32(..ROWS) } else { random.u32(..HOT_KEYS) * (ROWS / HOT_KEYS) };
    let (id, other, n) = (key(), key(), random.u32(..1_000_000));
    let body = ["NULL".into(), "'short'".into(), long_text(&n.to_string(), 3000)][random.usize(..6).min(2)].clone();
    match random.u8(..100) {
        0 => "TRUNCATE emptied".into(),
        1..20 => format!("INSERT INTO {table} VALUES ({id}, {n}, {body}) ON CONFLICT DO NOTHING"),
        20..45 => format!("UPDATE {table} SET n = {n} WHERE id = {id}"),
        45..50 => format!("UPDATE {table} SET n = NULL WHERE id BETWEEN {id} AND {id} + 5"),
        50..60 => format!("UPDATE {table} SET body = {body} WHERE id = {id}"),
        60..85 => format!(
            "UPDATE {table} SET id = {other} WHERE id = {id} AND NOT EXISTS (SELECT FROM {table} WHERE id = {other})"
        ),
        _ => format!("DELETE FROM {table} WHERE id = {id}"),
    }
}

/// Each also leaves a row in `ledger`, so that a history shows whether it has every commit once.
fn transaction(random: &mut Rng) -> String {
    let statements: String = (0..random.u8(1..6)).map(|_| statement(random) + ";\n").collect();
    let end = if random.u8(..10) == 0 { "ROLLBACK" } else { "COMMIT" };
    format!("BEGIN; {statements} INSERT INTO ledger DEFAULT VALUES; {end}; SELECT pg_sleep(0.01);\n")
}

fn random_changes_end_equal(mode: &str) {
    let script = format!(
        "CREATE TABLE kept (id int PRIMARY KEY, n int, body text); ALTER TABLE kept ALTER body SET STORAGE EXTERNAL;
         CREATE TABLE emptied (LIKE kept INCLUDING ALL); CREATE TABLE ledger (id bigserial PRIMARY KEY);
         INSERT INTO kept SELECT id, 0, CASE WHEN id % 5 = 0 THEN {} ELSE md5(id::text) END FROM generate_series(0, {ROWS}) id;
         INSERT INTO emptied SELECT * FROM kept WHERE id % 10 = 0",
        long_text("id", 3000)
    );
    let pair = Pair::on(private("deadlock_timeout = 20ms"), Site::on(Server::private()), &script);
    let write = |random: &mut Rng| {
        let script: String = (0..20).map(|_| transaction(random)).collect();
        if let Err(error) = pair.source.try_rows(&script) {
            let is_expected = ["deadlock", "duplicate key", "connection", "the database system is"]
                .iter()
                .any(|cause| error.contains(cause));
            assert!(is_expected, "{error}");
        }
    };
    beside_writers(&mut seeded(mode), 3, write, |random| drop(torment(&pair, mode, "kept", random)));
    pair.sync("", 0);
    for (table, columns) in [("kept", "id, n, body, tier"), ("emptied", "id, n, body"), ("ledger", "id")] {
        pair.check_equal(table, columns);
        if mode.ends_with("history") {
            check_no_change_twice(&pair, table, "id");
        }
    }
    if mode.ends_with("history") {
        pair.check("SELECT id FROM ledger WHERE __op = 'c' GROUP BY id HAVING count() > 1", &[]);
        pair.check("SELECT arraySort(groupUniqArray(toString(__op))) FROM kept", &["['c','d','r','t','u']"]);
    }
    pair.check_no_staging();
    pair.source.check_holds(1, 1);
}

fn pgbench_ends_equal(mode: &str) {
    let pair = Pair::on(private(""), Site::on(Server::private()), "");
    let pgbench =
        |options: &str| answer_of(pair.source.server.client("pgbench", &pair.source.name).args(options.split(' ')), "");
    pgbench("--initialize --quiet").unwrap();
    pair.source.sql("ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY");
    let write = |random: &mut Rng| {
        if let Err(error) =
            pgbench(&format!("--no-vacuum --client=3 --rate=200 --transactions=30 --random-seed={}", random.u32(1..)))
        {
            assert!(error.to_string().contains("connection"), "{error}");
        }
    };
    beside_writers(&mut seeded(mode), 1, write, |random| drop(torment(&pair, mode, "pgbench_accounts", random)));
    pair.sync("", 0);
    for (table, columns) in [
        ("accounts", "aid, bid, abalance, filler, tier"),
        ("branches", "bid, bbalance, filler"),
        ("tellers", "tid, bid, tbalance"),
        ("history", "id, tid, aid, delta"),
    ] {
        let table = format!("pgbench_{table}");
        pair.check_equal(&table, columns);
        if mode.ends_with("history") {
            check_no_change_twice(&pair, &table, columns.split(',').next().unwrap());
        }
    }
    if mode.ends_with("history") {
        // Every transaction updates the one branch, so none may be missing from either table.
        let commits = |table, operation| {
            pair.sql(&format!("SELECT __source_ts_ms FROM {table} WHERE __op = '{operation}' ORDER BY __version DESC"))
        };
        let (updates, inserts) = (commits("pgbench_branches", 'u'), commits("pgbench_history", 'c'));
        // A table whose first snapshot started over has a shorter history.
        let shared = updates.len().min(inserts.len());
        assert!(shared > 100 && updates[..shared] == inserts[..shared], "the last {shared} commits differ");
    }
}

in_both_modes!([random_changes_end_equal, pgbench_ends_equal]);
