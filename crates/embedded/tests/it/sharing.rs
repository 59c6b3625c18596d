//! One engine per folder, for as long as anyone uses it and no longer.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;

use chferry_embedded::{Engine, Error, Options};
use tempfile::tempdir;

use crate::support::*;

#[test]
fn the_engine_lives_until_its_last_user_leaves() {
    let dir = tempdir().unwrap();
    let starter = User::start(dir.path());
    let engine = attach(dir.path());
    assert_eq!(engine.pid(), starter.engine_pid);
    starter.finish();
    assert_eq!(query(&engine, "SELECT 1"), "1");

    let pid = engine.pid();
    drop(engine);
    wait_until("the engine is gone", || !is_running(pid));
}

#[test]
fn a_lone_user_leaves_not_even_a_zombie() {
    let dir = tempdir().unwrap();
    let pid = attach(dir.path()).pid();
    assert!(!Path::new(&format!("/proc/{pid}")).exists());
}

#[test]
fn open_connections_and_abandoned_queries_do_not_keep_it() {
    let dir = tempdir().unwrap();
    let engine = attach(dir.path());
    let (pid, port, password) = (engine.pid(), engine.http_port(), engine.password().to_owned());
    let _idle = TcpStream::connect(("127.0.0.1", engine.tcp_port())).unwrap();
    let endless = thread::spawn(move || query_as(port, "chferry", &password, "SELECT count() FROM system.numbers"));
    let running = "SELECT count() FROM system.processes WHERE query LIKE '%system.numbers'";
    wait_until("the query runs", || query(&engine, running) == "1");

    drop(engine);
    assert!(!is_running(pid));
    assert!(endless.join().unwrap().is_err());
    assert!(!fs::read_to_string(dir.path().join("clickhouse/stderr.log")).unwrap().contains("took too long"));
}

#[test]
fn the_engine_ends_when_all_its_users_are_killed() {
    let dir = tempdir().unwrap();
    let (first, second) = (User::start(dir.path()), User::start(dir.path()));
    let pid = first.engine_pid;
    first.kill();
    assert_eq!(second.query("SELECT 1"), "1");
    second.kill();
    wait_until("the engine is gone", || !is_running(pid));
}

#[test]
fn users_that_start_at_once_get_the_same_engine() {
    let dir = tempdir().unwrap();
    let processes: Vec<_> = (0..6).map(|_| User::command(dir.path()).spawn().unwrap()).collect();
    let users: Vec<_> = processes.into_iter().map(User::once_attached).collect();
    assert!(users.iter().all(|user| user.engine_pid == users[0].engine_pid && user.query("SELECT 1") == "1"));
    users.into_iter().for_each(User::finish);
}

#[test]
fn a_newcomer_never_gets_an_engine_that_is_going_away() {
    let dir = tempdir().unwrap();
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| (0..10).for_each(|_| assert_eq!(query(&attach(dir.path()), "SELECT 1"), "1")));
        }
    });
    for _ in 0..5 {
        User::start(dir.path()).kill();
        assert_eq!(query(&attach(dir.path()), "SELECT 1"), "1");
    }
}

#[test]
fn a_starter_killed_halfway_harms_nobody() {
    let dir = tempdir().unwrap();
    let mut starter = User::command(dir.path()).spawn().unwrap();
    wait_until("the engine is starting", || dir.path().join("clickhouse/server/engine.log").exists());
    starter.kill().unwrap();
    starter.wait().unwrap();

    let engine = attach(dir.path());
    assert_eq!(query(&engine, "SELECT 1"), "1");
    let pid = engine.pid();
    drop(engine);
    wait_until("the engine is gone", || !is_running(pid));
}

#[test]
fn ctrl_c_does_not_reach_the_engine() {
    let dir = tempdir().unwrap();
    let mut in_terminal = User::once_attached(User::command(dir.path()).process_group(0).spawn().unwrap());
    let engine = attach(dir.path());
    // SIGKILL, because a signal that the engine might ignore would prove nothing.
    signal(-i64::from(in_terminal.process.id()), libc::SIGKILL);
    in_terminal.process.wait().unwrap();
    assert_eq!(query(&engine, "SELECT 1"), "1");
}

