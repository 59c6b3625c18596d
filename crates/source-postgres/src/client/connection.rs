//! One session: messages out, and messages in as slices of a buffer.

use std::io::{Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use serde::de::DeserializeOwned;

use chferry_core::Error;
use chferry_database::inbox::{Inbox, NAP};
use chferry_database::socket::Transport;

use super::Reader;
use crate::fault::{Fault, Halt, Outcome, refused};

/// A tag and a length.
pub(super) const HEADER: usize = 5;
/// Postgres sends no message of a gigabyte.
const MESSAGE_LIMIT: usize = 1 << 30;
/// The log comes a row to a packet. When we are away for this long, TCP holds the server's rows back and joins them,
/// which saves a third of the time of the one process that decodes them.
const LOG_NAP: Duration = Duration::from_millis(10);

pub(crate) struct Connection {
    /// The server's major version.
    pub version: u32,
    pub is_standby: bool,
    pub halt: Halt,
    pub deadline: Option<Instant>,
    /// Only TCP has buffers that are large enough for a long nap.
    pub(super) is_tcp: bool,
    pub(super) inbox: Inbox,
    writer: Writer,
}

/// The sending side, for any thread.
#[derive(Clone)]
pub(crate) struct Writer(Arc<Mutex<Box<dyn Transport>>>);

impl Writer {
    /// Only the first message of a session has no tag.
    pub fn send(&self, tag: Option<u8>, body: &[u8]) -> Outcome<()> {
        let message = [tag.as_slice(), &(body.len() as u32 + 4).to_be_bytes(), body].concat();
        let mut transport = self.0.lock();
        transport.write_all(&message).and_then(|()| transport.flush()).map_err(Fault::lost)
    }

    pub fn is_busy(&self) -> bool {
        self.0.is_locked()
    }
}

impl Connection {
    pub fn new(transport: Box<dyn Transport>, halt: Halt) -> Self {
        Self {
            version: 0,
            is_standby: false,
            halt,
            deadline: None,
            is_tcp: false,
            inbox: Inbox::default(),
            writer: Writer(Arc::new(Mutex::new(transport))),
        }
    }

    pub fn writer(&self) -> &Writer {
        &self.writer
    }

    pub fn execute(&mut self, sql: &str) -> Outcome<()> {
        self.query(sql).map(drop)
    }

    /// The rows of all the statements in `sql`.
    pub fn query(&mut self, sql: &str) -> Outcome<Vec<Vec<Option<String>>>> {
        self.send_query(sql)?;
        let mut rows = Vec::new();
        loop {
            match self.message()? {
                (b'D', body) => {
                    let mut reader = Reader(body);
                    let count = reader.u16()?;
                    let text = |value| String::from_utf8_lossy(value).into_owned();
                    rows.push((0..count).map(|_| Ok(reader.value()?.map(text))).collect::<Outcome<_>>()?);
                }
                (b'Z', _) => return Ok(rows),
                _ => {}
            }
        }
    }

    /// As `query`, inside a transaction that lasts, and letting go of the locks that it takes. A kept lock would hold up
    /// an ALTER TABLE, behind which the source's writes and our other connections would wait for ever.
    pub fn peek(&mut self, sql: &str) -> Outcome<Vec<Vec<Option<String>>>> {
        self.query(&format!("SAVEPOINT peek; {sql}; ROLLBACK TO peek; RELEASE peek")).map_err(Fault::or_altered)
    }

    /// The first cell of the last row.
    pub fn value(&mut self, sql: &str) -> Outcome<Option<String>> {
        Ok(self.query(sql)?.pop().and_then(|row| row.into_iter().next()?))
    }

    pub fn is_true(&mut self, sql: &str) -> Outcome<bool> {
        Ok(self.value(sql)?.as_deref() == Some("t"))
    }

    /// By the server's clock, which commits go by.
    pub fn now_ms(&mut self) -> Outcome<i64> {
        let now = self.value("SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)::int8")?;
        now.and_then(|now| now.parse().ok()).ok_or_else(Fault::malformed)
    }

    /// The rows of one SELECT, by the names of its columns.
    pub fn select<T: DeserializeOwned>(&mut self, sql: &str) -> Outcome<Vec<T>> {
        let rows = self.query(&format!("SELECT to_json(selected) FROM ({sql}) selected"))?;
        let parsed = rows.iter().flatten().flatten().map(|json| serde_json::from_str(json));
        let unexpected = |error| Error::new("Postgres's catalog is not as expected").with_cause(error).into();
        parsed.collect::<Result<_, _>>().map_err(unexpected)
    }

    pub fn select_one<T: DeserializeOwned>(&mut self, sql: &str) -> Outcome<T> {
        self.select(sql)?.pop().ok_or_else(Fault::malformed)
    }

    /// Sends a statement that starts a stream of data, and waits until it has.
    pub fn start_stream(&mut self, sql: &str) -> Outcome<()> {
        self.send_query(sql)?;
        while self.inbox.nap.is_none() {
            self.inbox.nap = match self.message()?.0 {
                b'W' if self.is_tcp => Some(LOG_NAP),
                b'W' | b'H' => Some(NAP),
                _ => None,
            };
        }
        Ok(())
    }

    fn send_query(&mut self, sql: &str) -> Outcome<()> {
        self.writer.send(Some(b'Q'), &[sql.as_bytes(), &[0]].concat())
    }

    /// The next message. After the server's error the session is good for nothing more.
    pub fn message(&mut self) -> Outcome<(u8, &[u8])> {
        while self.whole_message(0)?.is_none() {
            self.receive()?;
        }
        self.buffered_message()?.ok_or_else(Fault::malformed)
    }

    pub fn has_message(&self) -> Outcome<bool> {
        Ok(self.whole_message(0)?.is_some())
    }

    /// The next message, if all of it has been received.
    #[inline]
    pub fn buffered_message(&mut self) -> Outcome<Option<(u8, &[u8])>> {
        let Some((tag, length)) = self.whole_message(0)? else { return Ok(None) };
        let body = &self.take(length)[HEADER..];
        if tag == b'E' { Err(refused(body)) } else { Ok(Some((tag, body))) }
    }

    /// The tag and the full length of the message at this offset of what is unread, if all of it is there.
    #[inline(always)]
    pub(super) fn whole_message(&self, offset: usize) -> Outcome<Option<(u8, usize)>> {
        let unread = &self.inbox.buffer[self.inbox.unread.start + offset..self.inbox.unread.end];
        let Some([tag, length @ ..]) = unread.first_chunk::<HEADER>() else { return Ok(None) };
        match u32::from_be_bytes(*length) as usize + 1 {
            length @ HEADER..=MESSAGE_LIMIT => Ok((length <= unread.len()).then_some((*tag, length))),
            _ => Err(Fault::malformed()),
        }
    }

    pub(super) fn take(&mut self, length: usize) -> &[u8] {
        self.inbox.unread.start += length;
        &self.inbox.buffer[self.inbox.unread.start - length..self.inbox.unread.start]
    }

    /// Reads once, which may bring nothing.
    pub fn receive(&mut self) -> Outcome<()> {
        self.inbox.receive(&self.halt, self.deadline, |room| {
            let mut transport = self.writer.0.lock();
            let read = transport.read(room);
            MutexGuard::unlock_fair(transport);
            read
        })
    }
}

impl Drop for Connection {
    /// Says goodbye, which keeps a complaint out of the server's log.
    fn drop(&mut self) {
        let _ = self.writer.send(Some(b'X'), &[]);
    }
}
