use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use chferry_embedded::{Engine, Options};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_chferry-test-engine");

pub fn attach(data_dir: &Path) -> Engine {
    attach_with(&Options::new(data_dir, PROGRAM))
}

pub fn attach_with(options: &Options) -> Engine {
    Engine::attach(options, &|_| {}).unwrap()
}

/// The trimmed reply: `Ok` for status 200.
pub fn query_as(port: u16, user: &str, password: &str, sql: &str) -> Result<String, String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).map_err(|error| error.to_string())?;
    let login = format!("X-ClickHouse-User: {user}\r\nX-ClickHouse-Key: {password}");
    let request = format!("POST / HTTP/1.0\r\n{login}\r\nContent-Length: {}\r\n\r\n{sql}", sql.len());
    let mut reply = String::new();
    stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_string(&mut reply)).map_err(|e| e.to_string())?;
    let (head, body) = reply.split_once("\r\n\r\n").ok_or("no reply")?;
    if head.split(' ').nth(1) == Some("200") { Ok(body.trim().to_owned()) } else { Err(body.to_owned()) }
}

pub fn try_query(engine: &Engine, sql: &str) -> Result<String, String> {
    query_as(engine.http_port(), engine.user(), engine.password(), sql)
}

#[track_caller]
pub fn query(engine: &Engine, sql: &str) -> String {
    try_query(engine, sql).unwrap()
}

/// Another process that uses the engine.
pub struct User {
    pub process: Child,
    pub engine_pid: u32,
    http_port: u16,
    login: (String, String),
}

impl User {
    pub fn command(data_dir: &Path) -> Command {
        let mut command = Command::new(PROGRAM);
        command.arg(data_dir).stdin(Stdio::piped()).stdout(Stdio::piped());
        command
    }

    pub fn start(data_dir: &Path) -> Self {
        Self::once_attached(Self::command(data_dir).spawn().unwrap())
    }

    pub fn once_attached(mut process: Child) -> Self {
        let mut line = String::new();
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let [pid, http, _, user, password] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            panic!("it did not attach: {:?}", process.wait_with_output());
        };
        let login = (user.to_owned(), password.to_owned());
        Self { process, engine_pid: pid.parse().unwrap(), http_port: http.parse().unwrap(), login }
    }

    pub fn try_query(&self, sql: &str) -> Result<String, String> {
        query_as(self.http_port, &self.login.0, &self.login.1, sql)
    }

    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        self.try_query(sql).unwrap()
    }

    pub fn finish(mut self) {
        assert!(self.process.wait().unwrap().success());
    }

    pub fn kill(mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

/// A negative `pid` is a process group.
pub fn signal(pid: i64, signal: libc::c_int) {
    // SAFETY: `kill` touches no memory.
    assert_eq!(unsafe { libc::kill(pid.try_into().unwrap(), signal) }, 0);
}

/// A zombie is not running: in a container, nobody may be there to reap an orphan.
pub fn is_running(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

pub fn listen_on_any_port() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

pub fn bytes_under(dir: &Path) -> u64 {
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => bytes_under(&entry.path()),
        Ok(metadata) => metadata.len(),
        Err(_) => 0,
    };
    fs::read_dir(dir).into_iter().flatten().flatten().map(size).sum()
}

/// Written by another process: a file that we had open for writing could still be busy in a test's forked child.
pub fn write_script(path: &Path, body: &str) {
    let writer = r#"printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod +x "$0""#;
    assert!(Command::new("sh").args(["-c", writer]).arg(path).arg(body).status().unwrap().success());
}
