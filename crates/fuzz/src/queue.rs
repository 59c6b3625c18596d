//! A pool's queue on disk: whatever lies between its records, each whole one is found.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;
use xxhash_rust::xxh3::xxh3_64;

use chferry_core::{Context, Report};
use chferry_pools::queue::Queue;

use crate::{piece, pieces, scratch};

/// The bytes of a record's head that follow its length.
const FIELDS: usize = 38;

/// Each piece is a tag and then bytes: as they are, or the fields of a record that follow its offset and length.
pub fn run(input: &[u8]) {
    let (mut records, mut events, mut has_waste) = (Vec::new(), 0, false);
    for (tag, bytes) in pieces(input).into_iter().filter_map(|piece| piece?.split_first()) {
        if tag % 2 == 1 || bytes.len() < FIELDS {
            has_waste |= !bytes.is_empty();
            records.extend(bytes);
        } else {
            let (offset, length) = (records.len() as u64, bytes.len() as u32 + 20);
            records.extend(with_checksum(&[&offset.to_le_bytes()[..], &length.to_le_bytes(), bytes].concat()));
            let count = u32::from_le_bytes(bytes[..4].try_into().unwrap());
            match u64::try_from(i64::from_le_bytes(bytes[4..12].try_into().unwrap())) {
                Ok(before) => events = before + u64::from(count),
                Err(_) => has_waste = true,
            }
        }
    }
    let head = with_checksum(&[b"chferryq", [1u64, 7, 0, 0].map(u64::to_le_bytes).as_flattened()].concat());
    std::fs::write(scratch().join("0.log"), [&head[..], &records].concat()).unwrap();
    let has_warned = Arc::new(AtomicBool::new(false));
    let warned = has_warned.clone();
    let reporter = Arc::new(move |_: Report<'_>| warned.store(true, Ordering::Relaxed));
    let (accepted, _) = Queue::open(&scratch(), &Context { reporter, ..Context::silent() }).unwrap().progress();
    assert_eq!((accepted.offset, accepted.events), (records.len() as u64, events));
    assert_eq!(has_warned.load(Ordering::Relaxed), has_waste);
}

fn with_checksum(bytes: &[u8]) -> Vec<u8> {
    [&xxh3_64(bytes).to_le_bytes(), bytes].concat()
}

pub fn seed(random: &mut Rng) -> Vec<u8> {
    let record = |number: u8| {
        let (tag, flags) = (u8::from(random.u8(..4) == 0), [random.u8(..2), random.u8(..2)]);
        piece(Some([&[tag, 1, 0, 0, 0, number][..], &[0; 15], &flags, &[number; 16], b"\x02\0\0\0{}"].concat()))
    };
    (0..4).flat_map(record).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_record_that_counts_past_the_largest_number_is_skipped() {
        super::run(&[&[39, 0][..], &[0xff; super::FIELDS]].concat());
    }
}
