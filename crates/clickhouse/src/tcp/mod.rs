//! The native transport: a pool of connections, and the course of each kind of request.

mod connection;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod output;
mod read;
mod wire;

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::ClientConfig;

use self::connection::{Connection, Query, Reply};
use self::output::{Statement, formatted};
use crate::transport::{IDLE_CONNECTIONS, Payload, Request, Transport};
use crate::{Address, Answer, Reading, ServerError};

/// Below the time after which load balancers and NATs usually forget a connection without a word.
const LONGEST_IDLE: Duration = Duration::from_secs(30);
/// Up to this size, saving a round trip is worth more than compression.
const SMALL_BLOCK: u64 = 64 << 10;

pub(crate) struct Tcp {
    address: Address,
    tls: Option<Arc<ClientConfig>>,
    idle: Idle,
    /// Those that logged in to the URL's database.
    readers: Idle,
}

#[derive(Default)]
struct Idle(Mutex<Vec<(Connection, Instant)>>);

impl Idle {
    /// Passes over those that the server has closed, so that nothing sent on one is ever in doubt.
    fn take(&self, deadline: Option<Instant>) -> Option<Connection> {
        let mut idle = self.0.lock();
        std::iter::from_fn(|| idle.pop()).find_map(|(mut connection, since)| {
            connection.set_deadline(deadline);
            (since.elapsed() < LONGEST_IDLE && connection.is_open()).then_some(connection)
        })
    }

    fn put(&self, connection: Connection) {
        let mut idle = self.0.lock();
        if idle.len() < IDLE_CONNECTIONS {
            idle.push((connection, Instant::now()));
        }
    }
}

impl Tcp {
    pub fn new(address: &Address) -> Result<Self, ServerError> {
        let tls = address.secure.then(|| address.tls.for_native()).transpose()?;
        Ok(Self { address: address.clone(), tls, idle: Idle::default(), readers: Idle::default() })
    }

    fn open(&self, database: &str, deadline: Option<Instant>) -> Result<Connection, ServerError> {
        let mut connection = Connection::open(&self.address, self.tls.clone(), database)?;
        connection.set_deadline(deadline);
        Ok(connection)
    }

    fn connection(&self, deadline: Option<Instant>) -> Result<Connection, ServerError> {
        self.idle.take(deadline).map_or_else(|| self.open("", deadline), Ok)
    }

    /// Gives a connection that waits for the INSERT's block. No row has been sent, so a stale one is just replaced.
    fn begin_insert(&self, query: &Query<'_>, deadline: Option<Instant>) -> Result<Connection, ServerError> {
        let begin = |mut connection: Connection| {
            connection.send_query(query, None)?;
            loop {
                match connection.next_reply()? {
                    Reply::Block(_) => return Ok(connection),
                    Reply::WantsData => {}
                    Reply::End => return Err(ServerError::Network("an INSERT ended before its rows".into())),
                }
            }
        };
        match self.idle.take(deadline).map(begin) {
            None | Some(Err(ServerError::Network(_))) => begin(self.open("", deadline)?),
            Some(begun) => begun,
        }
    }
}

impl Transport for Tcp {
    fn exchange(&self, request: Request<'_>, payload: Payload<'_>) -> Result<Vec<u8>, ServerError> {
        let deadline = request.timeout.map(|timeout| Instant::now() + timeout);
        let query = Query { sql: request.sql, id: request.query_id, settings: request.settings };
        let send = |sql: &str, tail: Option<(&mut dyn Read, u64)>| {
            let mut connection = self.connection(deadline)?;
            connection.send_query(&Query { sql, ..query }, tail).map(|()| connection)
        };
        let mut connection = match payload {
            Payload::None => send(query.sql, None)?,
            Payload::Rows(format) => send(&formatted(query.sql, format), None)?,
            // Only data in the statement's text passes the server's parser, which turns a null into a DEFAULT.
            Payload::Block { bytes, size, null_is_default } if null_is_default || size <= SMALL_BLOCK => {
                send(&format!("{}\n", query.sql), Some((bytes, size)))?
            }
            Payload::Block { bytes, size, .. } => {
                let mut connection = self.begin_insert(&query, deadline)?;
                connection.send_block(bytes, size)?;
                connection
            }
        };
        let mut reply = Vec::new();
        loop {
            match connection.next_reply()? {
                Reply::Block(columns) => reply.extend(columns.iter().flatten().flatten()),
                Reply::WantsData => return Err(ServerError::Network("the server did not take the rows".into())),
                Reply::End => break,
            }
        }
        self.idle.put(connection);
        Ok(reply)
    }

    fn stream(
        &self,
        sql: &str,
        settings: Option<&[(&str, &str)]>,
        format: &str,
        out: &mut dyn Write,
    ) -> io::Result<Result<(), ServerError>> {
        let mut written = Ok(());
        let mut run = || {
            let statement = Statement::new(sql, format)?;
            // Not from the pool: the database is chosen at login, and a SET would outlast the statement.
            let database = self.address.database.as_deref().filter(|_| settings.is_none());
            let mut connection = self.open(database.unwrap_or_default(), None)?;
            connection
                .send_query(&Query { sql: &statement.sql, id: "", settings: settings.unwrap_or_default() }, None)?;
            while written.is_ok() {
                match connection.next_reply()? {
                    Reply::Block(block) => written = statement.write(&block, out),
                    Reply::WantsData => connection.end_data()?,
                    Reply::End => break,
                }
            }
            Ok(())
        };
        let outcome = run();
        written.map(|()| outcome)
    }

    fn read(&self, reading: &Reading<'_>) -> Result<Answer, ServerError> {
        self.answer(reading)
    }
}
