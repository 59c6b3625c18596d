//! The log's events as a replica gets them: checked, and with compressed transactions unpacked.

use std::hash::{BuildHasher, RandomState};

use zstd::stream::raw::{Decoder, Operation};

use chferry_core::Error;

use super::Place;
use crate::client::{Connection, Reader};
use crate::fault::{Fault, Outcome, code};

const HEADER: usize = 19;
const DUMP: u8 = 0x12;
const DUMP_BY_GTID: u8 = 0x1e;
/// MySQL writes no larger event.
const EVENT_LIMIT: usize = 1 << 30;
const UNPACK_STEP: usize = 1 << 20;

/// That we take checksums, and want word from a log that is idle. Servers before 8.0.26 go by the older names.
const AS_REPLICA: &str = "SET @source_binlog_checksum = 'NONE', @master_binlog_checksum = 'NONE', \
    @source_heartbeat_period = 1000000000, @master_heartbeat_period = 1000000000";

pub(super) mod kind {
    pub const QUERY: u8 = 2;
    pub const ROTATE: u8 = 4;
    pub const FORMAT: u8 = 15;
    pub const COMMIT: u8 = 16;
    pub const LOAD_QUERY: u8 = 18;
    pub const TABLE_MAP: u8 = 19;
    /// Inserts, updates and deletes, in the older form and in the newer.
    pub const ROWS_V1: u8 = 23;
    pub const ROWS: u8 = 30;
    pub const INCIDENT: u8 = 26;
    pub const HEARTBEAT: u8 = 27;
    pub const GTID: u8 = 33;
    pub const ANONYMOUS_GTID: u8 = 34;
    pub const XA_PREPARE: u8 = 38;
    pub const PARTIAL_UPDATE: u8 = 39;
    pub const PAYLOAD: u8 = 40;
    pub const TAGGED_GTID: u8 = 42;
}

pub(super) struct Event<'a> {
    pub kind: u8,
    pub seconds: u32,
    /// The low bits of its end in the file, or that of the event that it was packed in. Zero if it is in no file.
    pub end: u32,
    pub body: &'a [u8],
}

pub(super) struct Events {
    connection: Connection,
    has_checksums: bool,
    payload: Payload,
}

/// A compressed transaction, which is unpacked an event at a time.
struct Payload {
    decoder: Decoder<'static>,
    is_compressed: bool,
    packed: Vec<u8>,
    taken: usize,
    /// The unpacked bytes that are yet to come.
    left: usize,
    end: u32,
    event: Vec<u8>,
}

impl Events {
    /// From the place's file and offset, or without a file, from the first transaction that its set lacks.
    pub fn open(mut connection: Connection, place: &Place) -> Outcome<Self> {
        connection.execute(AS_REPLICA)?;
        // The server ends any other reader that has the same number.
        let replica = (RandomState::new().hash_one(0) as u32 | 1 << 31).to_le_bytes();
        match place.gtids.as_ref().filter(|_| place.file.is_empty()).map(|gtids| gtids.encode()) {
            Some(set) => {
                let (no_file, size) = ([0, 0, 0, 0, 4, 0, 0, 0, 0, 0, 0, 0], (set.len() as u32).to_le_bytes());
                connection.command(DUMP_BY_GTID, &[&[4, 0], &replica[..], &no_file, &size, &set].concat())
            }
            None => connection
                .command(DUMP, &[&place.offset.to_le_bytes()[..4], &[0, 0], &replica, place.file.as_bytes()].concat()),
        }?;
        connection.expect_bulk(true);
        let decoder = Decoder::new().map_err(Error::from)?;
        let (packed, event) = Default::default();
        let payload = Payload { decoder, is_compressed: true, packed, taken: 0, left: 0, end: 0, event };
        Ok(Self { connection, has_checksums: false, payload })
    }

    pub fn is_ready(&self) -> bool {
        self.payload.left > 0 || self.connection.has_packet()
    }

    /// Waits a moment for more to arrive.
    pub fn receive(&mut self) -> Outcome<()> {
        self.connection.receive()
    }

