//! One session: commands out, and packets in as slices of a buffer.

use std::time::Instant;

use chferry_database::Halt;
use chferry_database::inbox::{Inbox, NAP};
use chferry_database::socket::Transport;

use super::Reader;
use crate::fault::{Fault, Outcome, refused};

const HEADER: usize = 4;
/// A packet of this length goes on in the next.
const FULL_PACKET: usize = 0xff_ffff;
/// MySQL sends no message of much over a gigabyte.
const MESSAGE_LIMIT: usize = 1100 << 20;

const QUIT: u8 = 1;
const QUERY: u8 = 3;
const PREPARE: u8 = 0x16;
const EXECUTE: u8 = 0x17;
const CLOSE: u8 = 0x19;

pub(crate) type TextRow = Vec<Option<String>>;

pub(crate) struct Connection {
    /// Major, minor and patch.
    pub version: [u32; 3],
    pub is_mariadb: bool,
    pub halt: Halt,
    pub(super) deadline: Option<Instant>,
    pub(super) sequence: u8,
    transport: Box<dyn Transport>,
    /// The prepared statement whose rows are being read.
    statement: Option<[u8; 4]>,
    inbox: Inbox,
}

/// How a result sends one of its columns.
pub(crate) struct ResultColumn {
    pub kind: u8,
    pub collation: u64,
    pub is_unsigned: bool,
    pub decimals: u8,
}

impl Connection {
    pub(super) fn new(transport: Box<dyn Transport>, halt: &Halt, deadline: Instant) -> Self {
        Self {
            version: [0; 3],
            is_mariadb: false,
            halt: halt.clone(),
            deadline: Some(deadline),
            sequence: 0,
            transport,
            statement: None,
            inbox: Inbox::default(),
        }
    }

    pub fn execute(&mut self, sql: &str) -> Outcome<()> {
        self.query(sql).map(drop)
    }

    pub fn query(&mut self, sql: &str) -> Outcome<Vec<TextRow>> {
        self.ask(sql)?;
        self.answer()
    }

    /// The first cell of the first row.
    pub fn value(&mut self, sql: &str) -> Outcome<Option<String>> {
        Ok(self.query(sql)?.into_iter().next().and_then(|row| row.into_iter().next()?))
    }

    /// One of the server's counters.
    pub fn status(&mut self, name: &str) -> Outcome<u64> {
        let row = self.query(&format!("SHOW GLOBAL STATUS LIKE '{name}'"))?.pop();
        row.and_then(|mut row| row.pop()??.parse().ok()).ok_or_else(Fault::malformed)
    }

    /// Sends a query, whose [`Self::answer`] must be taken next.
    pub fn ask(&mut self, sql: &str) -> Outcome<()> {
        self.command(QUERY, sql.as_bytes())
    }

    pub fn answer(&mut self) -> Outcome<Vec<TextRow>> {
        let (width, mut rows) = (self.result_columns()?.len(), Vec::new());
        while width > 0
            && let Some(row) = self.row()?
        {
            let mut row = Reader(row);
            let cell = |_| match row.0.first() {
                Some(251) => row.u8().map(|_| None),
                _ => Ok(Some(String::from_utf8_lossy(row.counted()?).into_owned())),
            };
            rows.push((0..width).map(cell).collect::<Outcome<_>>()?);
        }
        Ok(rows)
    }

    /// Starts a SELECT whose rows come in binary, which spares the server their text and keeps floats exact.
    pub fn select(&mut self, sql: &str) -> Outcome<Vec<ResultColumn>> {
        if let Some(earlier) = self.statement.take() {
            self.command(CLOSE, &earlier)?;
        }
        self.command(PREPARE, sql.as_bytes())?;
        let statement = *self.packet()?.get(1..).and_then(<[u8]>::first_chunk).ok_or_else(Fault::malformed)?;
        self.statement = Some(statement);
        while self.row()?.is_some() {}
        self.command(EXECUTE, &[&statement[..], &[0, 1, 0, 0, 0]].concat())?;
        self.result_columns()
    }

