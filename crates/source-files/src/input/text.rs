//! Bytes in any encoding, as UTF-8.

use std::io::{self, Cursor, Read, Write};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use super::{Bytes, Pace, prepend};

const BLOCK_BYTES: usize = 64 << 10;

/// UTF-8 passes unchecked, since each chunk is checked on its own core. Bytes that are invalid in another encoding
/// become invalid UTF-8, so that the same check rejects their record.
pub struct Text {
    bytes: Bytes,
    pace: Pace,
    /// `None` for as long as everything has been ASCII.
    encoding: Option<&'static Encoding>,
    /// `None` for UTF-8, and after the end.
    decoder: Option<Decoder>,
    decoded: Cursor<Vec<u8>>,
    is_guessed: bool,
}

impl Text {
    pub fn new(bytes: Bytes, encoding: Option<&'static Encoding>, pace: Pace) -> Self {
        let decoder = encoding.filter(|encoding| *encoding != UTF_8).map(Encoding::new_decoder_without_bom_handling);
        Self { bytes, pace, encoding, decoder, decoded: Cursor::default(), is_guessed: false }
    }

    pub fn encoding(&self) -> Option<&'static Encoding> {
        self.encoding
    }

    pub fn is_transcoded(&self) -> bool {
        self.encoding.is_some_and(|encoding| encoding != UTF_8)
    }

    /// The encoding, once, if it had to be guessed.
    pub fn take_guess(&mut self) -> Option<&'static Encoding> {
        self.encoding.filter(|_| std::mem::take(&mut self.is_guessed))
    }

    /// `read` holds the first bytes that are not ASCII, and is given out again under the encoding found.
    fn detect(&mut self, read: &[u8]) -> io::Result<()> {
        let mut sample = read.to_vec();
        match self.bytes.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut sample) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
        let encoding = if is_mostly_utf8(&sample) {
            UTF_8
        } else {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(&sample[..sample.len().min(Encoding::ascii_valid_up_to(&sample) + BLOCK_BYTES)], false);
            detector.guess(None, Utf8Detection::Deny)
        };
        let rest = std::mem::replace(&mut self.bytes, Box::new(io::empty()));
        *self = Self { is_guessed: encoding != UTF_8, ..Self::new(prepend(sample, rest), Some(encoding), self.pace) };
        Ok(())
    }

    fn decode(&mut self, mut block: &[u8]) -> io::Result<()> {
        let is_last = block.is_empty();
        let Some(decoder) = self.decoder.as_mut().filter(|_| !is_last || self.pace != Pace::Growing) else {
            self.decoder = None;
            return Ok(());
        };
        let mut output = Vec::new();
        let mut room = vec![0; 3 * block.len() + 16];
        loop {
            let (result, read, written) = decoder.decode_to_utf8_without_replacement(block, &mut room, is_last);
            output.extend_from_slice(&room[..written]);
            match result {
                DecoderResult::InputEmpty => break,
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(length, after) => {
                    let end = read.saturating_sub(after.into());
                    output.push(0xff);
                    for byte in &block[end.saturating_sub(length.into())..end] {
                        write!(output, "%{byte:02X}")?;
                    }
                }
            }
            block = &block[read..];
        }
        self.decoded = Cursor::new(output);
        self.decoder.take_if(|_| is_last);
        Ok(())
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if self.is_transcoded() {
                let count = self.decoded.read(buffer)?;
                if count > 0 || self.decoder.is_none() || buffer.is_empty() {
                    return Ok(count);
                }
                let mut block = [0; 16 << 10];
                let count = self.bytes.read(&mut block)?;
                self.decode(&block[..count])?;
            } else {
                let count = self.bytes.read(buffer)?;
                if self.encoding.is_some() || Encoding::ascii_valid_up_to(&buffer[..count]) == count {
                    return Ok(count);
                }
                self.detect(&buffer[..count])?;
            }
        }
    }
}

/// A few damaged bytes cost their records, and must not turn all other text into nonsense.
fn is_mostly_utf8(sample: &[u8]) -> bool {
    let Err(error) = simdutf8::compat::from_utf8(sample) else { return true };
    let balance = |chunk: std::str::Utf8Chunk<'_>| {
        chunk.valid().chars().filter(|char| !char.is_ascii()).count() as isize - chunk.invalid().len().min(1) as isize
    };
    error.error_len().is_none() || sample.utf8_chunks().map(balance).sum::<isize>() >= 0
}
