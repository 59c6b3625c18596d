//! The messages of logical replication, in version 1 of pgoutput's protocol.

use chferry_core::Operation;

use crate::client::Reader;
use crate::fault::{Fault, Outcome};
use crate::lsn::Lsn;
use crate::values::Cell;

/// Postgres counts from the year 2000.
const EPOCH_MS: i64 = 946_684_800_000;

#[derive(Debug, PartialEq)]
pub(super) enum Message<'a> {
    /// Outside a transaction, it says that every commit below `sent` has been sent.
    Keepalive {
        sent: Lsn,
        wants_reply: bool,
    },
    Begin(Transaction),
    Commit {
        end: Lsn,
    },
    Relation {
        oid: u32,
        columns: Vec<SentColumn>,
    },
    /// `tuples` is for [`Tuples::read`].
    Row {
        oid: u32,
        operation: Operation,
        tuples: &'a [u8],
    },
    Truncate(Vec<u32>),
    /// A type's name, or a transaction's origin.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Transaction {
    pub commit: Lsn,
    pub time_ms: i64,
    pub id: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct SentColumn {
    pub name: String,
    pub type_oid: u32,
    pub modifier: i32,
    pub in_identity: bool,
}

impl<'a> Message<'a> {
    /// From the body of a CopyData message.
    #[inline]
    pub fn read(body: &'a [u8]) -> Outcome<Self> {
        let mut reader = Reader(body);
        match reader.u8()? {
            b'w' => drop(reader.bytes(24)?),
            b'k' => {
                let (sent, _time, wants_reply) = (Lsn(reader.u64()?), reader.u64()?, reader.u8()? == 1);
                return Ok(Self::Keepalive { sent, wants_reply });
            }
            _ => return Err(Fault::malformed()),
        }
        let row = |operation, mut reader: Reader<'a>| Ok(Self::Row { oid: reader.u32()?, operation, tuples: reader.0 });
        match reader.u8()? {
            b'I' => row(Operation::Create, reader),
            b'U' => row(Operation::Update, reader),
            b'D' => row(Operation::Delete, reader),
            b'B' => {
                let (commit, micros, id) = (Lsn(reader.u64()?), reader.u64()? as i64, reader.u32()?);
                Ok(Self::Begin(Transaction { commit, time_ms: micros / 1000 + EPOCH_MS, id }))
            }
            b'C' => reader.bytes(9).and_then(|_flags_and_commit| Ok(Self::Commit { end: Lsn(reader.u64()?) })),
            b'R' => {
                let (oid, _schema, _name, _identity) =
                    (reader.u32()?, reader.string()?, reader.string()?, reader.u8()?);
                let count = reader.u16()?;
                let column = |_| {
                    let (flags, name) = (reader.u8()?, reader.string()?);
                    Ok(SentColumn {
                        name,
                        type_oid: reader.u32()?,
                        modifier: reader.i32()?,
                        in_identity: flags & 1 == 1,
                    })
                };
                Ok(Self::Relation { oid, columns: (0..count).map(column).collect::<Outcome<_>>()? })
            }
            b'T' => {
                let (count, _options) = (reader.u32()?, reader.u8()?);
                (0..count).map(|_| reader.u32()).collect::<Outcome<_>>().map(Self::Truncate)
            }
            b'Y' | b'O' => Ok(Self::Other),
            _ => Err(Fault::malformed()),
        }
    }
}

/// The rows of one change; each is empty where the log has none. The lists are used again from change to change.
#[derive(Default)]
pub(super) struct Tuples<'a> {
    /// The row before, in which every cell outside the replica identity is null.
    pub old: Vec<Cell<'a>>,
    pub new: Vec<Cell<'a>>,
}

