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
    pub fn array<const N: usize>(&mut self) -> Outcome<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk().ok_or_else(Fault::malformed)?;
        self.0 = rest;
        Ok(*first)
    }

    #[inline(always)]
    pub fn u8(&mut self) -> Outcome<u8> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline(always)]
    pub fn u16(&mut self) -> Outcome<u16> {
        self.array().map(u16::from_be_bytes)
    }

    #[inline(always)]
    pub fn u32(&mut self) -> Outcome<u32> {
        self.array().map(u32::from_be_bytes)
    }

    #[inline(always)]
    pub fn i32(&mut self) -> Outcome<i32> {
        self.array().map(i32::from_be_bytes)
    }

    #[inline(always)]
    pub fn u64(&mut self) -> Outcome<u64> {
        self.array().map(u64::from_be_bytes)
    }

    /// A value after its length; `None` for null.
    #[inline(always)]
    pub fn value(&mut self) -> Outcome<Option<&'a [u8]>> {
        usize::try_from(self.i32()?).ok().map(|length| self.bytes(length)).transpose()
    }

    /// A string that ends in a zero byte.
    pub fn string(&mut self) -> Outcome<String> {
        let length = self.0.iter().position(|byte| *byte == 0).ok_or_else(Fault::malformed)?;
        Ok(String::from_utf8_lossy(&self.bytes(length + 1)?[..length]).into_owned())
    }
}
