//! ClickHouse's compressed frames: a checksum, a method, two sizes, and the bytes.

use std::io::{self, Cursor, Read};

const LZ4: u8 = 0x82;
const ZSTD: u8 = 0x90;
const STORED: u8 = 0x02;
const CHECKSUM: usize = 16;
const HEAD: usize = 9;
const FRAME: u64 = 1 << 20;
/// The server's own limit.
const LARGEST_FRAME: usize = 1 << 30;
/// One byte of LZ4 stands for no more than this many.
const LZ4_BEST_RATIO: usize = 255;

/// Reads as the LZ4 frames of what `source` holds.
pub(crate) struct Packed<R> {
    source: R,
    raw: Vec<u8>,
    frame: Cursor<Vec<u8>>,
}

impl<R: Read> Packed<R> {
    pub fn new(source: R) -> Self {
        Self { source, raw: Vec::new(), frame: Cursor::default() }
    }
}

impl<R: Read> Read for Packed<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if is_spent(&self.frame) {
            self.raw.clear();
            if self.source.by_ref().take(FRAME).read_to_end(&mut self.raw)? > 0 {
                pack(&self.raw, self.frame.get_mut())?;
                self.frame.set_position(0);
            }
        }
        self.frame.read(out)
    }
}

/// Reads as the content of `source`'s frames. It takes a frame only when asked for a byte of it.
pub(crate) struct Unpacked<R> {
    source: R,
    raw: Cursor<Vec<u8>>,
}

impl<R: Read> Unpacked<R> {
    pub fn new(source: R) -> Self {
        Self { source, raw: Cursor::default() }
    }
}

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while is_spent(&self.raw) && !out.is_empty() {
            self.raw = Cursor::new(unpack(&mut self.source)?);
        }
        self.raw.read(out)
    }
}

fn is_spent(bytes: &Cursor<Vec<u8>>) -> bool {
    bytes.position() == bytes.get_ref().len() as u64
}

fn checksum(frame: &[u8]) -> [u8; CHECKSUM] {
    cityhash_rs::cityhash_102_128(frame).rotate_right(64).to_le_bytes()
}

fn pack(raw: &[u8], frame: &mut Vec<u8>) -> io::Result<()> {
    frame.resize(CHECKSUM + HEAD + lz4_flex::block::get_maximum_output_size(raw.len()), 0);
    let size = HEAD + lz4_flex::block::compress_into(raw, &mut frame[CHECKSUM + HEAD..]).map_err(io::Error::other)?;
    frame.truncate(CHECKSUM + size);
    let (sum, rest) = frame.split_at_mut(CHECKSUM);
    rest[0] = LZ4;
    rest[1..5].copy_from_slice(&(size as u32).to_le_bytes());
    rest[5..HEAD].copy_from_slice(&(raw.len() as u32).to_le_bytes());
    sum.copy_from_slice(&checksum(rest));
    Ok(())
}

fn unpack(source: &mut impl Read) -> io::Result<Vec<u8>> {
    let damaged = || io::Error::other("a compressed reply is damaged");
    let (mut sum, mut frame) = ([0; CHECKSUM], vec![0; HEAD]);
    source.read_exact(&mut sum)?;
    source.read_exact(&mut frame)?;
    let [size, raw_size] = [1, 5].map(|at| u32::from_le_bytes(std::array::from_fn(|byte| frame[at + byte])) as usize);
    if !(HEAD..=LARGEST_FRAME).contains(&size) || raw_size > LARGEST_FRAME {
        return Err(damaged());
    }
    // Both sizes are only claims until the bytes have come.
    frame.reserve(size.min(FRAME as usize));
    if source.take((size - HEAD) as u64).read_to_end(&mut frame)? < size - HEAD {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    if checksum(&frame) != sum {
        return Err(damaged());
    }
    let raw = match frame[0] {
        LZ4 if raw_size <= size * LZ4_BEST_RATIO => lz4_flex::block::decompress(&frame[HEAD..], raw_size).ok(),
        ZSTD => unpack_zstd(&frame[HEAD..], raw_size).ok(),
        STORED => Some(frame.split_off(HEAD)),
        _ => None,
    };
    raw.filter(|raw| raw.len() == raw_size).ok_or_else(damaged)
}

/// Gives one byte more than `raw_size` if there is more.
fn unpack_zstd(packed: &[u8], raw_size: usize) -> io::Result<Vec<u8>> {
    let mut raw = Vec::with_capacity(raw_size.min(FRAME as usize));
    zstd::Decoder::with_buffer(packed)?.take(raw_size as u64 + 1).read_to_end(&mut raw).map(|_| raw)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_survive_several_frames_and_a_flipped_bit_is_noticed() {
        let raw = Vec::from_iter((0..2 * FRAME + 7).map(|at| (at % 251) as u8));
        let (mut packed, mut found) = (Vec::new(), vec![0; raw.len()]);
        Packed::new(&raw[..]).read_to_end(&mut packed).unwrap();
        Unpacked::new(&packed[..]).read_exact(&mut found).unwrap();
        assert!(found == raw);
        packed[40] ^= 1;
        assert!(Unpacked::new(&packed[..]).read_exact(&mut found).is_err());
    }
}