    fn result_columns(&mut self) -> Outcome<Vec<ResultColumn>> {
        let (has_rows, mut columns) = (Reader(self.packet()?).count()? > 0, Vec::new());
        while has_rows && let Some(definition) = self.row()? {
            let mut definition = Reader(definition);
            (0..6).try_for_each(|_names| definition.counted().map(drop))?;
            let (_size, collation, _length) = (definition.u8()?, definition.int(2)?, definition.int(4)?);
            let (kind, flags, decimals) = (definition.u8()?, definition.int(2)?, definition.u8()?);
            columns.push(ResultColumn { kind, collation, is_unsigned: flags & 32 != 0, decimals });
        }
        Ok(columns)
    }

    /// The next packet of a list; `None` at its end.
    #[inline]
    pub fn row(&mut self) -> Outcome<Option<&[u8]>> {
        Ok(Some(self.packet()?).filter(|packet| packet.len() >= 9 || packet.first() != Some(&254)))
    }

    pub fn command(&mut self, command: u8, body: &[u8]) -> Outcome<()> {
        self.sequence = 0;
        self.send(&[&[command], body].concat())
    }

    pub(super) fn send(&mut self, payload: &[u8]) -> Outcome<()> {
        for start in (0..=payload.len()).step_by(FULL_PACKET) {
            let piece = &payload[start..payload.len().min(start + FULL_PACKET)];
            let packet = [&piece.len().to_le_bytes()[..3], &[self.sequence], piece].concat();
            self.sequence = self.sequence.wrapping_add(1);
            self.transport.write_all(&packet).map_err(Fault::lost)?;
        }
        Ok(())
    }

    #[inline]
    pub fn packet(&mut self) -> Outcome<&[u8]> {
        while !self.has_packet() {
            self.receive()?;
        }
        let (start, mut end) = (self.inbox.unread.start + HEADER, self.inbox.unread.start + HEADER);
        while let Some(length) = self.length_at(self.inbox.unread.start) {
            let piece = self.inbox.unread.start + HEADER..self.inbox.unread.start + HEADER + length;
            (self.sequence, self.inbox.unread.start) = (self.inbox.buffer[piece.start - 1].wrapping_add(1), piece.end);
            if piece.start != end {
                self.inbox.buffer.copy_within(piece, end);
            }
            end += length;
            if length < FULL_PACKET {
                break;
            }
        }
        match &self.inbox.buffer[start..end] {
            [255, error @ ..] => Err(refused(error)),
            payload => Ok(payload),
        }
    }

    /// Whether all of the next message has been received.
    #[inline]
    pub fn has_packet(&self) -> bool {
        let mut at = self.inbox.unread.start;
        while self.length_at(at) == Some(FULL_PACKET) {
            at += HEADER + FULL_PACKET;
        }
        self.length_at(at).is_some()
    }

    /// Of the packet that starts here, if all of it is there.
    #[inline(always)]
    fn length_at(&self, at: usize) -> Option<usize> {
        let (header, rest) = self.inbox.buffer[at..self.inbox.unread.end].split_first_chunk::<HEADER>()?;
        Some(u32::from_le_bytes(*header) as usize & FULL_PACKET).filter(|length| *length <= rest.len())
    }

    /// Reads once, which may bring nothing.
    pub fn receive(&mut self) -> Outcome<()> {
        if self.inbox.unread.len() > MESSAGE_LIMIT {
            return Err(Fault::malformed());
        }
        self.inbox.receive(&self.halt, self.deadline, |room| self.transport.read(room))
    }

    /// While much data is coming, speed counts for more than latency.
    pub fn expect_bulk(&mut self, is_bulk: bool) {
        self.inbox.nap = is_bulk.then_some(NAP);
    }
}

impl Drop for Connection {
    /// Says goodbye, which keeps a complaint out of the server's log.
    fn drop(&mut self) {
        if self.deadline.is_none() {
            let _ = self.command(QUIT, &[]);
        }
    }
}