impl<'a> Tuples<'a> {
    /// Each row must have `width` cells. One that the new row leaves out is taken from the old, if that has it.
    #[inline]
    pub fn read(&mut self, tuples: &'a [u8], width: usize) -> Outcome<()> {
        let mut reader = Reader(tuples);
        self.old.clear();
        self.new.clear();
        while let Some(tag) = reader.0.split_off_first() {
            let cells = if *tag == b'N' { &mut self.new } else { &mut self.old };
            for _ in 0..reader.u16()? {
                cells.push(match reader.u8()? {
                    b'b' => Cell::Binary(reader.value()?.unwrap_or_default()),
                    b't' => Cell::Text(reader.value()?.unwrap_or_default()),
                    b'n' => Cell::Null,
                    b'u' => Cell::Unchanged,
                    _ => return Err(Fault::malformed()),
                });
            }
            if cells.len() != width {
                return Err(Fault::malformed());
            }
        }
        for (new, old) in self.new.iter_mut().zip(&self.old) {
            if matches!(new, Cell::Unchanged) && !matches!(old, Cell::Null) {
                *new = *old;
            }
        }
        Ok(())
    }

    pub fn has_key_moved(&self, key: &[usize]) -> bool {
        !self.old.is_empty() && !self.new.is_empty() && key.iter().any(|index| self.old[*index] != self.new[*index])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logged(payload: &[&[u8]]) -> Vec<u8> {
        [b"w", &[0; 24][..], &payload.concat()].concat()
    }

    const KEY_UPDATE: [&[u8]; 3] = [b"U\0\0\0\x07", b"K\0\x03t\0\0\0\x011t\0\0\0\x01xn", b"N\0\x03t\0\0\0\x012uu"];

    #[test]
    fn an_update_takes_what_it_can_from_the_old_row() {
        let body = logged(&KEY_UPDATE);
        let Ok(Message::Row { oid: 7, operation: Operation::Update, tuples }) = Message::read(&body) else { panic!() };
        let mut rows = Tuples::default();
        rows.read(tuples, 3).unwrap();
        assert_eq!(rows.new, [Cell::Text(b"2"), Cell::Text(b"x"), Cell::Unchanged]);
        assert!(rows.has_key_moved(&[0, 1]) && !rows.has_key_moved(&[1]));
        assert!(rows.read(tuples, 4).is_err());
    }

    #[test]
    fn reads_the_frame_of_a_transaction() {
        let begin = logged(&[b"B", &64u64.to_be_bytes(), &1_500_000u64.to_be_bytes(), &9u32.to_be_bytes()]);
        let expected = Transaction { commit: Lsn(64), time_ms: EPOCH_MS + 1500, id: 9 };
        assert_eq!(Message::read(&begin).unwrap(), Message::Begin(expected));
        let commit = logged(&[b"C\0", &64u64.to_be_bytes(), &112u64.to_be_bytes(), &[0; 8]]);
        assert_eq!(Message::read(&commit).unwrap(), Message::Commit { end: Lsn(112) });
        let truncate = logged(&[b"T\0\0\0\x02\x01\0\0\0\x07\0\0\0\x08"]);
        assert_eq!(Message::read(&truncate).unwrap(), Message::Truncate(vec![7, 8]));
    }

    #[test]
    fn a_damaged_message_is_an_error_or_whole() {
        let relation = logged(&[b"R\0\0\0\x07public\0t\0d\0\x01\x01id\0\0\0\0\x17\xff\xff\xff\xff"]);
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..20_000 {
            let mut body = if round % 2 == 0 { relation.clone() } else { logged(&KEY_UPDATE) };
            let damaged = random.usize(25..body.len());
            body[damaged] = random.u8(..);
            body.truncate(random.usize(..body.len() + 20));
            let mut rows = Tuples::default();
            if let Ok(Message::Row { tuples, .. }) = Message::read(&body)
                && rows.read(tuples, 3).is_ok()
            {
                assert!([rows.old.len(), rows.new.len()].iter().all(|length| matches!(length, 0 | 3)));
            }
        }
    }
}
