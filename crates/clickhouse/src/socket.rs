//! A TCP connection whose reads and writes share one deadline.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use socket2::{SockRef, TcpKeepalive};

use crate::Address;

pub(crate) struct Socket {
    stream: TcpStream,
    pub deadline: Option<Instant>,
}

impl Socket {
    pub fn connect(address: &Address, deadline: Instant) -> io::Result<Self> {
        let places = match address.through {
            Some(entrance) => vec![entrance],
            None => Vec::from_iter((address.bare_host(), address.port).to_socket_addrs()?),
        };
        // A dead address must leave time for the others.
        let each = time_left(deadline)? / places.len().max(1) as u32;
        let mut connected = Err(ErrorKind::AddrNotAvailable.into());
        for place in &places {
            connected = connected.or_else(|_| TcpStream::connect_timeout(place, each));
        }
        let stream = connected.map_err(name_timeout)?;
        stream.set_nodelay(true)?;
        // Some statements have no deadline, and a server that vanished must not hold them for ever.
        SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(60)))?;
        Ok(Self { stream, deadline: Some(deadline) })
    }

    /// Whether the other end has neither hung up nor said anything unasked.
    pub fn is_quiet(&self) -> bool {
        let peeked = self.stream.set_nonblocking(true).and_then(|()| self.stream.peek(&mut [0]));
        self.stream.set_nonblocking(false).is_ok() && peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }
}

impl Read for Socket {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(self.deadline.map(time_left).transpose()?)?;
        self.stream.read(out).map_err(name_timeout)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[io::IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, pieces: &[io::IoSlice<'_>]) -> io::Result<usize> {
        self.stream.set_write_timeout(self.deadline.map(time_left).transpose()?)?;
        self.stream.write_vectored(pieces).map_err(name_timeout)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn time_left(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.saturating_duration_since(Instant::now());
    if left.is_zero() { Err(name_timeout(ErrorKind::TimedOut.into())) } else { Ok(left) }
}

/// In the word that HTTP's errors use.
fn name_timeout(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::TimedOut | ErrorKind::WouldBlock => io::Error::new(ErrorKind::TimedOut, "timeout"),
        _ => error,
    }
}
