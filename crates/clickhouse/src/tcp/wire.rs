//! The native protocol's numbers, strings and result blocks.

use std::io::{self, Read};

use crate::ServerError;

/// Block info, with its default values.
pub(super) const BLOCK_INFO: &[u8] = &[1, 0, 2, 0xff, 0xff, 0xff, 0xff, 0];

/// Text, or numbers as text.
pub(super) type Cells = Vec<Vec<u8>>;

pub(super) trait Wire: Read {
    fn fixed<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read_exact(&mut bytes).map(|()| bytes)
    }

    fn number(&mut self) -> io::Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.fixed()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        Ok(number)
    }

    fn skip_numbers(&mut self, count: usize) -> io::Result<()> {
        (0..count).try_for_each(|_| self.number().map(drop))
    }

    fn string(&mut self) -> io::Result<Vec<u8>> {
        let length = self.number()?;
        // The length is only a claim until the bytes have come.
        let mut bytes = Vec::with_capacity(length.min(1 << 16) as usize);
        let count = Read::take(self, length).read_to_end(&mut bytes)?;
        if count as u64 == length { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    fn text(&mut self) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.string()?).into_owned())
    }
}

impl<R: Read> Wire for R {}

/// A block's columns. The server formats the rows of queries, so only what other statements answer is understood.
pub(super) fn read_block(input: &mut impl Read) -> Result<Vec<Cells>, ServerError> {
    input.fixed::<{ BLOCK_INFO.len() }>()?;
    let (columns, rows) = (input.number()?, input.number()?);
    let read_column = |_| {
        let (_name, type_name) = (input.string()?, input.text()?);
        (0..rows).map(|_| read_cell(input, &type_name)).collect()
    };
    (0..columns).map(read_column).collect()
}

fn read_cell(input: &mut impl Read, type_name: &str) -> Result<Vec<u8>, ServerError> {
    let number: i128 = match type_name {
        "String" => return Ok(input.string()?),
        "UInt8" => u8::from_le_bytes(input.fixed()?).into(),
        "UInt16" => u16::from_le_bytes(input.fixed()?).into(),
        "UInt32" | "DateTime" => u32::from_le_bytes(input.fixed()?).into(),
        "UInt64" => u64::from_le_bytes(input.fixed()?).into(),
        "Int8" => i8::from_le_bytes(input.fixed()?).into(),
        "Int64" => i64::from_le_bytes(input.fixed()?).into(),
        _ => {
            return Err(ServerError::Mismatch {
                problem: format!("the statement's answer has a {type_name}, unreadable over the native protocol"),
                hint: "SELECT from the matching system table, or use the server's HTTP port in --to",
            });
        }
    };
    Ok(number.to_string().into())
}
