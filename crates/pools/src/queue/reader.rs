//! Reads one segment's records in order, and steps over what is damaged.

use std::path::Path;

use fs_err::File;
use fs_err::os::unix::fs::FileExt;

use chferry_core::Result;

use super::record::{RECORD_HEAD, Record, SEGMENT_HEAD, is_whole};

const READ_AHEAD: usize = 256 << 10;

pub struct Reader {
    file: File,
    pub(super) segment_start: u64,
    /// Of the next record.
    pub offset: u64,
    buffer: Vec<u8>,
    buffer_start: u64,
    /// Bytes that were no part of a whole record.
    pub(super) skipped: u64,
}

impl Reader {
    pub(super) fn open(path: &Path, segment_start: u64, offset: u64) -> Result<Self> {
        Ok(Self {
            file: File::open(path)?,
            segment_start,
            offset,
            buffer: Vec::new(),
            buffer_start: offset,
            skipped: 0,
        })
    }

    /// The record at [`Self::offset`] or the first whole one after it, below `end`. The caller moves on from it.
    pub fn peek(&mut self, end: u64) -> Result<Option<Record<'_>>> {
        while self.offset < end {
            let offset = self.offset;
            let length =
                Record::length(self.bytes(RECORD_HEAD, end)?, offset).filter(|length| *length as u64 <= end - offset);
            if let Some(length) = length
                && is_whole(self.bytes(length, end)?)
            {
                return Ok(Some(Record::read(self.bytes(length, end)?)));
            }
            (self.offset, self.skipped) = (offset + 1, self.skipped + 1);
        }
        Ok(None)
    }

    /// Up to `wanted` bytes from the offset on.
    fn bytes(&mut self, wanted: usize, end: u64) -> Result<&[u8]> {
        let left = (end - self.offset) as usize;
        let wanted = wanted.min(left);
        if self.offset + wanted as u64 > self.buffer_start + self.buffer.len() as u64 {
            self.buffer.resize(wanted.max(READ_AHEAD).min(left), 0);
            self.buffer.shrink_to(4 * READ_AHEAD);
            self.file.read_exact_at(&mut self.buffer, SEGMENT_HEAD as u64 + self.offset - self.segment_start)?;
            self.buffer_start = self.offset;
        }
        Ok(&self.buffer[(self.offset - self.buffer_start) as usize..][..wanted])
    }
}
