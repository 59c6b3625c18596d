//! Keeps everyone but the engine itself from logging in as `default`.
//!
//! The library always opens its own session as `default`, from 127.0.0.1, with an empty password, and it cannot
//! reload users afterwards. So that user is checked by ClickHouse's HTTP authenticator, against this server, which
//! says yes exactly once. The engine's listeners open only after its own login, so nobody else can be first.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

const MAX_REQUEST_BYTES: u64 = 16 << 10;

/// Returns the setting that points the engine here. The port stays ours for life, or another could say yes on it.
pub(crate) fn start() -> io::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    thread::Builder::new().name("doorman".to_owned()).spawn(move || {
        let mut verdict = "200 OK";
        for caller in listener.incoming().flatten() {
            if answer(&caller, verdict).is_ok() {
                verdict = "401 Unauthorized";
            }
        }
    })?;
    Ok(format!("--http_authentication_servers.doorman.uri=http://{address}/"))
}

/// Fails only if no verdict was given.
fn answer(mut caller: &TcpStream, verdict: &str) -> io::Result<()> {
    caller.set_read_timeout(Some(Duration::from_secs(5)))?;
    let mut request = BufReader::new(caller.take(MAX_REQUEST_BYTES)).lines();
    while !request.next().ok_or(io::ErrorKind::UnexpectedEof)??.is_empty() {}
    let reply = format!("HTTP/1.1 {verdict}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
    let _ = caller.write_all(reply.as_bytes());
    Ok(())
}
