//! What HTTP and the native protocol both offer.

use std::io::{self, Read, Write};
use std::time::Duration;

use crate::http::Http;
use crate::tcp::Tcp;
use crate::{Address, Answer, Protocol, Reading, ServerError};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
pub(crate) const IDLE_CONNECTIONS: usize = 8;
pub(crate) const WRITE_BUFFER: usize = 256 << 10;

pub(crate) trait Transport: Send + Sync {
    /// Gives the whole reply, once the statement has ended well.
    fn exchange(&self, request: Request<'_>, payload: Payload<'_>) -> Result<Vec<u8>, ServerError>;

    /// Copies a statement's output as it comes. The outer error is `out`'s. Without `settings` it is a user's, and runs
    /// in the URL's database.
    fn stream(
        &self,
        sql: &str,
        settings: Option<&[(&str, &str)]>,
        format: &str,
        out: &mut dyn Write,
    ) -> io::Result<Result<(), ServerError>>;

    fn read(&self, reading: &Reading<'_>) -> Result<Answer, ServerError>;
}

pub(crate) fn open(address: &Address) -> Result<Box<dyn Transport>, ServerError> {
    Ok(match address.protocol {
        Protocol::Http => Box::new(Http::new(address)),
        Protocol::Native => Box::new(Tcp::new(address)?),
    })
}

pub(crate) struct Request<'a> {
    pub sql: &'a str,
    pub settings: &'a [(&'a str, &'a str)],
    /// Empty lets the server choose.
    pub query_id: &'a str,
    pub timeout: Option<Duration>,
}

pub(crate) enum Payload<'a> {
    None,
    /// The statement is a query, and its rows are wanted in this format.
    Rows(&'a str),
    /// The statement is an INSERT of this Native block.
    Block {
        bytes: &'a mut dyn Read,
        size: u64,
        null_is_default: bool,
    },
}
