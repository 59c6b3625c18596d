//! One logged-in connection, and the packets on it.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::sync::Arc;
use std::time::Instant;

use rustls::{ClientConfig, ClientConnection, StreamOwned};

use chferry_core::{write_string, write_varint};

use super::wire::{BLOCK_INFO, Cells, Wire, read_block};
use crate::frames::{Packed, Unpacked};
use crate::socket::Socket;
use crate::transport::{CONNECT_TIMEOUT, WRITE_BUFFER};
use crate::{Address, Scanned, ServerError, tls};

/// The last before profile events, per-column serialization flags and chunking, none of which we need.
const REVISION: usize = 54448;
/// Longer than any HTTP method and without a space, so that an HTTP port refuses it instead of waiting for more.
const GREETING: &str = concat!("chferry-native-protocol-client/", env!("CARGO_PKG_VERSION"));

mod client {
    pub const HELLO: u8 = 0;
    pub const QUERY: u8 = 1;
    pub const DATA: u8 = 2;
}

mod server {
    pub const HELLO: u8 = 0;
    pub const DATA: u8 = 1;
    pub const EXCEPTION: u8 = 2;
    pub const PROGRESS: u8 = 3;
    pub const END_OF_STREAM: u8 = 5;
    pub const PROFILE_INFO: u8 = 6;
    pub const TOTALS: u8 = 7;
    pub const EXTREMES: u8 = 8;
    pub const LOG: u8 = 10;
    pub const TABLE_COLUMNS: u8 = 11;
}

/// After any error it is of no more use.
pub(super) struct Connection {
    stream: BufReader<Box<dyn Stream>>,
    compresses: bool,
    /// By the latest query.
    pub scanned: Scanned,
}

pub(super) struct Query<'a> {
    pub sql: &'a str,
    pub id: &'a str,
    pub settings: &'a [(&'a str, &'a str)],
}

pub(super) enum Reply {
    Block(Vec<Cells>),
    /// The statement is an INSERT that waits for blocks.
    WantsData,
    /// The only sign of success.
    End,
}

trait Stream: Read + Write + Send {
    fn socket(&mut self) -> &mut Socket;
}

impl Stream for Socket {
    fn socket(&mut self) -> &mut Socket {
        self
    }
}

impl Stream for StreamOwned<ClientConnection, Socket> {
    fn socket(&mut self) -> &mut Socket {
        &mut self.sock
    }
}

impl Connection {
    /// An empty `database` is the user's default one.
    pub fn open(address: &Address, tls: Option<Arc<ClientConfig>>, database: &str) -> Result<Self, ServerError> {
        let socket = Socket::connect(address, Instant::now() + CONNECT_TIMEOUT)?;
        let stream: Box<dyn Stream> = match tls {
            Some(config) => Box::new(StreamOwned::new(tls::session(config, address)?, socket)),
            None => Box::new(socket),
        };
        let mut connection = Self {
            stream: BufReader::with_capacity(64 << 10, stream),
            compresses: address.compress,
            scanned: Scanned::default(),
        };
        let mut hello = vec![client::HELLO];
        write_program(&mut hello, GREETING);
        write_strings(&mut hello, [database, &address.user, &address.password]);
        connection.write(&mut &hello[..])?;
        read_hello(&mut connection.stream)?;
        Ok(connection)
    }

    pub fn set_deadline(&mut self, deadline: Option<Instant>) {
        self.stream.get_mut().socket().deadline = deadline;
    }

    pub fn is_open(&mut self) -> bool {
        self.stream.buffer().is_empty() && self.stream.get_mut().socket().is_quiet()
    }

    /// `tail` is data that continues the statement's text, with its length.
    pub fn send_query(&mut self, query: &Query<'_>, tail: Option<(&mut dyn Read, u64)>) -> Result<(), ServerError> {
        const INITIAL_QUERY: u8 = 1;
        const OVER_TCP: u8 = 1;
        const MUST_BE_KNOWN: u8 = 1;
        const TO_COMPLETION: u8 = 2;
        self.scanned = Scanned::default();
        let mut head = vec![client::QUERY];
        write_strings(&mut head, [query.id]);
        head.push(INITIAL_QUERY);
        write_strings(&mut head, ["", "", "0.0.0.0:0"]);
        head.push(OVER_TCP);
        write_strings(&mut head, ["", ""]);
        write_program(&mut head, "chferry");
        // No quota key, depth, patch number or trace.
        head.extend([0; 4]);
        for (name, value) in query.settings {
            write_strings(&mut head, [name]);
            head.push(MUST_BE_KNOWN);
            write_strings(&mut head, [value]);
        }
        // The end of the settings, and no secret of a cluster.
        head.extend([0, 0, TO_COMPLETION, self.compresses.into()]);
        let mut nothing = io::empty();
        let (tail, length) = tail.unwrap_or((&mut nothing, 0));
        write_varint(&mut head, query.sql.len() + length as usize);
        head.extend(query.sql.as_bytes());
        // An empty block says that there are no external tables.
        let end = self.empty_block()?;
        self.send(&mut head.chain(Exactly(tail.take(length))).chain(&end[..]))
    }