    #[inline]
    pub fn next(&mut self) -> Outcome<Event<'_>> {
        if self.payload.left > 0 {
            return self.payload.next().ok_or_else(damaged);
        }
        let packet = match self.connection.packet() {
            Ok([0, packet @ ..]) => packet,
            Ok(_) => return Err(Fault::lost("the server is shutting down")),
            Err(fault) if fault.has_code(code::LOG_UNREADABLE) => {
                let words = Error::from(fault).to_string();
                let words = words.split(". ").next().unwrap_or_default();
                return Err(Fault::Gap(format!("the binary log is gone from the saved position on ({words:.200})")));
            }
            Err(fault) => return Err(fault),
        };
        let mut event = Event::read(packet).ok_or_else(Fault::malformed)?;
        if event.kind == kind::FORMAT {
            self.has_checksums = event.body.iter().rev().nth(4) == Some(&1);
        } else if self.has_checksums {
            let (checked, checksum) = packet.split_last_chunk().ok_or_else(damaged)?;
            let is_sound = crc32fast::hash(checked) == u32::from_le_bytes(*checksum);
            event.body = checked.get(HEADER..).filter(|_| is_sound).ok_or_else(damaged)?;
        }
        if event.kind == kind::PAYLOAD {
            self.payload.begin(&event)?;
            return self.payload.next().ok_or_else(damaged);
        }
        Ok(event)
    }
}

impl<'a> Event<'a> {
    #[inline]
    fn read(bytes: &'a [u8]) -> Option<Self> {
        let (header, body) = bytes.split_first_chunk::<HEADER>()?;
        Some(Self { kind: header[4], seconds: number_at(header, 0), end: number_at(header, 13), body })
    }
}

impl Payload {
    fn begin(&mut self, event: &Event<'_>) -> Outcome<()> {
        let (mut body, mut size) = (Reader(event.body), None);
        while let field @ 1.. = body.count()? {
            let value = Reader(body.counted()?).count();
            match field {
                2 => self.is_compressed = value? == 0,
                3 => size = Some(value? as usize),
                _ => {}
            }
        }
        (self.packed, self.taken, self.left, self.end) = (body.0.to_vec(), 0, size.unwrap_or(body.0.len()), event.end);
        self.decoder.reinit().map_err(|_| damaged())
    }

    fn next(&mut self) -> Option<Event<'_>> {
        self.event.clear();
        self.unpack(HEADER)?;
        self.unpack((number_at(&self.event, 9) as usize).checked_sub(HEADER).filter(|size| *size <= EVENT_LIMIT)?)?;
        Event::read(&self.event).map(|event| Event { end: self.end, ..event })
    }

    fn unpack(&mut self, count: usize) -> Option<()> {
        self.left = self.left.checked_sub(count)?;
        if !self.is_compressed {
            self.taken += count;
            self.event.extend_from_slice(self.packed.get(self.taken - count..self.taken)?);
            return Some(());
        }
        let (mut filled, end) = (self.event.len(), self.event.len() + count);
        while filled < end {
            // The size is only a claim until the bytes have come.
            self.event.resize(end.min(filled + UNPACK_STEP), 0);
            let step = self.decoder.run_on_buffers(&self.packed[self.taken..], &mut self.event[filled..]).ok();
            let step = step.filter(|step| step.bytes_read + step.bytes_written > 0)?;
            (self.taken, filled) = (self.taken + step.bytes_read, filled + step.bytes_written);
        }
        Some(())
    }
}

#[inline(always)]
fn number_at(header: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|index| header[at + index]))
}

#[cold]
fn damaged() -> Fault {
    Fault::Gap("an event of the binary log is damaged".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packed_event_gets_the_room_that_its_bytes_take() {
        for (claimed, is_whole) in [(3 * UNPACK_STEP, true), (EVENT_LIMIT, false)] {
            let mut event = vec![7; 3 * UNPACK_STEP];
            event[9..13].copy_from_slice(&(claimed as u32).to_le_bytes());
            let (decoder, packed) = (Decoder::new().unwrap(), zstd::bulk::compress(&event, 1).unwrap());
            let mut payload =
                Payload { decoder, is_compressed: true, packed, taken: 0, left: claimed, end: 0, event: Vec::new() };
            assert!(payload.next().map(|found| found.body) == is_whole.then_some(&event[HEADER..]));
            assert!(payload.event.len() <= 4 * UNPACK_STEP);
        }
    }
}
