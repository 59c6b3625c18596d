//! A link on loopback that delays every byte, and has no limit of bandwidth.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// Gives the port that leads to `port`. It stays open until the benchmark ends.
pub fn start(port: u16, one_way: Duration) -> io::Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let own_port = listener.local_addr()?.port();
    let connect = move |client: TcpStream| {
        let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        // Opening a connection takes a round trip.
        let opened = Instant::now() + one_way * 2;
        carry(client.try_clone()?, server.try_clone()?, opened, one_way).and(carry(server, client, opened, one_way))
    };
    thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(connect(client))));
    Ok(own_port)
}

fn carry(mut from: TcpStream, mut to: TcpStream, opened: Instant, delay: Duration) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, under_way) = mpsc::channel();
    let (spent, spare) = mpsc::channel();
    thread::spawn(move || {
        loop {
            let mut buffer = spare.try_recv().unwrap_or_else(|_| vec![0; 256 << 10]);
            let Ok(count @ 1..) = from.read(&mut buffer) else { return };
            let _ = sender.send((Instant::now().max(opened) + delay, buffer, count));
        }
    });
    thread::spawn(move || {
        for (due, buffer, count) in under_way {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let _ = (to.write_all(&buffer[..count]), spent.send(buffer));
        }
        to.shutdown(Shutdown::Write)
    });
    Ok(())
}