    /// Sends an INSERT's only block.
    pub fn send_block(&mut self, bytes: &mut dyn Read, size: u64) -> Result<(), ServerError> {
        let end = self.empty_block()?;
        self.send(&mut self.data_packet(Exactly(bytes.take(size))).chain(&end[..]))
    }

    pub fn end_data(&mut self) -> Result<(), ServerError> {
        self.send(&mut &self.empty_block()?[..])
    }

    pub fn next_reply(&mut self) -> Result<Reply, ServerError> {
        next_reply(&mut self.stream, self.compresses, &mut self.scanned)
    }

    fn data_packet<'a>(&self, block: impl Read + 'a) -> Box<dyn Read + 'a> {
        let (head, body) = (&[client::DATA, 0][..], BLOCK_INFO.chain(block));
        if self.compresses { Box::new(head.chain(Packed::new(body))) } else { Box::new(head.chain(body)) }
    }

    fn empty_block(&self) -> io::Result<Vec<u8>> {
        let mut packet = Vec::new();
        self.data_packet(&[0, 0][..]).read_to_end(&mut packet).map(|_| packet)
    }

    /// A server that hangs up in the middle has usually said why.
    fn send(&mut self, packets: &mut dyn Read) -> Result<(), ServerError> {
        self.write(packets).map_err(|error| {
            let hung_up = matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset);
            let reason = hung_up.then(|| self.next_reply().err()).flatten();
            reason.filter(|reason| reason.code().is_some()).unwrap_or_else(|| error.into())
        })
    }

    fn write(&mut self, packets: &mut dyn Read) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(WRITE_BUFFER, self.stream.get_mut());
        io::copy(packets, &mut out)?;
        out.flush()
    }
}

/// Fails if its source ends early, where the server would take the next packet for the rest of the rows.
struct Exactly<R>(io::Take<R>);

impl<R: Read> Read for Exactly<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match self.0.read(out)? {
            0 if self.0.limit() > 0 && !out.is_empty() => Err(io::Error::other("a block is shorter than its size")),
            count => Ok(count),
        }
    }
}

fn write_strings<const N: usize>(out: &mut Vec<u8>, texts: [&str; N]) {
    texts.iter().for_each(|text| write_string(out, text.as_bytes()));
}

fn write_program(out: &mut Vec<u8>, name: &str) {
    write_strings(out, [name]);
    for part in [env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR")] {
        write_varint(out, part.parse().unwrap_or(0));
    }
    write_varint(out, REVISION);
}

pub(super) fn read_hello(input: &mut impl Read) -> Result<(), ServerError> {
    match input.fixed()? {
        [server::HELLO] => {
            // Its name, version and revision; its time zone, display name and patch.
            input.string()?;
            input.skip_numbers(3)?;
            input.string()?;
            input.string()?;
            Ok(input.skip_numbers(1)?)
        }
        [server::EXCEPTION] => Err(read_exception(input)?),
        [b'H'] => Err(ServerError::Mismatch {
            problem: "this port speaks HTTP, not the native protocol".into(),
            hint: "use http:// or https:// with it, or the native port: usually 9000 or, with TLS, 9440",
        }),
        _ => Err(ServerError::Network("the reply is not in the native protocol".into())),
    }
}

pub(super) fn next_reply(input: &mut impl Read, compresses: bool, scanned: &mut Scanned) -> Result<Reply, ServerError> {
    loop {
        match input.fixed::<1>()?[0] {
            server::DATA | server::TOTALS | server::EXTREMES => {
                input.string()?;
                let block = if compresses { read_block(&mut Unpacked::new(input)) } else { read_block(input) };
                return block.map(Reply::Block);
            }
            server::EXCEPTION => return Err(read_exception(input)?),
            server::END_OF_STREAM => return Ok(Reply::End),
            server::PROGRESS => {
                scanned.rows = scanned.rows.saturating_add(input.number()?);
                scanned.bytes = scanned.bytes.saturating_add(input.number()?);
                input.skip_numbers(3)?;
            }
            // Two of them are flags, which read as numbers.
            server::PROFILE_INFO => input.skip_numbers(6)?,
            server::LOG => {
                input.string()?;
                read_block(input)?;
            }
            server::TABLE_COLUMNS => {
                input.string()?;
                input.string()?;
                return Ok(Reply::WantsData);
            }
            other => return Err(ServerError::Network(format!("an unexpected packet, number {other}"))),
        }
    }
}

fn read_exception(input: &mut impl Read) -> io::Result<ServerError> {
    let (code, _class) = (u32::from_le_bytes(input.fixed()?), input.string()?);
    Ok(ServerError::exception(code, &input.text()?))
}
