//! Who can reach the engine, and what the engine can reach.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use chferry_embedded::{Engine, Options};
use tempfile::tempdir;

use crate::support::*;

#[test]
fn nobody_gets_in_without_the_password() {
    let dir = tempdir().unwrap();
    let engine = attach(dir.path());
    for (user, password) in [("default", ""), ("default", "guess"), (engine.user(), ""), (engine.user(), "guess")] {
        let refusal = query_as(engine.http_port(), user, password, "SELECT 1").unwrap_err();
        assert!(refusal.contains("Authentication failed"), "{refusal}");
    }
}

#[test]
fn the_password_is_in_one_private_file_and_no_secret_reaches_the_engine() {
    let dir = tempdir().unwrap();
    let starter = User::once_attached(User::command(dir.path()).env("CHFERRY_TO", "hunter2").spawn().unwrap());
    let engine = attach(dir.path());
    let file = dir.path().join("clickhouse/password");
    assert_eq!(fs::read_to_string(&file).unwrap(), engine.password());
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert_ne!(attach(&dir.path().join("other")).password(), engine.password());

    let process = |name| fs::read_to_string(format!("/proc/{}/{name}", engine.pid())).unwrap();
    let users = fs::read_to_string(dir.path().join("clickhouse/config/users.xml")).unwrap();
    for text in [process("cmdline"), process("environ"), users, format!("{engine:?}")] {
        assert!(!text.contains(engine.password()) && !text.contains("hunter2"), "{text}");
    }
    starter.finish();
}

#[test]
fn it_listens_on_loopback_only() {
    let dir = tempdir().unwrap();
    let engine = attach(dir.path());
    let sockets = ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default());
    for port in [engine.http_port(), engine.tcp_port()] {
        let rows = sockets.iter().flat_map(|table| table.lines()).map(|row| row.split_whitespace().collect::<Vec<_>>());
        let listening = rows.filter(|row| row[3] == "0A" && row[1].ends_with(&format!(":{port:04X}")));
        assert_eq!(listening.map(|row| row[1]).collect::<Vec<_>>(), [format!("0100007F:{port:04X}")]);
    }
}

#[test]
fn sql_cannot_touch_files_outside_the_engines_folder() {
    let dir = tempdir().unwrap();
    let (beside, data_dir) = (dir.path().join("secret.txt"), dir.path().join("data"));
    fs::write(&beside, "secret").unwrap();
    let engine = attach(&data_dir);
    assert!(engine.is_confined());

    let read = |path: &str| format!("SELECT file('{path}')");
    let write = |path: &str| format!("INSERT INTO FUNCTION file('{path}', CSV, 'n Int8') VALUES (1)");
    let beside_name = beside.to_str().unwrap();
    for sql in [read("/etc/passwd"), read(beside_name), read("../password"), write(beside_name), write("../config/x")] {
        let refusal = try_query(&engine, &sql).unwrap_err();
        assert!(refusal.contains("Permission denied"), "{sql}: {refusal}");
    }
    assert_eq!(fs::read_to_string(&beside).unwrap(), "secret");

    for thread in fs::read_dir(format!("/proc/{}/task", engine.pid())).unwrap().flatten() {
        let status = fs::read_to_string(thread.path().join("status"));
        assert!(!status.is_ok_and(|status| status.contains("NoNewPrivs:\t0")), "a thread began before the confinement");
    }
}

#[test]
fn time_zones_cores_and_memory_are_still_known() {
    let dir = tempdir().unwrap();
    let user = User::once_attached(User::command(dir.path()).env("TZ", "America/Lima").spawn().unwrap());
    assert_eq!(user.query("SELECT timezone(), toDateTime(0, 'Asia/Tokyo')"), "UTC\t1970-01-01 09:00:00");

    // On large machines ClickHouse counts only physical cores.
    let cores = std::thread::available_parallelism().unwrap().get();
    let threads: usize = user.query("SELECT getSetting('max_threads')").parse().unwrap();
    assert!((cores / 2..=cores + 1).contains(&threads), "{threads} threads for {cores} cores");

    let memory = user.query("SELECT getServerSetting('max_server_memory_usage')");
    assert!(memory.parse::<u64>().unwrap() > 0);
    for limit in ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes", "/proc/self/cgroup"] {
        let seen = user.try_query(&format!("SELECT file('{limit}')"));
        assert_eq!(seen.is_ok(), fs::read(limit).is_ok(), "{limit}: {seen:?}");
    }
    user.finish();
}

#[test]
fn tests_can_add_users_profiles_and_a_query_log() {
    let dir = tempdir().unwrap();
    let extra_users_xml = "
        <profiles><odd><max_block_size>7</max_block_size></odd></profiles>
        <users><reader>
            <password>pw</password><profile>odd</profile><grants><query>GRANT SELECT ON *.*</query></grants>
        </reader></users>"
        .to_owned();
    let engine = attach_with(&Options { extra_users_xml, query_log: true, ..Options::new(dir.path(), PROGRAM) });
    let as_reader = |sql| query_as(engine.http_port(), "reader", "pw", sql);
    assert_eq!(as_reader("SELECT getSetting('max_block_size')").unwrap(), "7");
    assert!(as_reader("CREATE DATABASE d").unwrap_err().contains("ACCESS_DENIED"));

    query(&engine, "CREATE TABLE t ORDER BY n AS SELECT 1 AS n");
    query(&engine, "SYSTEM FLUSH LOGS");
    assert_eq!(query(&engine, "SELECT count() FROM system.query_log WHERE user = 'reader' AND type = 2"), "1");
    assert_eq!(query(&engine, "SELECT count() > 0 FROM system.part_log"), "1");
}

#[test]
fn a_failed_start_says_why() {
    let dir = tempdir().unwrap();
    let extra_users_xml = "<users><nameless/></users>".to_owned();
    let error = Engine::attach(&Options { extra_users_xml, ..Options::new(dir.path(), PROGRAM) }, &|_| {}).unwrap_err();
    assert!(error.to_string().contains("nameless"), "{error}");
    assert!(error.hint().unwrap().ends_with("engine.log"));
    assert_eq!(query(&attach(dir.path()), "SELECT 1"), "1");
}
