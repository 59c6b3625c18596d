//! Passes bytes between chferry and a server's port, whatever the protocol. It can end TLS, listen in, and hang up.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::{ServerConfig, ServerConnection, StreamOwned};

/// The native protocol's sign of success.
const END_OF_STREAM: u8 = 5;

pub struct Relay {
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    closed: AtomicBool,
    clients: Mutex<Vec<Arc<TcpStream>>>,
    /// What clients have sent, if a test listens.
    heard: Mutex<Option<Vec<u8>>>,
    replies_to_lose: AtomicUsize,
    acknowledged: AtomicUsize,
}

impl Relay {
    /// `server` is `host:port`.
    pub fn start(server: String, tls: Option<Arc<ServerConfig>>) -> Self {
        Self::start_at(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap(), server, tls)
    }

    /// On a socket whose port had to be known before the server's.
    pub fn start_at(socket: TcpListener, server: String, tls: Option<Arc<ServerConfig>>) -> Self {
        let relay = Self { port: socket.local_addr().unwrap().port(), shared: Arc::default() };
        let shared = relay.shared.clone();
        thread::spawn(move || {
            for client in socket.incoming().flatten().take_while(|_| !shared.closed.load(SeqCst)) {
                let (shared, server, tls, client) = (shared.clone(), server.clone(), tls.clone(), Arc::new(client));
                shared.clients.lock().unwrap().push(client.clone());
                thread::spawn(move || {
                    let _ = TcpStream::connect(server).map(|server| {
                        let _ = match tls.map(|config| ServerConnection::new(config).unwrap()) {
                            Some(session) => shared.pass(&client, StreamOwned::new(session, &*client), &server),
                            None => shared.pass(&client, &*client, &server),
                        };
                        let _ = client.shutdown(Shutdown::Write);
                        close_gently(&server);
                    });
                    close_gently(&client);
                    shared.clients.lock().unwrap().retain(|other| !Arc::ptr_eq(other, &client));
                });
            }
        });
        relay
    }

    pub fn listening(port: u16) -> Self {
        let relay = Self::start(format!("127.0.0.1:{port}"), None);
        relay.take_heard();
        relay
    }

    /// What clients have sent since the last call.
    pub fn take_heard(&self) -> String {
        let bytes = self.shared.heard.lock().unwrap().replace(Vec::new()).unwrap_or_default();
        bytes.into_iter().map(|byte| if byte.is_ascii() { char::from(byte) } else { '?' }).collect()
    }

    /// The next native inserts of rows are carried out, and then their connections close without a word.
    pub fn lose_replies(&self, count: usize) {
        self.shared.replies_to_lose.store(count, SeqCst);
    }

    pub fn has_replies_to_lose(&self) -> bool {
        self.shared.replies_to_lose.load(SeqCst) > 0
    }

    /// How many native inserts of rows have had their answer.
    pub fn acknowledged(&self) -> usize {
        self.shared.acknowledged.load(SeqCst)
    }

    /// Returns once its port takes no more connections.
    pub fn stop(self) {
        let port = self.port;
        self.hang_up();
        drop(self);
        super::wait_until("the relay has stopped", || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err());
    }

    pub fn hang_up(&self) {
        for client in self.shared.clients.lock().unwrap().iter() {
            let _ = client.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.closed.store(true, SeqCst);
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

impl Shared {
    fn pass(&self, socket: &TcpStream, mut client: impl Read + Write, mut server: &TcpStream) -> io::Result<()> {
        socket.set_nodelay(true).and_then(|()| server.set_nodelay(true))?;
        let (mut buffer, mut inserts_rows) = (vec![0; 256 << 10], false);
        loop {
            let from_client = wait_for_either(socket, server);
            let count = if from_client { client.read(&mut buffer)? } else { server.read(&mut buffer)? };
            let bytes = &buffer[..count];
            if bytes.is_empty() {
                return Ok(());
            } else if from_client {
                let start = String::from_utf8_lossy(&bytes[..count.min(2000)]);
                inserts_rows |= start.contains("FORMAT Native") && !start.contains("_chferry_state");
                self.heard.lock().unwrap().iter_mut().for_each(|heard| heard.extend(bytes));
                server.write_all(bytes)?;
            } else {
                let acknowledges = bytes.ends_with(&[END_OF_STREAM]) && std::mem::take(&mut inserts_rows);
                if acknowledges && self.replies_to_lose.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok()
                {
                    return Ok(());
                }
                client.write_all(bytes).and_then(|()| client.flush())?;
                self.acknowledged.fetch_add(acknowledges.into(), SeqCst);
            }
        }
    }
}

/// Unread bytes would make the close a reset, which can overtake the last reply.
fn close_gently(mut end: &TcpStream) {
    let _ = end.shutdown(Shutdown::Write).and_then(|()| io::copy(&mut end, &mut io::sink()));
}

/// Whether it is the first that has something to read.
fn wait_for_either(first: &TcpStream, second: &TcpStream) -> bool {
    let mut both = [first, second].map(|end| libc::pollfd { fd: end.as_raw_fd(), events: libc::POLLIN, revents: 0 });
    // SAFETY: `poll` writes only within the array, whose length it is given.
    while unsafe { libc::poll(both.as_mut_ptr(), 2, -1) } < 1 {}
    both[0].revents != 0
}
