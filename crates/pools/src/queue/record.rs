//! The bytes on disk. A segment is a head and then records; a record is a head and one request's events, each after
//! its length. Numbers are little-endian.
//!
//! An offset counts the bytes of records from the queue's beginning. A record states its own, so after damage the
//! next whole one can be found.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128};

use chferry_core::{Error, Result};

const MAGIC: &[u8; 8] = b"chferryq";
const FORMAT: u64 = 1;
pub const SEGMENT_HEAD: usize = 48;
pub const RECORD_HEAD: usize = 58;

/// An `Idempotency-Key`, hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub(super) name: [u8; 12],
    /// Tells a retry from another request under the same key.
    pub(super) request: [u8; 4],
}

/// The accepted events of one request, laid out as a record whose head is yet to be filled in.
pub struct Events {
    bytes: Vec<u8>,
    count: u32,
    pub(crate) is_delete: bool,
}

pub struct Record<'a> {
    pub offset: u64,
    pub end: u64,
    /// How many events the queue had taken before.
    pub events_before: u64,
    pub count: u32,
    /// In milliseconds since 1970. It never goes back within a queue.
    pub received_at: i64,
    pub is_delete: bool,
    pub key: Option<Key>,
    events: &'a [u8],
}

/// What a queue must know even if it has no record left.
#[derive(Clone, Copy)]
pub struct SegmentHead {
    pub queue: u64,
    pub events_before: u64,
    pub received_at: i64,
}

impl Key {
    pub fn new(key: &[u8], is_delete: bool, body: &[u8]) -> Self {
        let request = (xxh3_64_with_seed(body, is_delete.into()) as u32).to_le_bytes();
        Self { name: take(&mut &xxh3_128(key).to_le_bytes()[..]), request }
    }

    pub(super) fn to_bytes(self) -> [u8; 16] {
        let mut bytes = [0; 16];
        bytes[..12].copy_from_slice(&self.name);
        bytes[12..].copy_from_slice(&self.request);
        bytes
    }

    pub(super) fn from_bytes(mut bytes: &[u8]) -> Self {
        Self { name: take(&mut bytes), request: take(&mut bytes) }
    }
}

impl Events {
    pub(crate) fn new(is_delete: bool, size: usize) -> Self {
        let mut bytes = Vec::with_capacity(RECORD_HEAD + size + size / 16 + 4);
        bytes.resize(RECORD_HEAD, 0);
        Self { bytes, count: 0, is_delete }
    }

    pub(crate) fn push(&mut self, event: &[u8]) {
        self.bytes.extend_from_slice(&(event.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(event);
        self.count += 1;
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    pub(super) fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// Gives the whole record.
    pub(super) fn seal(&mut self, offset: u64, events_before: u64, received_at: i64, key: Option<Key>) -> &[u8] {
        let fields: [&[u8]; 7] = [
            &offset.to_le_bytes(),
            &(self.bytes.len() as u32).to_le_bytes(),
            &self.count.to_le_bytes(),
            &events_before.to_le_bytes(),
            &received_at.to_le_bytes(),
            &[self.is_delete.into(), key.is_some().into()],
            &key.map(Key::to_bytes).unwrap_or_default(),
        ];
        put(&mut self.bytes, &fields);
        &self.bytes
    }
}

impl<'a> Record<'a> {
    /// The length of the record that `bytes` start with, if they look like the one at `offset`.
    pub(super) fn length(bytes: &[u8], offset: u64) -> Option<usize> {
        let mut head = bytes.get(8..RECORD_HEAD)?;
        let (stated, length) = (u64::from_le_bytes(take(&mut head)), u32::from_le_bytes(take(&mut head)) as usize);
        let (_count, events_before) = (take::<4>(&mut head), i64::from_le_bytes(take(&mut head)));
        // No queue has counted so far, and what is added to the count cannot overflow.
        (stated == offset && length >= RECORD_HEAD && events_before >= 0).then_some(length)
    }

    /// `bytes` are a whole record that [`is_whole`].
    pub(super) fn read(bytes: &'a [u8]) -> Self {
        let rest = &mut &bytes[8..];
        let (offset, length) = (u64::from_le_bytes(take(rest)), u32::from_le_bytes(take(rest)));
        let (count, events_before) = (u32::from_le_bytes(take(rest)), u64::from_le_bytes(take(rest)));
        let (received_at, [is_delete, has_key]) = (i64::from_le_bytes(take(rest)), take(rest));
        let key = Some(Key::from_bytes(&take::<16>(rest))).filter(|_| has_key == 1);
        let end = offset + u64::from(length);
        Self { offset, end, events_before, count, received_at, is_delete: is_delete == 1, key, events: rest }
    }

    pub fn events(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let mut rest = self.events;
        std::iter::from_fn(move || {
            let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
            rest.split_off(..length as usize)
        })
    }
}

impl SegmentHead {
    pub fn to_bytes(self) -> [u8; SEGMENT_HEAD] {
        let mut bytes = [0; SEGMENT_HEAD];
        let numbers = [FORMAT, self.queue, self.events_before, self.received_at as u64].map(u64::to_le_bytes);
        put(&mut bytes, &[MAGIC, numbers.as_flattened()]);
        bytes
    }

    pub fn read(bytes: &[u8; SEGMENT_HEAD]) -> Result<Self> {
        let rest = &mut &bytes[8..];
        let (magic, [format, queue, events_before, time]) =
            (take(rest), [(); 4].map(|()| u64::from_le_bytes(take(rest))));
        if magic == *MAGIC && format > FORMAT {
            return Err(Error::new("it is from a later version of chferry").with_hint("upgrade chferry"));
        } else if magic != *MAGIC || !is_whole(bytes) {
            return Err(Error::new("its head is damaged").with_hint("move the file away to go on without its events"));
        }
        Ok(Self { queue, events_before, received_at: time as i64 })
    }
}

/// Whether the checksum at the start matches the rest.
pub(super) fn is_whole(bytes: &[u8]) -> bool {
    bytes.split_first_chunk().is_some_and(|(checksum, rest)| *checksum == xxh3_64(rest).to_le_bytes())
}

/// Writes `fields` after the place of the checksum, and then that.
fn put(bytes: &mut [u8], fields: &[&[u8]]) {
    let mut at = 8;
    for field in fields {
        bytes[at..at + field.len()].copy_from_slice(field);
        at += field.len();
    }
    let checksum = xxh3_64(&bytes[8..]);
    bytes[..8].copy_from_slice(&checksum.to_le_bytes());
}

fn take<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    let (first, rest) = bytes.split_first_chunk().expect("the length was checked");
    *bytes = rest;
    *first
}
