//! Just enough HTTP, on loopback, for queries, the proxy and a fake API.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::native::{self, Wire};
use super::{DEADLINE, wait_until};

type Headers = Vec<(String, String)>;

#[derive(Clone, Default)]
pub struct Request {
    /// Empty for POST.
    pub method: String,
    /// The path and the query string.
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// How long its connection had been unused since an earlier reply; zero on a new one.
    pub connection_idle: Duration,
    /// Set if it came by the native protocol, and goes on by that.
    pub native: Option<Wire>,
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    /// As it was sent, without decoding.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.target.split(['?', '&']).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    /// The body's first line, which for ClickHouse starts the statement.
    pub fn sql(&self) -> &str {
        str::from_utf8(self.body.split(|byte| *byte == b'\n').next().unwrap_or_default()).unwrap_or_default()
    }

    pub fn send(&self, port: u16) -> io::Result<Reply> {
        if let Some(wire) = &self.native {
            return wire.send();
        }
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_read_timeout(Some(DEADLINE))?;
        // The old version of the protocol has no chunks, and ends the reply by closing.
        let method = if self.method.is_empty() { "POST" } else { &self.method };
        write_message(&mut stream, &format!("{method} {} HTTP/1.0", self.target), &self.headers, &self.body)?;
        let mut reader = BufReader::new(stream);
        let ([_, status], headers) = read_head(&mut reader)?;
        let mut body = Vec::new();
        reader.read_to_end(&mut body)?;
        Ok(Reply { status: status.parse().map_err(io::Error::other)?, headers, body })
    }
}

impl Reply {
    pub fn ok(header: &str, value: &str, body: &str) -> Self {
        Self { status: 200, headers: vec![(header.into(), value.into())], body: body.into() }
    }
}

/// Answers requests on a port of its own until it is dropped.
pub struct Listener {
    pub port: u16,
    connections: Arc<AtomicUsize>,
    closed: Arc<AtomicBool>,
}

impl Listener {
    /// If `answer` gives nothing, the connection is closed without a word.
    pub fn start(answer: impl Fn(Request) -> Option<Reply> + Send + Sync + 'static) -> Self {
        Self::start_on(|stream| stream, answer)
    }

    /// `wrap` puts a layer, such as TLS, on each connection.
    pub fn start_on<S: Read + Write + Send + 'static>(
        wrap: impl Fn(TcpStream) -> S + Send + Sync + 'static,
        answer: impl Fn(Request) -> Option<Reply> + Send + Sync + 'static,
    ) -> Self {
        Self::serve(move |stream| converse(wrap(stream), &answer))
    }

    /// As [`Self::start`], in the native protocol, for requests that are meant for `server_port`.
    pub fn start_native(server_port: u16, answer: impl Fn(Request) -> Option<Reply> + Send + Sync + 'static) -> Self {
        Self::serve(move |stream| native::converse(stream, server_port, &answer))
    }

    fn serve(answer: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let (connections, closed) = (Arc::<AtomicUsize>::default(), Arc::<AtomicBool>::default());
        let port = socket.local_addr().unwrap().port();
        let listener = Self { port, connections: connections.clone(), closed: closed.clone() };
        let answer = Arc::new(answer);
        thread::spawn(move || {
            for stream in socket.incoming().flatten().take_while(|_| !closed.load(Ordering::SeqCst)) {
                let (answer, connections) = (answer.clone(), connections.clone());
                connections.fetch_add(1, Ordering::SeqCst);
                let _ = stream.set_nodelay(true);
                thread::spawn(move || {
                    let _ = answer(stream);
                    connections.fetch_sub(1, Ordering::SeqCst);
                });
            }
        });
        listener
    }

    /// Waits until all that a dead client has sent is dealt with.
    pub fn wait_until_idle(&self) {
        // Connections are accepted in order, so once this one has ended, all earlier ones are counted.
        let mut last = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap();
        last.shutdown(std::net::Shutdown::Write).and_then(|()| last.read_to_end(&mut Vec::new())).unwrap();
        wait_until("all connections have ended", || self.connections.load(Ordering::SeqCst) == 0);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn converse(stream: impl Read + Write, answer: &impl Fn(Request) -> Option<Reply>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let mut last_reply = None;
    loop {
        let ([method, target], headers) = read_head(&mut reader)?;
        let connection_idle = last_reply.as_ref().map(Instant::elapsed).unwrap_or_default();
        let length = headers.iter().find(|(name, _)| name == "content-length");
        let mut body = vec![0; length.map_or(0, |(_, length)| length.parse().unwrap())];
        reader.read_exact(&mut body)?;
        let Some(reply) = answer(Request { method, target, headers, body, connection_idle, native: None }) else {
            return Ok(());
        };
        write_message(reader.get_mut(), &format!("HTTP/1.1 {} Reply", reply.status), &reply.headers, &reply.body)?;
        last_reply = Some(Instant::now());
    }
}

/// The first line's first two words, of which the second is a request's target or a reply's status, and the headers.
fn read_head(reader: &mut impl BufRead) -> io::Result<([String; 2], Headers)> {
    let mut lines = reader.lines();
    let mut next = || lines.next().unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()));
    let line = next()?;
    let words = [0, 1].map(|place| line.split(' ').nth(place).unwrap_or_default().to_owned());
    let mut headers = Vec::new();
    while let Some((name, value)) = next()?.split_once(':') {
        headers.push((name.to_lowercase(), value.trim().to_owned()));
    }
    Ok((words, headers))
}

fn write_message(out: &mut impl Write, start: &str, headers: &[(String, String)], body: &[u8]) -> io::Result<()> {
    let mut head = format!("{start}\r\ncontent-length: {}\r\n", body.len());
    for (name, value) in headers {
        if !matches!(name.as_str(), "content-length" | "connection" | "keep-alive" | "transfer-encoding") {
            head += &format!("{name}: {value}\r\n");
        }
    }
    out.write_all(&[head.as_bytes(), b"\r\n", body].concat())
}
