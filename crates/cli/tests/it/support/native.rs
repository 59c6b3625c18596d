//! Just enough of the native protocol, as chferry speaks it without compression, for the proxy to treat its requests
//! as it treats those of HTTP.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

use chferry_core::write_string;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::DEADLINE;
use super::http::{Reply, Request};

/// No table's name, the block's info, and neither columns nor rows.
const EMPTY_BLOCK: &[u8] = &[0, 1, 0, 2, 255, 255, 255, 255, 0, 0, 0];
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');
const CLIENT_DATA: u8 = 2;
const DATA: u8 = 1;
const EXCEPTION: u8 = 2;
const END_OF_STREAM: u8 = 5;

/// All that a client has sent for one request, with its greeting, and the port that it is for.
#[derive(Clone)]
pub struct Wire {
    port: u16,
    bytes: Vec<u8>,
}

/// Keeps a copy of what it reads.
struct Packets<S> {
    stream: BufReader<S>,
    seen: Vec<u8>,
}

impl Wire {
    /// The reply's body has the packets that end a statement or carry rows.
    pub fn send(&self) -> io::Result<Reply> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        stream.set_read_timeout(Some(DEADLINE))?;
        stream.write_all(&self.bytes)?;
        let (mut packets, mut body) = (Packets { stream: BufReader::new(stream), seen: Vec::new() }, Vec::new());
        loop {
            let kind = packets.number()? as u8;
            let has_rows = match kind {
                0 => packets.skip("snnnssn").map(|()| false)?,
                DATA => packets.block()? > 0,
                EXCEPTION | END_OF_STREAM => {
                    packets.skip(if kind == EXCEPTION { "bbbbsssb" } else { "" })?;
                    let status = if kind == EXCEPTION { 500 } else { 200 };
                    return Ok(Reply { status, headers: Vec::new(), body: [body, packets.seen].concat() });
                }
                3 => packets.skip("nnnnn").map(|()| false)?,
                6 => packets.skip("nnnnnn").map(|()| false)?,
                11 => packets.skip("ss").map(|()| false)?,
                other => panic!("the server sent the packet {other}"),
            };
            body.extend(packets.seen.drain(..).filter(|_| has_rows));
        }
    }
}

pub fn exception(code: u32) -> Reply {
    let mut body = [&[EXCEPTION][..], &code.to_le_bytes()].concat();
    ["DB::Exception", "made up", "", ""].iter().for_each(|text| write_string(&mut body, text.as_bytes()));
    Reply { status: 500, headers: Vec::new(), body }
}

/// Plays the server's part until a request is whole, and lets `answer` deal with it.
pub fn converse(stream: TcpStream, port: u16, answer: &dyn Fn(Request) -> Option<Reply>) -> io::Result<()> {
    let mut packets = Packets { stream: BufReader::new(stream), seen: Vec::new() };
    // After a cut connection, chferry looks whether the port speaks TLS.
    if packets.number()? != 0 {
        return Ok(());
    }
    packets.skip("snnnsss")?;
    let greeting = std::mem::take(&mut packets.seen);
    // Its name, version and revision; its time zone, display name and patch.
    packets.stream.get_mut().write_all(&[0; 8])?;
    let mut last_reply = None;
    loop {
        packets.skip("n")?;
        let connection_idle = last_reply.as_ref().map_or(Duration::ZERO, Instant::elapsed);
        let mut target = format!("/?query_id={}", packets.text()?);
        packets.skip("bsssbsssnnnsnnb")?;
        while let name @ [_, ..] = &packets.string()?[..] {
            packets.skip("n")?;
            target += &format!("&{}={}", String::from_utf8_lossy(name), packets.text()?);
        }
        packets.skip("snn")?;
        let mut body = packets.string()?;
        packets.bytes(1 + EMPTY_BLOCK.len())?;
        if body.ends_with(b"FORMAT Native") {
            packets.stream.get_mut().write_all(&[&[DATA], EMPTY_BLOCK].concat())?;
            body.push(b'\n');
            body.extend(packets.only_block()?);
        }
        let bytes = [&greeting[..], &std::mem::take(&mut packets.seen)].concat();
        let request =
            Request { target, body, connection_idle, native: Some(Wire { port, bytes }), ..Request::default() };
        let Some(reply) = answer(request) else { return Ok(()) };
        packets.stream.get_mut().write_all(&reply.body)?;
        last_reply = Some(Instant::now());
    }
}

impl<S: Read> Packets<S> {
    fn bytes(&mut self, count: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        self.stream.read_exact(&mut bytes)?;
        self.seen.extend(&bytes);
        Ok(bytes)
    }

    fn number(&mut self) -> io::Result<usize> {
        let byte = usize::from(self.bytes(1)?[0]);
        Ok(if byte < 128 { byte } else { byte & 127 | self.number()? << 7 })
    }

    fn string(&mut self) -> io::Result<Vec<u8>> {
        let length = self.number()?;
        self.bytes(length)
    }

    /// As it would stand in a URL.
    fn text(&mut self) -> io::Result<String> {
        let text = String::from_utf8_lossy(&self.string()?).into_owned();
        Ok(utf8_percent_encode(&text, ESCAPED).to_string())
    }

    /// Passes a byte for each `b`, a number for each `n` and a string for each `s`.
    fn skip(&mut self, layout: &str) -> io::Result<()> {
        layout.chars().try_for_each(|kind| match kind {
            'b' => self.bytes(1).map(drop),
            'n' => self.number().map(drop),
            _ => self.string().map(drop),
        })
    }

    /// Gives the rows of a server's block, whose columns are strings or single bytes.
    fn block(&mut self) -> io::Result<usize> {
        self.bytes(EMPTY_BLOCK.len() - 2)?;
        let (columns, rows) = (self.number()?, self.number()?);
        for _ in 0..columns {
            self.skip("s")?;
            let cell = if self.string()? == b"String" { "s" } else { "b" };
            self.skip(&cell.repeat(rows))?;
        }
        Ok(rows)
    }

    /// An INSERT's block is whatever comes before the empty one, after which the client waits.
    fn only_block(&mut self) -> io::Result<Vec<u8>> {
        let (start, end) = (self.seen.len() + EMPTY_BLOCK.len() - 1, [&[CLIENT_DATA], EMPTY_BLOCK].concat());
        while self.seen.len() <= start || !self.seen.ends_with(&end) {
            let count = self.stream.fill_buf()?.len();
            self.bytes(count.max(1))?;
        }
        Ok(self.seen[start..self.seen.len() - end.len()].to_vec())
    }
}
