//! The protocol's numbers and strings, read from a slice.

use crate::fault::{Fault, Outcome};

#[derive(Clone, Copy)]
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline(always)]
    pub fn bytes(&mut self, length: usize) -> Outcome<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(Fault::malformed)
    }

    #[inline(always)]
    pub fn u8(&mut self) -> Outcome<u8> {
        self.0.split_off_first().copied().ok_or_else(Fault::malformed)
    }

    /// Little-endian, of up to eight bytes.
    #[inline(always)]
    pub fn int(&mut self, length: usize) -> Outcome<u64> {
        Ok(self.bytes(length)?.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    /// A number whose first byte tells its length.
    #[inline(always)]
    pub fn count(&mut self) -> Outcome<u64> {
        match self.u8()? {
            small @ ..=250 => Ok(small.into()),
            252 => self.int(2),
            253 => self.int(3),
            _ => self.int(8),
        }
    }

    /// Bytes after their count.
    #[inline(always)]
    pub fn counted(&mut self) -> Outcome<&'a [u8]> {
        let length = self.count()?;
        self.bytes(length as usize)
    }

    /// Bytes after their number, which takes `width` bytes.
    #[inline(always)]
    pub fn prefixed(&mut self, width: usize) -> Outcome<&'a [u8]> {
        let length = self.int(width)?;
        self.bytes(length as usize)
    }

    /// Bytes up to a zero, or to the end.
    pub fn terminated(&mut self) -> &'a [u8] {
        let (text, rest) = self.0.split_at(self.0.iter().position(|byte| *byte == 0).unwrap_or(self.0.len()));
        self.0 = rest.get(1..).unwrap_or_default();
        text
    }
}
