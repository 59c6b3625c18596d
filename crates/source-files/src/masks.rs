//! Sixty-four bytes at a time, as one bit for each.

use wide::u8x16;

pub const BLOCK: usize = 64;

pub struct Block([u8x16; 4]);

impl Block {
    /// The start of `text`, with zeros past its end.
    #[inline(always)]
    pub fn load(text: &[u8]) -> Self {
        let lanes = |bytes: &[u8; BLOCK]| Self(std::array::from_fn(|lane| bytes.as_chunks().0[lane].into()));
        match text.first_chunk() {
            Some(bytes) => lanes(bytes),
            None => {
                let mut padded = [0; BLOCK];
                padded[..text.len()].copy_from_slice(text);
                lanes(&padded)
            }
        }
    }

    #[inline(always)]
    pub fn mask(&self, byte: u8) -> u64 {
        let lane = |lane: usize| u64::from(self.0[lane].simd_eq(u8x16::splat(byte)).to_bitmask()) << (16 * lane);
        lane(0) | lane(1) | lane(2) | lane(3)
    }
}

/// Tracks, from block to block, which bytes stand between quotes.
#[derive(Default)]
pub struct Quoted {
    /// All ones if the last block ended inside quotes.
    carry: u64,
}

impl Quoted {
    /// The bytes from each opening quote up to, but without, its closing one.
    #[inline(always)]
    pub fn spans(&mut self, quotes: u64) -> u64 {
        let spans = [1, 2, 4, 8, 16, 32].into_iter().fold(quotes, |bits, shift| bits ^ bits << shift) ^ self.carry;
        self.carry = (spans.cast_signed() >> 63).cast_unsigned();
        spans
    }
}

/// The places of the set bits, rising.
#[inline(always)]
pub fn places(mut mask: u64) -> impl ExactSizeIterator<Item = u32> {
    (0..mask.count_ones()).map(move |_| {
        let place = mask.trailing_zeros();
        mask &= mask.wrapping_sub(1);
        place
    })
}
