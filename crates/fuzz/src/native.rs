//! Replies in the native protocol. A block reads the same whether it comes bare or in compressed frames.

use fastrand::Rng;

use chferry_clickhouse::fuzzing::replies;
use chferry_core::{Error, write_string, write_varint};

use crate::{bit, pick};

const HELLO: &[u8] = b"\0\x0aClickHouse\x19\x03\xb0\xa9\x03\x03UTC\x04node\x01";
/// The packet's number, and the name of no table.
const DATA: &[u8] = &[1, 0];
const END: &[u8] = &[5];
const LZ4: u8 = 0x82;
const ZSTD: u8 = 0x90;
const STORED: u8 = 0x02;

pub fn run(input: &[u8]) {
    let [mode, size, bytes @ ..] = input else { return };
    let read_framed = |frames: &[u8]| read(&[HELLO, DATA, frames, END].concat(), true);
    match mode % 4 {
        0 => drop(read(bytes, bit(*mode, 2))),
        1 => drop(read(&[HELLO, bytes].concat(), bit(*mode, 2))),
        // One frame with the right checksum, whatever it holds and claims.
        2 if bytes.len() > 5 => {
            let size = (bytes.len() as u32 + 4).to_le_bytes();
            drop(read_framed(&with_checksum(&[&bytes[..1], &size, &bytes[1..]].concat())));
        }
        _ => {
            let method = [LZ4, ZSTD, STORED][usize::from(mode >> 2) % 3];
            let pieces = bytes.chunks(usize::from(*size) + 1 + bytes.len() / 8);
            let frames = Vec::from_iter(pieces.flat_map(|piece| with_checksum(&frame(method, piece))));
            assert_eq!(read_framed(&frames).first(), read(&[HELLO, DATA, bytes].concat(), false).first());
        }
    }
}

fn read(stream: &[u8], compresses: bool) -> Vec<Vec<Vec<Vec<u8>>>> {
    let mut blocks = Vec::new();
    if let Err(error) = replies(stream, compresses, &mut blocks) {
        assert!(!Error::from(error).message().is_empty());
    }
    assert!(blocks.iter().all(|block| block.iter().all(|column| column.len() == block[0].len())));
    blocks
}

fn frame(method: u8, raw: &[u8]) -> Vec<u8> {
    let packed = match method {
        LZ4 => lz4_flex::block::compress(raw),
        ZSTD => zstd::bulk::compress(raw, 1).unwrap(),
        _ => raw.to_vec(),
    };
    [&[method][..], &(packed.len() as u32 + 9).to_le_bytes(), &(raw.len() as u32).to_le_bytes(), &packed].concat()
}

fn with_checksum(frame: &[u8]) -> Vec<u8> {
    [&cityhash_rs::cityhash_102_128(frame).rotate_right(64).to_le_bytes(), frame].concat()
}

pub fn seed(random: &mut Rng) -> Vec<u8> {
    let (mode, method) = (random.u8(..), pick(random, &[LZ4, ZSTD, STORED]));
    let mut input = vec![mode, random.u8(..)];
    match mode % 4 {
        0 | 1 => {
            input.extend(if mode % 4 == 0 { HELLO } else { &[] });
            for _ in 0..random.usize(1..5) {
                let block = block(random);
                input.extend(match random.u8(..8) {
                    0 => vec![3, 1, 200, 1, 0, 0, 0],
                    1 => vec![6, 1, 1, 9, 0, 1, 1],
                    2 => [&[10, 0], &block[..]].concat(),
                    3 => vec![11, 0, 1, b'x'],
                    4 => b"\x02\x3c\0\0\0\x01E\x26DB::Exception: no table (version 25.3)\0\0".into(),
                    _ if bit(mode, 2) => [DATA, &with_checksum(&frame(method, &block))].concat(),
                    _ => [DATA, &block].concat(),
                });
            }
            input.extend(END);
        }
        2 => {
            let frame = frame(method, &block(random));
            input.extend([&frame[..1], &frame[5..]].concat());
        }
        _ => input.extend(block(random)),
    }
    input
}

fn block(random: &mut Rng) -> Vec<u8> {
    let types = [("String", 0), ("String", 0), ("UInt8", 1), ("UInt16", 2), ("DateTime", 4), ("Int64", 8), ("Date", 2)];
    let texts = ["[1,\"a\\n\",null,[2.50]]\n", "a\tb\\", "Code: 60. DB::Exception: no table", ""];
    let (mut block, columns, rows) = (vec![1, 0, 2, 0xff, 0xff, 0xff, 0xff, 0], random.usize(..3), random.usize(..4));
    [columns, rows].into_iter().for_each(|count| write_varint(&mut block, count));
    for _ in 0..columns {
        let (name, width) = pick(random, &types);
        ["c", name].iter().for_each(|text| write_string(&mut block, text.as_bytes()));
        for _ in 0..rows {
            match width {
                0 => write_string(&mut block, pick(random, &texts).as_bytes()),
                _ => block.extend((0..width).map(|_| random.u8(..))),
            }
        }
    }
    block
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_not_given_the_room_that_it_only_claims() {
        let gigabyte = (1u32 << 30).to_le_bytes();
        for method in [LZ4, ZSTD, STORED] {
            for claim in [1..5, 5..9] {
                let mut frame = frame(method, b"few bytes");
                frame[claim].copy_from_slice(&gigabyte);
                assert!(replies(&[HELLO, DATA, &with_checksum(&frame), END].concat(), true, &mut Vec::new()).is_err());
            }
        }
    }

    #[test]
    fn progress_past_the_largest_number_stays_there() {
        let progress = [&[3][..], &[0xff; 9], &[1, 0, 0, 0, 0]].concat();
        let scanned = replies(&[HELLO, &progress, &progress, END].concat(), false, &mut Vec::new()).unwrap();
        assert_eq!(scanned.rows, u64::MAX);
    }
}
