//! Many kept connections on one thread, so that the load takes little of the cores that it measures.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

pub struct Connection {
    stream: TcpStream,
    reply: Vec<u8>,
    sent_at: Instant,
}

/// A whole POST. `headers` each end with a line break.
pub fn post(target: &str, headers: &str, body: &str) -> Vec<u8> {
    format!("POST {target} HTTP/1.1\r\nHost: 127.0.0.1\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len()).into()
}

impl Connection {
    pub fn open(port: u16) -> Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port))?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, reply: Vec::new(), sent_at: Instant::now() })
    }

    /// Gives the whole reply to a request that succeeds.
    pub fn call(&mut self, request: &[u8]) -> Result<String> {
        self.send(request)?;
        while self.receive()?.is_none() {}
        let reply = String::from_utf8_lossy(&self.reply);
        ensure!(reply.starts_with("HTTP/1.1 20"), "a request failed: {reply}");
        Ok(reply.into())
    }

    fn send(&mut self, request: &[u8]) -> Result<()> {
        self.reply.clear();
        self.sent_at = Instant::now();
        Ok(self.stream.write_all(request)?)
    }

    /// Reads once. Gives the status and whether the connection ends, if the reply is whole then.
    fn receive(&mut self) -> Result<Option<(u16, bool)>> {
        let mut piece = [0; 8 << 10];
        let length = self.stream.read(&mut piece)?;
        ensure!(length > 0, "the server closed a connection");
        self.reply.extend_from_slice(&piece[..length]);
        let Some(end) = self.reply.windows(4).position(|window| window == b"\r\n\r\n") else { return Ok(None) };
        let head = str::from_utf8(&self.reply[..end])?;
        let header = |name: &str| {
            head.lines().filter_map(|line| line.split_once(": ")).find(|(found, _)| found.eq_ignore_ascii_case(name))
        };
        let is_whole = match header("content-length") {
            Some((_, length)) => self.reply.len() >= end + 4 + length.parse::<usize>()?,
            None => self.reply.ends_with(b"\r\n0\r\n\r\n"),
        };
        let status = head.get(9..12).context("the reply has no status")?.parse()?;
        let ends = header("connection").is_some_and(|(_, value)| value.eq_ignore_ascii_case("close"));
        Ok(is_whole.then_some((status, ends)))
    }
}

/// Keeps one request under way on each connection for `duration`, taking `requests` in turn. `answered` hears of each
/// 200, with its wait. A connection that is refused rests for a moment. Gives the number of refusals.
pub fn flood(
    port: u16,
    connections: usize,
    duration: Duration,
    requests: &[Vec<u8>],
    mut answered: impl FnMut(Duration),
) -> Result<u64> {
    const REST: Duration = Duration::from_millis(100);
    let mut connections = (0..connections).map(|_| Connection::open(port)).collect::<Result<Vec<_>>>()?;
    let (started, mut requests, mut refusals) = (Instant::now(), requests.iter().cycle(), 0);
    // A negative descriptor marks a connection with no request under way.
    let mut polls = vec![libc::pollfd { fd: -1, events: libc::POLLIN, revents: 0 }; connections.len()];
    let mut free_at = vec![started; connections.len()];
    while started.elapsed() < duration || polls.iter().any(|poll| poll.fd >= 0) {
        // SAFETY: the pointer and the length are those of `polls`.
        unsafe { libc::poll(polls.as_mut_ptr(), polls.len() as libc::nfds_t, 10) };
        let now = Instant::now();
        for ((connection, poll), free_at) in connections.iter_mut().zip(&mut polls).zip(&mut free_at) {
            if std::mem::take(&mut poll.revents) != 0
                && let Some((status, ends)) = connection.receive()?
            {
                poll.fd = -1;
                if status == 200 {
                    answered(connection.sent_at.elapsed());
                } else {
                    (refusals, *free_at) = (refusals + 1, now + REST);
                }
                if ends {
                    *connection = Connection::open(port)?;
                }
            }
            if poll.fd < 0 && *free_at <= now && now - started < duration {
                connection.send(requests.next().context("there are no requests")?)?;
                poll.fd = connection.stream.as_raw_fd();
            }
        }
    }
    Ok(refusals)
}
