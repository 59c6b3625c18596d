//! Binary COPY, a chunk of whole rows at a time.

use super::Reader;
use super::connection::{Connection, HEADER};
use crate::fault::{Fault, Outcome};

/// The signature, the flags and an empty extension, which stand before the first row.
const PREAMBLE: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: &[u8] = b"\xff\xff";

/// The rows in some messages, each at its first cell. Postgres sends one row in a message.
#[derive(Clone)]
pub(crate) struct CopyRows<'a>(Reader<'a>);

impl<'a> Iterator for CopyRows<'a> {
    type Item = Reader<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Reader<'a>> {
        self.0.u8().ok()?;
        let length = self.0.u32().ok()? as usize + 1 - HEADER;
        let body = self.0.bytes(length).ok()?;
        let row = if body.first() == Some(&b'P') { body.strip_prefix(PREAMBLE).unwrap_or(body) } else { body };
        (row != TRAILER).then(|| Reader(row.get(2..).unwrap_or_default()))
    }
}

impl Connection {
    /// Gives the rows of `select` in chunks of about `chunk_bytes`, saying which is the last. `then` runs after it.
    pub fn copy(
        &mut self,
        select: &str,
        then: &str,
        chunk_bytes: usize,
        mut take: impl FnMut(CopyRows<'_>, bool) -> Outcome<()>,
    ) -> Outcome<()> {
        self.start_stream(&format!("COPY ({select}) TO STDOUT (FORMAT binary); {then}"))?;
        let mut gathered = 0;
        loop {
            match self.whole_message(gathered)? {
                None => self.receive()?,
                Some((b'd', length)) if gathered < chunk_bytes => gathered += length,
                Some((b'c', _)) => break,
                // The rows before an error or a notice are good.
                Some(_) if gathered > 0 => take(CopyRows(Reader(self.take(std::mem::take(&mut gathered)))), false)?,
                Some(_) if self.message()?.0 == b'Z' => return Err(Fault::malformed()),
                Some(_) => {}
            }
        }
        take(CopyRows(Reader(self.take(gathered))), true)?;
        self.is_streaming = false;
        while self.message()?.0 != b'Z' {}
        Ok(())
    }
}
