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
        self.inbox.nap = None;
        while self.message()?.0 != b'Z' {}
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{self, Read, Write};

    use chferry_core::Stop;

    use super::*;
    use crate::fault::Halt;

    /// Gives its bytes in pieces of any size.
    struct Trickle(io::Cursor<Vec<u8>>, fastrand::Rng);

    impl Read for Trickle {
        fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
            let length = self.1.usize(1..400).min(out.len());
            self.0.read(&mut out[..length])
        }
    }

    impl Write for Trickle {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    fn message(tag: u8, body: &[u8]) -> Vec<u8> {
        [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
    }

    #[test]
    fn rows_arrive_whole_however_the_stream_is_cut() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let values: Vec<_> = (0..random.u8(..20)).map(|index| vec![index; random.usize(..300)]).collect();
            let is_cut_short = random.u8(..4) == 0;
            let (mut stream, mut preamble) = (message(b'H', b""), PREAMBLE);
            for value in &values {
                let length = (value.len() as u32).to_be_bytes();
                stream.extend(message(b'd', &[std::mem::take(&mut preamble), &[0, 1], &length, value].concat()));
                stream.extend(if random.u8(..9) == 0 { message(b'N', b"\0") } else { Vec::new() });
            }
            let ending = [message(b'd', &[preamble, TRAILER].concat()), message(b'c', b""), message(b'Z', b"I")];
            stream.extend(if is_cut_short { message(b'E', b"C57P01\0\0") } else { ending.concat() });
            let transport = Box::new(Trickle(io::Cursor::new(stream), random.fork()));
            let (mut given, mut endings) = (Vec::new(), 0);
            let outcome = Connection::new(transport, Halt::new(&Stop::default())).copy("", "", 500, |rows, is_last| {
                given.extend(rows.map(|mut row| row.value().unwrap().unwrap().to_vec()));
                endings += usize::from(is_last);
                Ok(())
            });
            assert_eq!(
                (given, endings, outcome.is_err()),
                (values, usize::from(!is_cut_short), is_cut_short),
                "seed {seed}"
            );
        }
    }
}
