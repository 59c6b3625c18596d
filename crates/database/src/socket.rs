//! Sockets whose reads end now and then, so that a halt is noticed.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chferry_core::Error;
use chferry_tls::rustls::pki_types::ServerName;
use chferry_tls::rustls::{ClientConfig, ClientConnection};

use crate::{Fault, Halt, Outcome, Refusal};

/// The longest that a read blocks.
const POLL: Duration = Duration::from_millis(50);

pub trait Transport: Read + Write + Send {}

impl<T: Read + Write + Send> Transport for T {}

pub fn dial_tcp(host: &str, port: u16, timeout: Duration) -> io::Result<TcpStream> {
    let mut dialled = Err(io::ErrorKind::NotFound.into());
    for address in (host, port).to_socket_addrs()? {
        dialled = dialled.or_else(|_: io::Error| TcpStream::connect_timeout(&address, timeout));
    }
    let socket = dialled?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(POLL))?;
    // A server that vanishes without a word is noticed within about a minute.
    let probes = socket2::TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(5));
    socket2::SockRef::from(&socket).set_tcp_keepalive(&probes)?;
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(Duration::from_secs(75)))?;
    Ok(socket)
}

pub fn dial_unix(path: impl AsRef<Path>) -> io::Result<UnixStream> {
    let socket = UnixStream::connect(path)?;
    socket.set_read_timeout(Some(POLL)).map(|()| socket)
}

/// `hint` says how a certificate comes to be trusted.
pub fn start_tls<R: Refusal>(
    mut socket: TcpStream,
    config: Arc<ClientConfig>,
    host: &str,
    (halt, deadline): (&Halt, Instant),
    hint: &str,
) -> Outcome<chferry_tls::Stream, R> {
    let refused = |cause: &dyn std::fmt::Display| {
        let message = format!("cannot make a TLS connection to {} at {host}", R::PRODUCT);
        Error::new(message).with_cause(cause).with_hint(hint)
    };
    let name = ServerName::try_from(host.to_owned()).map_err(|error| refused(&error))?;
    let mut session = ClientConnection::new(config, name).map_err(|error| refused(&error))?;
    while session.is_handshaking() {
        let step = || match session.complete_io(&mut socket) {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => Ok(Err(refused(&error))),
            step => step.map(Ok),
        };
        wait_for(halt, Some(deadline), step)??;
    }
    Ok(chferry_tls::Stream::new(session, socket))
}

/// Repeats a step on a socket for as long as it only times out.
pub fn wait_for<T, R: Refusal>(
    halt: &Halt,
    deadline: Option<Instant>,
    mut step: impl FnMut() -> io::Result<T>,
) -> Outcome<T, R> {
    loop {
        if let Some(result) = attempt(halt, deadline, &mut step)? {
            return Ok(result);
        }
    }
}

/// `None` if the step timed out.
pub(crate) fn attempt<T, R: Refusal>(
    halt: &Halt,
    deadline: Option<Instant>,
    step: impl FnOnce() -> io::Result<T>,
) -> Outcome<Option<T>, R> {
    use io::ErrorKind::{Interrupted, WouldBlock};
    halt.check()?;
    if deadline.is_some_and(|deadline| Instant::now() > deadline) {
        return Err(Fault::lost("the server did not answer in time"));
    }
    match step() {
        Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => Ok(None),
        result => result.map(Some).map_err(Fault::lost),
    }
}