#[test]
fn the_engine_keeps_none_of_its_starters_pipes_or_locks() {
    let dir = tempdir().unwrap();
    let lock = dir.path().join("cron.lock");
    let mut command = Command::new("flock");
    command.arg(&lock).arg(PROGRAM).arg(dir.path()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let starter = User::once_attached(command.spawn().unwrap());
    let engine = attach(dir.path());

    let output = starter.process.wait_with_output().unwrap();
    assert!(output.status.success());
    File::open(&lock).unwrap().try_lock().unwrap();
    assert_eq!(query(&engine, "SELECT 1"), "1");
}

#[test]
fn a_killed_engine_is_revived_once_for_all() {
    let dir = tempdir().unwrap();
    let (first, second) = (attach(dir.path()), attach(dir.path()));
    query(&first, "CREATE TABLE t ORDER BY n AS SELECT 7 AS n");
    for _ in 0..3 {
        let pid = first.pid();
        first.revive().unwrap();
        assert_eq!(first.pid(), pid);

        signal(pid.into(), libc::SIGKILL);
        thread::scope(|scope| {
            for engine in [&first, &first, &second] {
                scope.spawn(|| engine.revive().unwrap());
            }
        });
        assert_ne!(first.pid(), pid);
        assert_eq!(first.pid(), second.pid());
        assert_eq!(query(&second, "SELECT n FROM t"), "7");
        TcpStream::connect(("127.0.0.1", second.tcp_port())).unwrap();
    }
}

#[test]
fn a_newcomer_restarts_a_killed_engine_on_its_users_ports() {
    let dir = tempdir().unwrap();
    let first = attach(dir.path());
    signal(first.pid().into(), libc::SIGKILL);
    let elsewhere = Options { http_port: Some(listen_on_any_port().1), ..Options::new(dir.path(), PROGRAM) };
    assert!(matches!(Engine::attach(&elsewhere, &|_| {}), Err(Error::PortsDiffer { .. })));

    let _second = attach(dir.path());
    assert_eq!(query(&first, "SELECT 1"), "1");
}

#[test]
fn ports_and_password_are_those_of_last_time_unless_taken() {
    let dir = tempdir().unwrap();
    let address = |engine: Engine| (engine.http_port(), engine.tcp_port(), engine.password().to_owned());
    let first = address(attach(dir.path()));
    assert_eq!(address(attach(dir.path())), first);

    let squatter = TcpListener::bind(("127.0.0.1", first.0)).unwrap();
    let engine = attach(dir.path());
    assert_ne!(engine.http_port(), first.0);
    assert_eq!(engine.tcp_port(), first.1);
    assert_eq!(query(&engine, "SELECT 1"), "1");
    squatter.set_nonblocking(true).unwrap();
    assert!(squatter.accept().is_err(), "a stranger's port was called");
}

#[test]
fn a_port_taken_during_the_start_is_given_up() {
    let dir = tempdir().unwrap();
    let port = attach(dir.path()).http_port();
    // Holds the engine back after its ports have been chosen.
    let (program, waiting, go) = (dir.path().join("slow"), dir.path().join("waiting"), dir.path().join("go"));
    write_script(
        &program,
        &format!(": >{waiting:?}; until [ -e {go:?} ]; do sleep 0.01; done; exec {PROGRAM:?} \"$@\""),
    );
    thread::scope(|scope| {
        let starting = scope.spawn(|| attach_with(&Options::new(dir.path(), &program)));
        wait_until("the ports are chosen", || waiting.exists());
        let _squatter = TcpListener::bind(("127.0.0.1", port)).unwrap();
        File::create(&go).unwrap();
        let engine = starting.join().unwrap();
        assert_ne!(engine.http_port(), port);
        assert_eq!(query(&engine, "SELECT 1"), "1");
    });
}

#[test]
fn ports_that_are_asked_for_are_used_or_refused() {
    let dir = tempdir().unwrap();
    let (squatter, port) = listen_on_any_port();
    let asking = Options { tcp_port: Some(port), ..Options::new(dir.path(), PROGRAM) };
    let refusal = Engine::attach(&asking, &|_| {}).unwrap_err();
    assert_eq!(refusal.to_string(), format!("the embedded ClickHouse cannot listen on port {port}, which is in use"));

    let running = attach(dir.path());
    let refusal = Engine::attach(&asking, &|_| {}).unwrap_err();
    assert!(refusal.to_string().ends_with(&format!("TCP port {}", running.tcp_port())), "{refusal}");
    assert_eq!(query(&running, "SELECT 1"), "1");

    drop((squatter, running));
    let engine = attach_with(&asking);
    assert_eq!(engine.tcp_port(), port);
    assert_eq!(attach_with(&asking).pid(), engine.pid());
    assert_eq!(query(&engine, "SELECT getServerPort('tcp_port')"), port.to_string());
}
