//! The encrypted socket.

use std::io::ErrorKind::WouldBlock;
use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;

use rustls::ClientConnection;

/// An encrypted socket whose reads, like a plain one's, bring all that has arrived and not just one record.
pub struct Stream {
    session: ClientConnection,
    socket: BufReader<TcpStream>,
}

impl Stream {
    pub fn new(session: ClientConnection, socket: TcpStream) -> Self {
        Self { session, socket: BufReader::with_capacity(256 << 10, socket) }
    }

    /// The server's own certificate, as DER.
    pub fn certificate(&self) -> Option<&[u8]> {
        Some(self.session.peer_certificates()?.first()?)
    }
}

impl Read for Stream {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut count = 0;
        loop {
            match self.session.reader().read(&mut out[count..]) {
                Ok(more @ 1..) if count + more < out.len() => count += more,
                Ok(more) => return Ok(count + more),
                Err(error) if count > 0 && (error.kind() != WouldBlock || self.socket.buffer().is_empty()) => {
                    return Ok(count);
                }
                Err(error) if error.kind() == WouldBlock => {
                    self.session.read_tls(&mut self.socket)?;
                    self.session.process_new_packets().map_err(io::Error::other)?;
                }
                Err(_) => return Ok(0),
            }
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.session.writer().write(bytes)?;
        self.flush().map(|()| count)
    }

    fn flush(&mut self) -> io::Result<()> {
        while self.session.wants_write() {
            self.session.write_tls(self.socket.get_mut())?;
        }
        Ok(())
    }
}
